{{- if and (eq .Values.api "dra") (or .Values.fabric.program .Values.placeholders) }}
# The files and the extra rights that the controller needs for a fabric or for placeholders.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gpucarve.metadata" "leader" | nindent 2 }}
  namespace: {{ .Release.Namespace }}
data:
  fabric-policy.yaml: {{ toJson .Values.fabric.policy }}
  placeholders.yaml: {{ toJson .Values.placeholders }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "gpucarve.metadata" "leader" | nindent 2 }}
rules:
- {apiGroups: [""], resources: [nodes], verbs: [patch]}
{{- if .Values.fabric.program }}
- {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [create, update, delete]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [patch]}
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims/driver]
  resourceNames: [gpu.nvidia.com]
  verbs: ["arbitrary-node:patch"]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "gpucarve.metadata" "leader" | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpucarve-leader}
subjects:
- {kind: ServiceAccount, name: gpucarve-controller, namespace: {{ .Release.Namespace }}}
{{- if .Values.placeholders }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "gpucarve.metadata" "leader" | nindent 2 }}
  namespace: {{ .Release.Namespace }}
rules:
- {apiGroups: [""], resources: [pods], verbs: [create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "gpucarve.metadata" "leader" | nindent 2 }}
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpucarve-leader}
subjects:
- {kind: ServiceAccount, name: gpucarve-controller, namespace: {{ .Release.Namespace }}}
{{- end }}
{{- end }}
