{{/*
Whether a second pod may store records again: "no", "yes", or "unknown" if that depends on
variables or a file that the chart cannot see.
*/}}
{{- define "es-pipe.retryRepeats" -}}
{{- $args := join " " .Values.args }}
{{- $variables := merge (dict) (.Values.env | default dict) (.Values.secretEnv | default dict) }}
{{- if eq .Values.command "load" }}
  {{- $settings := printf "%s\n%s" $args (join "\n" (values (.Values.files | default dict))) }}
  {{- $adds := or (regexMatch "(?im)(^| -)-?add( |=|$)" $settings) (hasKey $variables "ADD") }}
  {{- $hasIds := or (regexMatch "(?im)(^| -)-?id(-field|-hash)?( |=|$)" $settings) (hasKey $variables "ID") }}
  {{- ternary "yes" "no" (and $adds (not $hasIds)) }}
{{- else if or .Values.stateDatabaseAddr .Values.postgresql.enabled (hasKey $variables "ES_PIPE_CHECKPOINT") (hasKey $variables "STATE_MODE" | and (ne (toString (get $variables "STATE_MODE")) "none")) }}
  {{- "no" }}
{{- else if regexMatch "--checkpoint[= ]" $args }}
  {{- $outlivesPod := or .Values.workVolume .Values.volumeMounts (regexMatch "--checkpoint[= ](\\$\\(|(postgres|postgresql|mysql|mariadb|s3|gs|az)://)" $args) }}
  {{- ternary "no" "yes" (not (not $outlivesPod)) }}
{{- else if regexMatch "--mirror( |$)" $args }}
  {{- "no" }}
{{- else }}
  {{- ternary "yes" "unknown" (empty .Values.envFrom) }}
{{- end }}
{{- end }}

{{- define "es-pipe.retries" -}}
{{- if kindIs "invalid" .Values.backoffLimit }}
  {{- ternary 0 6 (eq (include "es-pipe.retryRepeats" .) "yes") }}
{{- else }}
  {{- int .Values.backoffLimit }}
{{- end }}
{{- end }}
