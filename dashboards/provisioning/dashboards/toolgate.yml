apiVersion: 1
providers:
  - { name: toolgate, folder: toolgate, type: file, options: { path: /etc/toolgate-dashboards } }
