{{- define "es-pipe.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* At most 52 characters: a CronJob's limit, which also leaves room for our own suffixes. */}}
{{- define "es-pipe.fullname" -}}
{{- $name := include "es-pipe.name" . }}
{{- $joined := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) }}
{{- .Values.fullnameOverride | default $joined | trunc 52 | trimSuffix "-" }}
{{- end }}

{{/* Short enough for the suffix that a StatefulSet adds to its pods' labels. */}}
{{- define "es-pipe.postgresql" -}}
{{ include "es-pipe.fullname" . | trunc 41 | trimSuffix "-" }}-postgresql
{{- end }}

{{- define "es-pipe.selector" -}}
app.kubernetes.io/name: {{ include "es-pipe.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "es-pipe.labels" -}}
{{ include "es-pipe.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{- define "es-pipe.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (ternary (include "es-pipe.fullname" .) "default" .Values.serviceAccount.create) }}
{{- end }}

{{/* A value as text. toString would turn the number 1048576 into 1.048576e+06. */}}
{{- define "es-pipe.text" -}}
{{ if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end }}
{{- end }}
