apiVersion: v1
kind: Service
metadata:
  {{- include "toolgate.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "toolgate.selector" . | nindent 4 }}
  ports:
    - {name: agents, port: 8787, targetPort: agents}
    - {name: admin, port: 8788, targetPort: admin}
