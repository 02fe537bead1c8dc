global:
  scrape_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: toolgate
    # Each gateway keeps its own `instance`.
    honor_labels: true
    static_configs:
      # Without a collector, scrape the gateway itself: 127.0.0.1:8788.
      - targets: ["collector:8889"]
