{{/* The spec of a Job, alone or inside a CronJob. */}}
{{- define "es-pipe.jobSpec" -}}
{{- $shards := int .Values.shards -}}
{{- $sharded := gt $shards 1 -}}
{{- $retries := int (include "es-pipe.retries" .) -}}
{{- if and $sharded (eq .Values.command "load") }}
{{- fail "load cannot be sharded: set shards to 1, or use command: pipe" }}
{{- end }}
{{- if and (eq .Values.command "pipe") (lt (len .Values.args) 2) }}
{{- fail "command: pipe needs an input and an output in args" }}
{{- end }}
{{- if $sharded -}}
completionMode: Indexed
completions: {{ $shards }}
parallelism: {{ int (.Values.parallelism | default $shards) }}
backoffLimitPerIndex: {{ $retries }}
{{- else -}}
backoffLimit: {{ $retries }}
{{- end }}
{{- range $key := list "activeDeadlineSeconds" "ttlSecondsAfterFinished" }}
{{- if not (kindIs "invalid" (index $.Values $key)) }}
{{ $key }}: {{ int (index $.Values $key) }}
{{- end }}
{{- end }}
podFailurePolicy:
  rules:
    # Bad usage.
    - action: FailJob
      onExitCodes: {containerName: es-pipe, operator: In, values: [2]}
    # Finished, with rejected records. The other shards go on.
    - action: {{ ternary "FailIndex" "FailJob" $sharded }}
      onExitCodes: {containerName: es-pipe, operator: In, values: [3]}
    {{- if or $retries (ne (include "es-pipe.retryRepeats" .) "yes") }}
    # An eviction does not use up a retry.
    - action: Ignore
      onPodConditions: [{type: DisruptionTarget, status: "True"}]
    {{- end }}
template:
  metadata:
    labels:
      {{- include "es-pipe.labels" . | nindent 6 }}
      app.kubernetes.io/component: job
      {{- with .Values.podLabels }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
    {{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
    {{- if .Values.metrics.enabled }}
    {{- $annotations = merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" (toString .Values.metrics.port)) }}
    {{- end }}
    {{- with $annotations }}
    annotations: {{- toYaml . | nindent 6 }}
    {{- end }}
  spec:
    restartPolicy: Never
    serviceAccountName: {{ include "es-pipe.serviceAccount" . | quote }}
    automountServiceAccountToken: false
    enableServiceLinks: false
    terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds }}
    {{- with .Values.podSecurityContext }}
    securityContext: {{- toYaml . | nindent 6 }}
    {{- end }}
    {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
    {{- with index $.Values $key }}
    {{ $key }}: {{- toYaml . | nindent 6 }}
    {{- end }}
    {{- end }}
    containers:
      - {{ include "es-pipe.container" . | indent 8 | trim }}
    volumes:
      - {{ merge (dict "name" "work") (.Values.workVolume | default (dict "emptyDir" dict)) | toJson }}
      - {name: tmp, emptyDir: {}}
      {{- if .Values.files }}
      - {name: config, configMap: {name: {{ include "es-pipe.fullname" . | quote }}}}
      {{- end }}
      {{- with .Values.volumes }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
{{- end }}

{{- define "es-pipe.container" -}}
name: es-pipe
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
args:
  {{- if ne .Values.command "pipe" }}
  - {{ .Values.command }}
  {{- end }}
  - --log-format={{ .Values.logFormat }}
  {{- if gt (int .Values.shards) 1 }}
  - --shard=$(JOB_COMPLETION_INDEX)/{{ int .Values.shards }}
  {{- end }}
  {{- if .Values.metrics.enabled }}
  - --metrics=:{{ int .Values.metrics.port }}
  {{- end }}
  {{- range .Values.args }}
  - {{ include "es-pipe.text" . | quote }}
  {{- end }}
workingDir: /work
terminationMessagePolicy: FallbackToLogsOnError
envFrom:
  - secretRef: {name: {{ include "es-pipe.fullname" . | quote }}}
  {{- with .Values.envFrom }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with .Values.secretEnv }}
env:
  {{- range $name, $reference := . }}
  - name: {{ $name | quote }}
    valueFrom: {secretKeyRef: {{ toJson $reference }}}
  {{- end }}
{{- end }}
{{- if .Values.metrics.enabled }}
ports:
  - {name: metrics, containerPort: {{ int .Values.metrics.port }}}
{{- end }}
{{- range $key := list "securityContext" "resources" }}
{{- with index $.Values $key }}
{{ $key }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
volumeMounts:
  - {name: work, mountPath: /work}
  - {name: tmp, mountPath: /tmp}
  {{- if .Values.files }}
  - {name: config, mountPath: /config, readOnly: true}
  {{- end }}
  {{- with .Values.volumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
