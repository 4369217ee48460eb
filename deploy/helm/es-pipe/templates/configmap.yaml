{{- if .Values.files }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "es-pipe.fullname" . | quote }}
  labels: {{- include "es-pipe.labels" . | nindent 4 }}
data: {{ toJson .Values.files }}
{{- end }}
