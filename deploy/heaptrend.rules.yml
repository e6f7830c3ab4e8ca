# Prometheus alert rules for heaptrend's metrics. List this file under rule_files.
#
# heaptrend exports a finding only once it has confirmed it, so the first two need no `for`. A cache
# that is still filling fires them too, until it levels off. To sit that out, add a `for` as long as
# your warm-up. A textfile outlives its run, hence the test of heaptrend_running.
groups:
  - name: heaptrend
    rules:
      - alert: HeaptrendLeak
        expr: >
          heaptrend_growth_bytes_per_second{verdict="leak"} * 60
          and on (job, instance, textfile) heaptrend_running == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.program }} leaks {{ $value | humanize }}B/min at {{ $labels.site }}"
          description: "Run `heaptrend report` on the recording on {{ $labels.instance }} for its stacks."

      - alert: HeaptrendGrowth
        expr: >
          heaptrend_growth_bytes_per_second{verdict="growing"} * 60
          and on (job, instance, textfile) heaptrend_running == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.program }} grows by {{ $value | humanize }}B/min at {{ $labels.site }}"
          description: "This site's memory on {{ $labels.instance }} is rising. It may yet be a cache that fills."

      - alert: HeaptrendMemoryLimitNear
        expr: heaptrend_time_to_limit_seconds < 6 * 3600
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.program }} reaches its memory limit in {{ $value | humanizeDuration }}"
          description: "Confirmed growth on {{ $labels.instance }} goes on. Fix it, or plan a restart."

      - alert: HeaptrendUntracked
        expr: heaptrend_untracked_processes{program!="(other)"} > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "heaptrend cannot see the heap of {{ $labels.program }}"
          description: "A leak there would go unnamed. The service's log on {{ $labels.instance }} says why."

      - alert: HeaptrendStale
        expr: >
          time() - heaptrend_update_time_seconds > 300
          and on (job, instance, textfile) heaptrend_running == 1
        for: 5m
        labels:
          severity: info
        annotations:
          summary: "heaptrend's metrics on {{ $labels.instance }} are {{ $value | humanizeDuration }} old"
          description: "Its supervisor is stopped, or was killed and has left its textfile behind."
