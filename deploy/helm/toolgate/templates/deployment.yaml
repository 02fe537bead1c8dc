{{- /* The Service needs a moment to stop sending requests. After its replies have ended, a gateway writes its last records. */}}
{{- $leavingSeconds := 5 }}
{{- $closingSeconds := 25 -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "toolgate.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  # A pod whose files do not load never becomes ready, and so replaces none.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "toolgate.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "toolgate.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- $checksum := dict "checksum/config" (include "toolgate.config" . | sha256sum) }}
        {{- merge $checksum (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      # Or else a service named toolgate would add variables that start with TOOLGATE_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add $leavingSeconds .Values.shutdownSeconds $closingSeconds }}
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "toolgate.selector" . | nindent 14 }}
      {{- range $key, $value := pick .Values "serviceAccountName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: toolgate
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          env:
            {{- /* Hooks inherit no variable that is named like these. */}}
            {{- $secrets := dict "TOOLGATE_STORE_SECRET" .Values.database "TOOLGATE_SIGNING_KEY" .Values.signingKey "TOOLGATE_OIDC_SECRET" .Values.oidcClientSecret }}
            {{- range $name, $from := $secrets }}
            {{- if $from.secret }}
            - name: {{ $name }}
              valueFrom:
                secretKeyRef: {name: {{ quote $from.secret }}, key: {{ quote $from.key }}}
            {{- end }}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: agents, containerPort: 8787}
            - {name: admin, containerPort: 8788}
          # A new version migrates the store before it listens, and gives that half an hour.
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
            failureThreshold: 900
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 3
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            preStop:
              exec: {command: [sleep, {{ quote $leavingSeconds }}]}
          resources:
            {{- .Values.resources | default dict | toYaml | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/toolgate, readOnly: true}
            - {name: data, mountPath: /var/lib/toolgate}
            - {name: temporary, mountPath: /tmp}
            {{- if .Values.providerKeys }}
            - {name: provider-keys, mountPath: /run/secrets/toolgate, readOnly: true}
            {{- end }}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        # 365 is 0555, so that a hook's script can be run by its name.
        - {name: config, configMap: {name: {{ include "toolgate.name" . }}, defaultMode: 365}}
        - {name: data, emptyDir: {}}
        - {name: temporary, emptyDir: {}}
        {{- with .Values.providerKeys }}
        # They are files, so that a replaced key needs no restart. 288 is 0440.
        - name: provider-keys
          projected:
            defaultMode: 288
            sources:
              {{- range . }}
              - secret:
                  name: {{ quote .secret }}
                  items: [{key: {{ quote .key }}, path: {{ .upstream }}.key}]
              {{- end }}
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
