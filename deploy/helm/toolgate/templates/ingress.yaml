{{- if .Values.ingress.enabled }}
{{- $agents := (required "`ingress` needs `publicUrl`" .Values.publicUrl | urlParse).hostname }}
{{- $admin := (required "`ingress` needs `adminUrl`" .Values.adminUrl | urlParse).hostname }}
{{- if eq $agents $admin }}{{ fail "`ingress` tells the two ports apart by their hosts; give `publicUrl` and `adminUrl` different ones" }}{{ end -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "toolgate.metadata" . | nindent 2 }}
  annotations:
    {{- .Values.ingress.annotations | default dict | toYaml | nindent 4 }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if hasPrefix "https:" .Values.publicUrl }}
  tls:
    - hosts: [{{ quote $agents }}, {{ quote $admin }}]
      {{- with .Values.ingress.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  {{- end }}
  rules:
    {{- range $port, $host := dict "agents" $agents "admin" $admin }}
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "toolgate.name" $ }}
                port: {name: {{ $port }}}
    {{- end }}
{{- end }}
