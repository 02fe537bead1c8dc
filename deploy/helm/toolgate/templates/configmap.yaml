apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "toolgate.metadata" . | nindent 2 }}
data:
  {{- $files := dict "toolgate.toml" (include "toolgate.config" .) }}
  {{- range $name, $text := .Values.files }}{{ $_ := set $files $name (include "toolgate.text" $text) }}{{ end }}
  {{- toYaml $files | nindent 2 }}
