{{- if and (eq .Values.api "dra") (dig "networkPolicy" "enabled" false .Values.controller) }}
{{- $policy := .Values.controller.networkPolicy }}
{{- if .Values.webhook.hostNetwork }}
{{- fail "a NetworkPolicy does not apply to the host's network; turn off controller.networkPolicy or webhook.hostNetwork" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "gpucarve.metadata" "controller" | nindent 2 }}
  namespace: {{ .Release.Namespace }}
spec:
  podSelector:
    matchLabels: {{- include "gpucarve.labels" "controller" | nindent 6 }}
  policyTypes: [Ingress]
  ingress: # A rule with no peers admits everyone.
  - ports: [{port: {{ include "gpucarve.webhookPort" . }}}]
    from: {{ $policy.webhookFrom | default list | toJson }}
  - ports: [{port: {{ include "gpucarve.metricsPort" . }}}]
    from: {{ $policy.metricsFrom | default list | toJson }}
{{- end }}
