{{- /* toolgate.toml: the value `config`, and the keys that follow from the other values. */}}
{{- define "toolgate.config" -}}
{{- $config := include "toolgate.text" .Values.config | fromToml }}
{{- with $config.Error }}{{ fail (printf "`config` is not valid TOML: %s" .) }}{{ end }}

{{- /* Probes and the Service speak plain HTTP, so TLS ends before the pod. */}}
{{- $instead := dict "listen" "the port is 8787" "admin_listen" "the port is 8788" "data_dir" "all that lasts is in the database"
  "store" "use `database`" "public_url" "use `publicUrl`" "admin_url" "use `adminUrl`" "shutdown_timeout" "use `shutdownSeconds`"
  "tls" "use `ingress.tlsSecret`" "admin_tls" "use `ingress.tlsSecret`" }}
{{- range $key, $remedy := $instead }}
{{- if hasKey $config $key }}{{ fail (printf "remove `%s` from `config`, since the chart decides it: %s" $key $remedy) }}{{ end }}
{{- end }}
{{- $auth := $config.auth | default dict }}
{{- if not (or $auth.keys $auth.oidc $auth.proxy) }}
{{- fail "nothing would authenticate the callers; add `keys = true` under [auth] in `config`, or [auth.oidc]" }}
{{- end }}

{{- $name := include "toolgate.name" . }}
{{- $service := printf "%s.%s" $name .Release.Namespace }}
{{- $hosts := list $name $service (printf "%s.svc" $service) (printf "%s.svc.cluster.local" $service) }}
{{- $added := dict "listen" "0.0.0.0:8787" "admin_listen" "0.0.0.0:8788" "data_dir" "/var/lib/toolgate"
  "store" (dict "url_env" "TOOLGATE_STORE_SECRET") "shutdown_timeout" (printf "%ds" (int .Values.shutdownSeconds))
  "allowed_hosts" (concat $hosts ($config.allowed_hosts | default list)) }}
{{- with .Values.publicUrl }}{{ $_ := set $added "public_url" . }}{{ end }}
{{- with .Values.adminUrl }}{{ $_ := set $added "admin_url" . }}{{ end }}
{{- range .Values.providerKeys }}
{{- $own := dig "upstreams" .upstream dict $config }}
{{- range $key := list "key_env" "key_file" "key_command" "credentials" }}
{{- if hasKey $own $key }}{{ fail (printf "remove the upstream's `%s` from `config`, or its entry from `providerKeys`" $key) }}{{ end }}
{{- end }}
{{- $_ := merge $added (dict "upstreams" (dict .upstream (dict "key_file" (printf "/run/secrets/toolgate/%s.key" .upstream)))) }}
{{- end }}
{{- if .Values.signingKey.secret }}
{{- range $key := list "signing_key_env" "signing_key_file" "signing_key_command" }}
{{- if hasKey ($config.audit | default dict) $key }}{{ fail (printf "remove `%s` from `config`, or leave `signingKey.secret` empty" $key) }}{{ end }}
{{- end }}
{{- $_ := set $added "audit" (dict "signing_key_env" "TOOLGATE_SIGNING_KEY") }}
{{- end }}
{{- if .Values.oidcClientSecret.secret }}
{{- if not $auth.oidc }}{{ fail "`oidcClientSecret` needs [auth.oidc] in `config`" }}{{ end }}
{{- $_ := set $added "auth" (dict "oidc" (dict "console_secret_env" "TOOLGATE_OIDC_SECRET")) }}
{{- end }}
{{- mergeOverwrite $config $added | toToml }}
{{- end }}
