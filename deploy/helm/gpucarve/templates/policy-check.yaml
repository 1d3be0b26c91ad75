{{- /*
A hook that reads each policy before anything is installed or changed. A node daemon keeps running on a bad one,
so --wait alone would succeed. Each check is the arguments of one container.
*/}}
{{- $files := dict }}
{{- $checks := list }}
{{- with .Values.policy }}
{{- $_ := set $files "policy" . }}
{{- $parsed := fromYaml . }}
{{- if and (eq (toString $parsed.kind) "ConfigMap") (kindIs "map" $parsed.data) }}
{{- /* A node's label may pick any of its files. */}}
{{- range $key := keys $parsed.data | sortAlpha }}
{{- $checks = append $checks (list "--policy=policy" (printf "--key=%s" $key)) }}
{{- end }}
{{- else }}
{{- $checks = append $checks (list "--policy=policy") }}
{{- end }}
{{- end }}
{{- range $name, $text := .Values.policies }}
{{- $_ := set $files (printf "policies.%s" $name) $text }}
{{- $check := list (printf "--policy=policies.%s" $name) }}
{{- if eq (toString (fromYaml $text).kind) "ConfigMap" }}
{{- $check = append $check (printf "--key=%s" $name) }}
{{- end }}
{{- $checks = append $checks $check }}
{{- end }}
{{- with .Values.migConfig }}
{{- $_ := set $files "migConfig" . }}
{{- $checks = append $checks (list "--mig-file=migConfig" "--mig-config=all-disabled") }}
{{- end }}
{{- if $checks }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gpucarve.metadata" "policy-check" | nindent 2 }}
  namespace: {{ .Release.Namespace }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data: {{ toJson $files }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "gpucarve.metadata" "policy-check" | nindent 2 }}
  namespace: {{ .Release.Namespace }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 3600 # helm uninstall does not remove a hook that failed.
  template:
    metadata:
      labels: {{- include "gpucarve.labels" "policy-check" | nindent 8 }}
    spec:
      {{- /* On GKE, the quota that admits the controller's priority does not exist yet. */}}
      {{- $placement := set (deepCopy .Values.controller) "priorityClassName" "" }}
      {{- /* The cluster may have only GPU nodes. */}}
      {{- $_ := set $placement "tolerations" (concat ($placement.tolerations | default list) (.Values.node.tolerations | default list)) }}
      {{- include "gpucarve.placement" $placement | nindent 6 }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      {{- range $index, $check := $checks }}
      - name: check-{{ $index }}
        {{- include "gpucarve.image" $ | nindent 8 }}
        workingDir: /etc/gpucarve/check
        {{- /* No rule applies to a display card, so only what would be wrong on every node fails. */}}
        args: {{ concat (list "plan" "--gpus=dgx-display:1") $check | toJson }}
        resources: {{ toJson $.Values.controller.resources }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: files, mountPath: /etc/gpucarve/check, readOnly: true}
      {{- end }}
      volumes:
      - {name: files, configMap: {name: gpucarve-policy-check}}
{{- end }}
