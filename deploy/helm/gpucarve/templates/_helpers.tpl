{{/*
A cluster has one DRA driver of a name, and so one release: objects have fixed names.
"labels" and "metadata" take the name of a component: node, device-plugin, mps or controller.
*/}}

{{- define "gpucarve.labels" -}}
app.kubernetes.io/name: gpucarve
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "gpucarve.metadata" -}}
name: gpucarve-{{ . }}
labels: {{- include "gpucarve.labels" . | nindent 2 }}
{{- end }}

{{/*
Takes .Values.node or .Values.controller. A label's value is text, though --set makes "true" a boolean.
The taint gpucarve.io/starting holds back other pods until a node's cards are offered.
*/}}
{{- define "gpucarve.placement" -}}
priorityClassName: {{ quote .priorityClassName }}
affinity: {{ toJson .affinity }}
tolerations: {{ dict "key" "gpucarve.io/starting" "operator" "Exists" | append (.tolerations | default list) | toJson }}
nodeSelector:
  kubernetes.io/os: linux
  {{- range $label, $value := omit .nodeSelector "kubernetes.io/os" }}
  {{ quote $label }}: {{ quote $value }}
  {{- end }}
{{- end }}

{{/* Takes a list of .Values.node, a label's key and an operator. Gives the first, limited to the nodes that match. */}}
{{- define "gpucarve.narrowed" -}}
{{- $values := first . | deepCopy }}
{{- $test := dict "key" (index . 1) "operator" (index . 2) }}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" }}
{{- $terms := dig "affinity" "nodeAffinity" $required "nodeSelectorTerms" (list (dict)) $values }}
{{- range $terms }}
{{- $_ := set . "matchExpressions" (append (.matchExpressions | default list) $test) }}
{{- end }}
{{- dict "nodeSelectorTerms" $terms | dict $required | dict "nodeAffinity" | dict "affinity" | merge $values | toJson }}
{{- end }}

{{/* These have their defaults here too, since --reuse-values does not read a new values.yaml. */}}
{{- define "gpucarve.webhookPort" -}}
{{ .Values.webhook.port | default 8443 | int }}
{{- end }}

{{- define "gpucarve.metricsPort" -}}
{{ .Values.controller.metricsPort | default 9410 | int }}
{{- end }}

{{- define "gpucarve.image" -}}
image: {{ quote .Values.image }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/*
Pods mount the driver root's parent. The GPU Operator mounts a new root at each driver upgrade, which a
mount of the root itself would not follow.
*/}}
{{- define "gpucarve.driverVolume" -}}
name: driver
hostPath: {path: {{ .Values.driverRoot | clean | dir | quote }}, type: DirectoryOrCreate}
{{- end }}

{{- define "gpucarve.driverMount" -}}
{name: driver, mountPath: /host, mountPropagation: HostToContainer}
{{- end }}

{{- define "gpucarve.driverRootOption" -}}
{{ .Values.driverRoot | clean | base | printf "/host/%s" | clean | printf "--driver-root=%s" | quote }}
{{- end }}
