# For `promtool test rules`. All is well for half an hour, and then everything goes wrong.
rule_files: [../dashboards/alerts.yml]

tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="toolgate"}', values: 1x29 0x30 }
      - { series: 'toolgate_store_failures_total', values: 0x29 1+1x30 }
      - { series: 'toolgate_reload_failures_total', values: 0x44 1x15 }
      - { series: 'toolgate_policy_load_failed', values: 0x29 1x30 }
      - { series: 'toolgate_replicas_differing', values: 0x29 1x30 }
      - { series: 'toolgate_hook_failures_total{source="a.toml:1"}', values: 0+1x29 39+10x30 }
      - { series: 'toolgate_hook_duration_seconds_count{source="a.toml:1"}', values: 0+20x60 }
      - { series: 'gen_ai_client_operation_duration_seconds_count{upstream="openai"}', values: 0+20x60 }
      - { series: 'gen_ai_client_operation_duration_seconds_count{upstream="openai", error_type="cancelled"}', values: 0+20x60 }
      - { series: 'gen_ai_client_operation_duration_seconds_count{upstream="openai", error_type="529"}', values: 0+1x29 39+10x30 }
      - { series: 'toolgate_answer_duration_seconds_count{answer="timed_out"}', values: 0x9 1x20 2+1x30 }
      - { series: 'toolgate_added_duration_seconds_bucket{le="1"}', values: 0+10x29 290x30 }
      - { series: 'toolgate_added_duration_seconds_bucket{le="5"}', values: 0+10x60 }
      - { series: 'toolgate_added_duration_seconds_bucket{le="+Inf"}', values: 0+10x60 }
      - { series: 'toolgate_telemetry_dropped_total{signal="logs"}', values: 0x29 5+5x30 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 28m, exp_samples: [] }
      - expr: count by (alertname, source, upstream) (ALERTS{alertstate="firing"})
        eval_time: 55m
        exp_samples:
          - { value: 1, labels: '{alertname="ToolgateDown"}' }
          - { value: 1, labels: '{alertname="ToolgateStoreFailing"}' }
          - { value: 1, labels: '{alertname="ToolgateReloadFailed"}' }
          - { value: 1, labels: '{alertname="ToolgatePolicyNotLoaded"}' }
          - { value: 1, labels: '{alertname="ToolgateReplicasDisagree"}' }
          - { value: 1, labels: '{alertname="ToolgateHookFailing", source="a.toml:1"}' }
          - { value: 1, labels: '{alertname="ToolgateUpstreamErrors", upstream="openai"}' }
          - { value: 1, labels: '{alertname="ToolgateQuestionsUnanswered"}' }
          - { value: 1, labels: '{alertname="ToolgateSlow"}' }
          - { value: 1, labels: '{alertname="ToolgateTelemetryDropped"}' }

  # A rollout of ten minutes raises nothing. Then one replica fails to load a change for two hours, and the other is replaced.
  - interval: 1m
    input_series:
      - { series: 'toolgate_policy_load_failed{instance="a"}', values: 0x29 1x119 0x30 }
      - { series: 'toolgate_policy_load_failed{instance="b"}', values: 0x39 stale }
      - { series: 'toolgate_replicas_differing{instance="a"}', values: 0x4 1x9 0x14 1x119 0x30 }
      - { series: 'toolgate_replicas_differing{instance="b"}', values: 0x4 1x9 0x14 1x9 stale }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 14m, exp_samples: [] }
      - { expr: ALERTS, eval_time: 29m, exp_samples: [] }
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 145m
        exp_samples:
          - { value: 1, labels: '{alertname="ToolgatePolicyNotLoaded", instance="a"}' }
          - { value: 1, labels: '{alertname="ToolgateReplicasDisagree"}' }
      - { expr: ALERTS, eval_time: 152m, exp_samples: [] }
