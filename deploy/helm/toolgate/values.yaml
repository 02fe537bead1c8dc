# docs/kubernetes.md in toolgate's repository is the guide to this chart.

# No image is published. Build deploy/Dockerfile, and push it to a registry of yours.
image:
  repository: toolgate
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

# How agents and people reach the two ports, as in https://gate.example.com and https://console.example.com.
publicUrl: ""
adminUrl: ""

# toolgate.toml. The chart adds the addresses, the store, and where the secrets below are. A change restarts the pods in turn.
config: |
  [auth]
  keys = true
  admins = { groups = ["platform"] }
  auditors = { groups = ["monitoring"] }

# Policies, hooks and profiles, by their names beside toolgate.toml. The running pods load a change.
files: {}

# Each of these names a Secret that exists, and a key in it.
database:
  secret: toolgate
  key: STORE_URL
# It signs the audit log. With secret: "", each pod makes a key of its own whenever it starts.
signingKey:
  secret: toolgate
  key: SIGNING_KEY
providerKeys:
  - upstream: anthropic
    secret: toolgate
    key: ANTHROPIC_API_KEY
# The secret of `console_client_id` under [auth.oidc], if that client has one.
oidcClientSecret:
  secret: ""
  key: OIDC_CLIENT_SECRET

# How long open replies may go on once a pod is told to stop. The pod's grace period follows from it.
shutdownSeconds: 25

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# For the hosts of publicUrl and adminUrl.
ingress:
  enabled: false
  className: ""
  # A Secret with a certificate for both hosts. The default is the controller's own.
  tlsSecret: ""
  # Any controller has to leave replies unbuffered, take requests of 64 MiB, and wait while a question does.
  annotations:
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-body-size: 64m
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"

# These two need the Prometheus Operator. `labels` are those that your Prometheus selects by.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
  # An auditor's console key: toolgate keys create prometheus --console --group monitoring
  token:
    secret: toolgate-metrics
    key: TOKEN
alerts:
  enabled: false
  labels: {}

resources:
  requests: {cpu: 250m, memory: 256Mi}
  limits: {memory: 1Gi}

# An existing one, such as one that has a cloud's workload identity.
serviceAccountName: ""
# As Kubernetes has them, such as for Slack's tokens, OTEL_ variables or the database's root certificate.
env: []
volumes: []
volumeMounts: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
