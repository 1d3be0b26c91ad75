{{- $kubelet := clean .Values.kubeletDir }}
{{- $kubeletFolders := list "plugins" "plugins_registry" "device-plugins" "pod-resources" }}
{{- $sets := dict "node" (dict "api" .Values.api "placement" .Values.node) }}
{{- with .Values.devicePluginLabel }}
{{- if ne $.Values.api "dra" }}
{{- fail "devicePluginLabel is for a cluster that mixes both APIs; leave it empty, or set api=dra" }}
{{- end }}
{{- $without := include "gpucarve.narrowed" (list $.Values.node . "DoesNotExist") | fromJson }}
{{- $with := include "gpucarve.narrowed" (list $.Values.node . "Exists") | fromJson }}
{{- $sets = dict "node" (dict "api" "dra" "placement" $without) "device-plugin" (dict "api" "device-plugin" "placement" $with) }}
{{- end }}
{{- range $component, $set := $sets }}
{{- with $ }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "gpucarve.metadata" $component | nindent 2 }}
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels: {{- include "gpucarve.labels" $component | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {{- include "gpucarve.labels" $component | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      {{- include "gpucarve.placement" $set.placement | nindent 6 }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      serviceAccountName: gpucarve-node
      hostPID: true # NVML names a card's processes by the host's PIDs.
      containers:
      - name: node
        {{- include "gpucarve.image" . | nindent 8 }}
        args:
        - node
        - --node-name=$(NODE_NAME)
        - --api={{ $set.api }}
        - {{ include "gpucarve.driverRootOption" . }}
        - {{ .Values.driverRoot | clean | printf "--host-driver-root=%s" | quote }}
        - {{ printf "--kubelet-dir=%s" $kubelet | quote }}
        - --policy=/etc/gpucarve/default/policy.yaml
        - --policy-dir=/etc/gpucarve/policies
        {{- if .Values.migConfig }}
        - --mig-config=/etc/gpucarve/default/mig-config.yaml
        {{- end }}
        - --workarounds={{ .Values.workarounds }}
        {{- with .Values.cdiHook }}
        - {{ printf "--hook=%s" . | quote }}
        {{- end }}
        {{- with .Values.gpuDirect }}
        - --gpudirect={{ join "," . }}
        {{- end }}
        {{- if .Values.health.ignoreNvlinkState }}
        - --ignore-nvlink-state
        {{- end }}
        {{- with .Values.health.fatalXids }}
        - --fatal-xids={{ join "," . }}
        {{- end }}
        {{- with .Values.health.ignoredXids }}
        - --ignored-xids={{ join "," . }}
        {{- end }}
        - --overuse={{ .Values.overuse | default "warn" }}
        - --fault-hold={{ .Values.health.faultHoldSeconds }}
        - --metrics-listen=0.0.0.0:8080
        - --log-format={{ .Values.logFormat }}
        {{- range .Values.node.extraArgs }}
        - {{ quote . }}
        {{- end }}
        env:
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        ports:
        - {name: metrics, containerPort: 8080}
        startupProbe:
          httpGet: {path: /healthz, port: metrics}
          periodSeconds: 1
          failureThreshold: 60
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 2
          timeoutSeconds: 2
        resources: {{ toJson .Values.node.resources }}
        securityContext: {privileged: true}
        volumeMounts:
        - {{ include "gpucarve.driverMount" . }}
        - {name: policy, mountPath: /etc/gpucarve/default, readOnly: true}
        - {name: policies, mountPath: /etc/gpucarve/policies, readOnly: true}
        - {name: state, mountPath: /var/lib/gpucarve}
        # The kubelet and the runtime are told paths below these, so they are where the host has them.
        - {name: run, mountPath: /run/gpucarve, mountPropagation: HostToContainer}
        - {name: cdi, mountPath: /var/run/cdi}
        {{- range $kubeletFolders }}
        - {name: {{ replace "_" "-" . }}, mountPath: {{ printf "%s/%s" $kubelet . | quote }}}
        {{- end }}
      volumes:
      - {{ include "gpucarve.driverVolume" . | indent 8 | trim }}
      - name: policy
        configMap: {name: gpucarve-policy}
      - name: policies
        configMap: {name: gpucarve-policies}
      - name: state
        hostPath: {path: /var/lib/gpucarve, type: DirectoryOrCreate}
      - name: run
        hostPath: {path: /run/gpucarve, type: DirectoryOrCreate}
      - name: cdi
        hostPath: {path: /var/run/cdi, type: DirectoryOrCreate}
      {{- range $kubeletFolders }}
      - name: {{ replace "_" "-" . }}
        {{- /* The kubelet keeps device-plugins in one place, wherever its root is. */}}
        hostPath: {path: {{ printf "%s/%s" (eq . "device-plugins" | ternary "/var/lib/kubelet" $kubelet) . | quote }}, type: Directory}
      {{- end }}
{{- end }}
{{- end }}
