{{- if .Values.schedule }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "es-pipe.fullname" . | quote }}
  labels: {{- include "es-pipe.labels" . | nindent 4 }}
spec:
  schedule: {{ .Values.schedule | quote }}
  {{- with .Values.timeZone }}
  timeZone: {{ . | quote }}
  {{- end }}
  concurrencyPolicy: Forbid
  jobTemplate:
    metadata:
      labels: {{- include "es-pipe.labels" . | nindent 8 }}
    spec: {{- include "es-pipe.jobSpec" . | nindent 6 }}
{{- else }}
apiVersion: batch/v1
kind: Job
metadata:
  # A Job cannot be edited, so each upgrade makes a new one, which continues from the checkpoint.
  name: {{ include "es-pipe.fullname" . }}-{{ .Release.Revision }}
  labels: {{- include "es-pipe.labels" . | nindent 4 }}
spec: {{- include "es-pipe.jobSpec" . | nindent 2 }}
{{- end }}
