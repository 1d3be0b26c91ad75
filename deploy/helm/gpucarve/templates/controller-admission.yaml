{{- if eq .Values.api "dra" }}
# A budget holds because only the controller can approve a claim. Tenants may write all else on their claims.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "gpucarve.metadata" "controller" | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [resource.k8s.io], apiVersions: ["*"], resources: [resourceclaims], operations: [CREATE, UPDATE]}
  matchConditions:
  - name: changes-an-approval
    expression: >-
      object.metadata.?annotations[?"gpucarve.io/budget-approval"].orValue("") !=
      (oldObject == null ? "" : oldObject.metadata.?annotations[?"gpucarve.io/budget-approval"].orValue(""))
  validations:
  - expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:gpucarve-controller"
    reason: Forbidden
    message: only gpucarve's controller may set or remove the annotation gpucarve.io/budget-approval
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "gpucarve.metadata" "controller" | nindent 2 }}
spec:
  policyName: gpucarve-controller
  validationActions: [Deny]
{{- end }}
