{{- if eq .Values.api "dra" }}
{{- $hasFiles := or .Values.fabric.program .Values.placeholders }}
{{- $port := include "gpucarve.webhookPort" . | int }}
{{- $metricsPort := include "gpucarve.metricsPort" . | int }}
{{- $lowPort := lt (min $port $metricsPort) 1024 }}
{{- $hostNetwork := .Values.webhook.hostNetwork }}
{{- if eq $port $metricsPort }}
{{- fail "webhook.port and controller.metricsPort must differ" }}
{{- end }}
{{- if and $hostNetwork $lowPort }}
{{- fail "with webhook.hostNetwork, webhook.port and controller.metricsPort must be 1024 or more: the controller is not root" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "gpucarve.metadata" "controller" | nindent 2 }}
  namespace: {{ .Release.Namespace }}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels: {{- include "gpucarve.labels" "controller" | nindent 6 }}
  strategy:
    {{- if $hostNetwork }}
    {{- /* An old pod holds its node's ports, so it must go first. Replicas beyond one for each node never run. */}}
    {{- $nodes := (lookup "v1" "Node" "" "").items | default list | len | default .Values.controller.replicas }}
    rollingUpdate: {maxUnavailable: {{ sub .Values.controller.replicas $nodes | max 0 | add1 }}, maxSurge: 0}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 100%}
    {{- end }}
  template:
    metadata:
      labels: {{- include "gpucarve.labels" "controller" | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ quote $metricsPort }}
        {{- if $hasFiles }}
        # These files are read only at the start.
        checksum/files: {{ list .Values.fabric.policy .Values.placeholders .Values.policy .Values.policies | toJson | sha256sum }}
        {{- end }}
    spec:
      {{- include "gpucarve.placement" .Values.controller | nindent 6 }}
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{- include "gpucarve.labels" "controller" | nindent 12 }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      serviceAccountName: gpucarve-controller
      {{- if $hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- if .Values.fabric.program }}
      shareProcessNamespace: true # So that the pod's pause process reaps what a killed call leaves.
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
        {{- if $lowPort }}
        sysctls: [{name: net.ipv4.ip_unprivileged_port_start, value: "0"}]
        {{- end }}
      containers:
      - name: controller
        {{- include "gpucarve.image" (dict "Values" (merge (dict "image" .Values.controller.image) (pick .Values "image" "imagePullPolicy"))) | nindent 8 }}
        args:
        - controller
        - --namespace={{ .Release.Namespace }}
        - --service=gpucarve-controller
        - --listen=0.0.0.0:{{ $port }}
        - --metrics-listen=0.0.0.0:{{ $metricsPort }}
        - --owner-cluster-role=gpucarve-controller
        - --placement={{ .Values.placement | default "pack" }}
        - --preemption={{ eq (toString .Values.preemption) "false" | ternary "off" "on" }}
        - --defragment={{ .Values.defragment | default "annotated" }}
        - --evict-on-fault={{ eq (toString .Values.health.evictPods) "false" | ternary "off" "on" }}
        - --workarounds={{ .Values.workarounds }}
        - --log-format={{ .Values.logFormat }}
        {{- with .Values.webhook.leave }}
        - {{ join "," . | printf "--leave=%s" | quote }}
        {{- end }}
        {{- with .Values.webhook.replaceSchedulers }}
        - {{ join "," . | printf "--replace-schedulers=%s" | quote }}
        {{- end }}
        {{- $volcano := .Values.webhook.volcano | default dict }}
        {{- $memoryFactor := $volcano.memoryFactor | default 1 | int }}
        {{- if ne $memoryFactor 1 }}
        - --volcano-memory-factor={{ $memoryFactor }}
        {{- end }}
        {{- range $usual, $name := $volcano.names }}
        - {{ printf "--volcano-names=%s=%s" $usual $name | quote }}
        {{- end }}
        {{- with .Values.webhook.namespaceSelector }}
        - {{ toJson . | printf "--namespace-selector=%s" | quote }}
        {{- end }}
        {{- if not (kindIs "invalid" .Values.webhook.tolerate) }}
        - {{ join "," .Values.webhook.tolerate | trimAll "[]" | default "none" | printf "--tolerate=%s" | quote }}
        {{- end }}
        {{- with .Values.fabric.program }}
        - {{ printf "--fabric-program=%s" . | quote }}
        - --fabric-policy=/etc/gpucarve/leader/fabric-policy.yaml
        {{- end }}
        {{- if .Values.placeholders }}
        - --placeholders=/etc/gpucarve/leader/placeholders.yaml
        {{- end }}
        {{- range .Values.controller.extraArgs }}
        - {{ quote . }}
        {{- end }}
        ports:
        - {name: webhook, containerPort: {{ $port }}}
        - {name: metrics, containerPort: {{ $metricsPort }}}
        startupProbe:
          tcpSocket: {port: webhook}
          periodSeconds: 1
          failureThreshold: 60
        livenessProbe:
          tcpSocket: {port: webhook}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {scheme: HTTPS, path: /readyz, port: webhook}
          periodSeconds: 2
          timeoutSeconds: 2
        lifecycle:
          # It keeps serving until the API servers have seen it leave the Service.
          preStop: {sleep: {seconds: 3}}
        resources: {{ toJson .Values.controller.resources }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        {{- if $hasFiles }}
        volumeMounts:
        - {name: leader, mountPath: /etc/gpucarve/leader, readOnly: true}
        - {name: policy, mountPath: /etc/gpucarve/default, readOnly: true}
        - {name: policies, mountPath: /etc/gpucarve/policies, readOnly: true}
        {{- range .Values.controller.volumeMounts }}
        - {{ toJson . }}
        {{- end }}
      volumes:
      {{- range list "leader" "policy" "policies" }}
      - {name: {{ . }}, configMap: {name: gpucarve-{{ . }}}}
      {{- end }}
      {{- range .Values.controller.volumes }}
      - {{ toJson . }}
      {{- end }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "gpucarve.metadata" "controller" | nindent 2 }}
  namespace: {{ .Release.Namespace }}
spec:
  selector: {{- include "gpucarve.labels" "controller" | nindent 4 }}
  ports:
  - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "gpucarve.metadata" "controller" | nindent 2 }}
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels: {{- include "gpucarve.labels" "controller" | nindent 6 }}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
{{- end }}
