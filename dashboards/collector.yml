# For the OpenTelemetry Collector's contrib build. Prometheus scrapes the metrics from it.
# Traces and logs are only counted in its own log: put your backend and your SIEM in place of `debug`.
receivers:
  otlp:
    protocols:
      http:
        endpoint: 0.0.0.0:4318

processors:
  memory_limiter: { check_interval: 1s, limit_mib: 256 }
  batch: {}

exporters:
  prometheus:
    endpoint: 0.0.0.0:8889
  debug: {}

service:
  pipelines:
    metrics: { receivers: [otlp], processors: [memory_limiter, batch], exporters: [prometheus] }
    traces: { receivers: [otlp], processors: [memory_limiter, batch], exporters: [debug] }
    logs: { receivers: [otlp], processors: [memory_limiter, batch], exporters: [debug] }
