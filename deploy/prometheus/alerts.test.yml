# Each alert fires for the job that has its trouble, and none for the job `well`.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: binferry_holds_state{job="well", instance="a"}
        values: 1x20
      - series: binferry_holds_state{job="well", instance="b"}
        values: 0x20
      - series: binferry_healthy{job="well", instance="a"}
        values: 1x16 0 1 1 1
      - series: binferry_lag_seconds{job="well", instance="a"}
        values: 0x17 90 90 90
      - series: binferry_lag_seconds{job="well", instance="b"}
        values: 900x20
      - series: binferry_seconds_until_purge{job="well", instance="a"}
        values: 3600x20
      - series: binferry_takeovers_total{job="well", instance="a"}
        values: 0x10 1x9
      - series: binferry_dead_letters_total{job="well", instance="a"}
        values: 5x20
      - series: binferry_copy_drifted_rows_total{job="well", instance="a"}
        values: 5x20
      - series: binferry_holds_state{job="ill", instance="a"}
        values: 1x20
      - series: binferry_healthy{job="ill", instance="a"}
        values: 0x20
      - series: binferry_lag_seconds{job="ill", instance="a"}
        values: 90x20
      - series: binferry_seconds_until_purge{job="ill", instance="a"}
        values: 60x20
      - series: binferry_takeovers_total{job="ill", instance="a"}
        values: 0+1x20
      - series: binferry_dead_letters_total{job="ill", instance="a"}
        values: 0x10 1x9
      - series: binferry_copy_drifted_rows_total{job="ill", instance="a"}
        values: 0x10 1x9
      - series: binferry_holds_state{job="gone", instance="a"}
        values: 1 1 stale
      - series: binferry_holds_state{job="waiting", instance="a"}
        values: 0x20
    alert_rule_test:
      - alertname: BinferryNoHolder
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: gone, severity: critical}
            exp_annotations:
              summary: No poller of gone has the state.
          - exp_labels: {job: waiting, severity: critical}
            exp_annotations:
              summary: No poller of waiting has the state.
      - alertname: BinferryUnhealthy
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: ill, severity: critical}
            exp_annotations:
              summary: Changes of ill cannot flow.
      - alertname: BinferryLag
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: ill, severity: warning}
            exp_annotations:
              summary: ill is more than a minute behind.
      - alertname: BinferryPurgeNear
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: ill, severity: critical}
            exp_annotations:
              summary: The source of ill may soon purge changes that were not sent.
      - alertname: BinferryTakeovers
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: ill, severity: warning}
            exp_annotations:
              summary: The state of ill keeps changing hands.
      - alertname: BinferryDeadLetters
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: ill, severity: warning}
            exp_annotations:
              summary: ill has put messages aside.
      - alertname: BinferryCopyDrift
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: ill, severity: warning}
            exp_annotations:
              summary: The copy of ill had rows otherwise than the log says.
