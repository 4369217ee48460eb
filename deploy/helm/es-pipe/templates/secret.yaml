{{- $env := dict }}
{{- $state := .Values.stateDatabaseAddr }}
{{- if .Values.postgresql.enabled }}
{{- $host := include "es-pipe.postgresql" . }}
{{- $earlier := lookup "v1" "Secret" .Release.Namespace $host | dig "data" "password" "" | b64dec }}
{{- $password := include "es-pipe.text" (.Values.postgresql.auth.postgresPassword | default $earlier | default (randAlphaNum 24)) }}
{{- $escaped := urlquery $password | replace "+" "%20" }}
{{- $state = $state | default (printf "postgres://postgres:%s@%s.%s:5432/postgres" $escaped $host .Release.Namespace) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $host | quote }}
  labels: {{- include "es-pipe.labels" . | nindent 4 }}
data:
  password: {{ b64enc $password | quote }}
---
{{- end }}
{{- if and $state (eq .Values.command "migrate") }}
{{- $env = dict "STATE_MODE" "db" "STATE_DB_URL" $state }}
{{- else if $state }}
{{- $env = dict "ES_PIPE_CHECKPOINT" $state }}
{{- end }}
{{- range $name, $value := .Values.env }}
{{- if not (kindIs "invalid" $value) }}
{{- $_ := set $env $name (include "es-pipe.text" $value) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "es-pipe.fullname" . | quote }}
  labels: {{- include "es-pipe.labels" . | nindent 4 }}
{{- with $env }}
data:
  {{- range $name, $value := . }}
  {{ $name | quote }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
