# For `promtool test rules`: the alerts that take too long to wait for.
rule_files:
  - ../../deploy/heaptrend.rules.yml

tests:
  - interval: 1m
    input_series:
      - {series: 'heaptrend_running{instance="killed"}', values: 1x30}
      - {series: 'heaptrend_update_time_seconds{instance="killed"}', values: 0x30}
      - {series: 'heaptrend_running{instance="ended"}', values: 0x30}
      - {series: 'heaptrend_update_time_seconds{instance="ended"}', values: 0x30}
      - {series: 'heaptrend_growth_bytes_per_second{instance="ended", verdict="leak"}', values: 9x30}
      - {series: 'heaptrend_running{instance="live"}', values: 1x30}
      - {series: 'heaptrend_update_time_seconds{instance="live"}', values: 0+60x30}
      - {series: 'heaptrend_growth_bytes_per_second{instance="live", verdict="growing"}', values: 9x30}
      - {series: 'heaptrend_growth_bytes_per_second{instance="live", verdict="leak"}', values: 9x30}
      - {series: 'heaptrend_time_to_limit_seconds{instance="live", program="near"}', values: 3600x30}
      - {series: 'heaptrend_time_to_limit_seconds{instance="live", program="far"}', values: 90000x30}
      - {series: 'heaptrend_untracked_processes{instance="live", program="near"}', values: 0x30}
      - {series: 'heaptrend_untracked_processes{instance="live", program="far"}', values: 1x30}
    promql_expr_test:
      - expr: count by (alertname, instance, program) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="HeaptrendStale", instance="killed"}', value: 1}
          - {labels: '{alertname="HeaptrendLeak", instance="live"}', value: 1}
          - {labels: '{alertname="HeaptrendGrowth", instance="live"}', value: 1}
          - {labels: '{alertname="HeaptrendMemoryLimitNear", instance="live", program="near"}', value: 1}
          - {labels: '{alertname="HeaptrendUntracked", instance="live", program="far"}', value: 1}
