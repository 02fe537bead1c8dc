# docker compose --file dashboards/compose.yml up
# OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 OTEL_METRIC_EXPORT_INTERVAL=15000 toolgate serve
# Grafana is then at http://127.0.0.1:3000, with no sign-in. Every port is open to this machine alone.
name: toolgate-monitoring

services:
  collector:
    image: otel/opentelemetry-collector-contrib:0.120.0
    ports: ["127.0.0.1:4318:4318"]
    volumes: ["./collector.yml:/etc/otelcol-contrib/config.yaml:ro"]

  prometheus:
    image: prom/prometheus:v2.55.1
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
      - metrics:/prometheus

  grafana:
    image: grafana/grafana:12.0.0
    ports: ["127.0.0.1:3000:3000"]
    environment: { GF_AUTH_ANONYMOUS_ENABLED: "true" }
    volumes:
      - ./provisioning:/etc/grafana/provisioning:ro
      - ./grafana:/etc/toolgate-dashboards:ro

volumes:
  metrics:
