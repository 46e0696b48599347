# Each pipeline, which is a poller and its standbys, needs a `job` of its own. docs/guides/monitoring.md has the steps for each alert.
groups:
  - name: binferry
    rules:
      - alert: BinferryNoHolder
        # A job that has had a poller within a day, and whose pollers all wait or have gone.
        expr: |
          count by (job) (max_over_time(binferry_holds_state[1d]))
            unless max by (job) (binferry_holds_state) == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: No poller of {{ $labels.job }} has the state.
      - alert: BinferryUnhealthy
        expr: min by (job) (binferry_healthy) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Changes of {{ $labels.job }} cannot flow.
      - alert: BinferryLag
        expr: max by (job) (binferry_lag_seconds and binferry_holds_state == 1) > 60
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} is more than a minute behind."
      - alert: BinferryPurgeNear
        # Half of the time for which the server keeps its logs has passed.
        expr: max by (job) (binferry_lag_seconds > binferry_seconds_until_purge)
        labels:
          severity: critical
        annotations:
          summary: The source of {{ $labels.job }} may soon purge changes that were not sent.
      - alert: BinferryTakeovers
        expr: sum by (job) (increase(binferry_takeovers_total[15m])) > 3
        labels:
          severity: warning
        annotations:
          summary: The state of {{ $labels.job }} keeps changing hands.
      - alert: BinferryDeadLetters
        expr: sum by (job) (increase(binferry_dead_letters_total[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} has put messages aside."
      - alert: BinferryCopyDrift
        expr: sum by (job) (increase(binferry_copy_drifted_rows_total[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: The copy of {{ $labels.job }} had rows otherwise than the log says.
