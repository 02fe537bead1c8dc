# Two replicas. First make the secret:
#   kubectl create secret generic toolgate --from-literal=STORE_URL=postgres://… --from-literal=ANTHROPIC_API_KEY=…
# An ingress in front has to leave replies unbuffered, and to take requests of 64 MiB, as nginx.conf does.
apiVersion: v1
kind: ConfigMap
metadata:
  name: toolgate
data:
  toolgate.toml: |
    listen = "0.0.0.0:8787"
    admin_listen = "0.0.0.0:8788"
    public_url = "https://gate.example.com"
    admin_url = "https://console.example.com"
    data_dir = "/var/lib/toolgate"

    [auth]
    keys = true
    admins = { groups = ["platform"] }

    [store]
    url_env = "STORE_URL"

    [upstreams.anthropic]
    key_env = "ANTHROPIC_API_KEY"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: toolgate
spec:
  replicas: 2
  selector:
    matchLabels: {app: toolgate}
  template:
    metadata:
      labels: {app: toolgate}
    spec:
      automountServiceAccountToken: false
      # Or else a service named toolgate would add variables that start with TOOLGATE_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: toolgate}
      containers:
        - name: toolgate
          image: toolgate:0.1.0
          envFrom:
            - secretRef: {name: toolgate}
          ports:
            - {name: agents, containerPort: 8787}
            - {name: admin, containerPort: 8788}
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            # Until the service no longer sends it requests.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/toolgate, readOnly: true}
            - {name: data, mountPath: /var/lib/toolgate}
            - {name: temporary, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: toolgate}}
        - {name: data, emptyDir: {}}
        - {name: temporary, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: toolgate
spec:
  selector: {app: toolgate}
  ports:
    - {name: agents, port: 8787, targetPort: agents}
    - {name: admin, port: 8788, targetPort: admin}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: toolgate
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: toolgate}
