{{- if eq .Values.api "dra" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "gpucarve.metadata" "controller" | nindent 2 }}
  namespace: {{ .Release.Namespace }}
---
# This role owns the webhook configuration, the DeviceClasses and the Lease, so that they go when the release does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "gpucarve.metadata" "controller" | nindent 2 }}
rules:
- {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [gpucarve-controller], verbs: [get]}
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], verbs: [create]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [gpucarve]
  verbs: [list, watch, update]
- {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list, watch, create, update]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates], verbs: [list, watch, create, delete]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list, watch]}
# It patches a pod to lift its scheduling gates, to name its node, and to make Kubernetes notice a late template.
- {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
- {apiGroups: [""], resources: [nodes, namespaces, limitranges], verbs: [list, watch]}
# It reports in an annotation how much of a GPU budget is used.
- {apiGroups: [""], resources: [resourcequotas], verbs: [list, watch, patch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create]}
# To make room it reserves devices on a node, and later writes a claim's allocation. It keeps these rights when
# that is turned off, so that it can end the plans that are under way.
- {apiGroups: [""], resources: [nodes], verbs: [patch]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims/status, resourceclaims/binding], verbs: [patch]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
{{- if ne (toString .Values.preemption) "false" }}
- {apiGroups: [""], resources: [pods], verbs: [delete]}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "gpucarve.metadata" "controller" | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpucarve-controller}
subjects:
- {kind: ServiceAccount, name: gpucarve-controller, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "gpucarve.metadata" "controller" | nindent 2 }}
  namespace: {{ .Release.Namespace }}
rules:
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [secrets], resourceNames: [gpucarve-webhook], verbs: [list, watch, update]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [gpucarve-controller], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "gpucarve.metadata" "controller" | nindent 2 }}
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpucarve-controller}
subjects:
- {kind: ServiceAccount, name: gpucarve-controller, namespace: {{ .Release.Namespace }}}
{{- end }}
