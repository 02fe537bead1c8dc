groups:
  - name: toolgate
    rules:
      - alert: ToolgateDown
        expr: up{job="toolgate"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Prometheus cannot scrape the gateway, or its collector.

      - alert: ToolgateStoreFailing
        expr: sum(increase(toolgate_store_failures_total[5m])) > 0
        labels: { severity: critical }
        annotations:
          summary: The store is failing, so calls are not released. Check its disk.

      - alert: ToolgateReloadFailed
        expr: sum(increase(toolgate_reload_failures_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A changed policy did not load, and the last good one is in force. Run toolgate check.

      - alert: ToolgatePolicyNotLoaded
        expr: toolgate_policy_load_failed > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot load its files. It keeps its last good policy, and would not start again. Run toolgate replicas."

      - alert: ToolgateReplicasDisagree
        # Without `instance`, so that it goes on counting while replicas are replaced.
        expr: max by (job, namespace) (toolgate_replicas_differing) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Replicas have run different versions or policies for 15 minutes. Run toolgate replicas.

      - alert: ToolgateHookFailing
        expr: sum by (source) (rate(toolgate_hook_failures_total[5m])) / sum by (source) (rate(toolgate_hook_duration_seconds_count[5m])) > 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The hook at {{ $labels.source }} keeps failing. Run toolgate hooks test.

      - alert: ToolgateUpstreamErrors
        expr: sum by (upstream) (rate(gen_ai_client_operation_duration_seconds_count{error_type!="", error_type!="cancelled"}[5m])) / sum by (upstream) (rate(gen_ai_client_operation_duration_seconds_count[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over a tenth of the requests to {{ $labels.upstream }} fail.

      - alert: ToolgateQuestionsUnanswered
        # The second part is a new series' first sample, in which `increase` sees nothing.
        expr: >
          sum(increase(toolgate_answer_duration_seconds_count{answer="timed_out"}[30m])
            or label_replace(min_over_time(toolgate_answer_duration_seconds_count{answer="timed_out"}[30m])
              unless last_over_time(toolgate_answer_duration_seconds_count{answer="timed_out"}[7d] offset 30m),
              "sample", "first", "", "")) > 2
        labels: { severity: warning }
        annotations:
          summary: Questions are timing out. Nobody may be seeing them.

      - alert: ToolgateSlow
        expr: histogram_quantile(0.5, sum by (le) (rate(toolgate_added_duration_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The gateway adds over a second to most replies. Look at the hooks and the store.

      - alert: ToolgateTelemetryDropped
        expr: sum(increase(toolgate_telemetry_dropped_total[10m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Spans or log records are being dropped. The audit log still has every event.
