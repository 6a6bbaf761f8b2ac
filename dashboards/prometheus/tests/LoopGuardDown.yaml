# Run with: promtool test rules dashboards/prometheus/tests/*.yaml
rule_files: [../alerts.yaml]
evaluation_interval: 1m

tests:
  - name: quiet
    interval: 1m
    input_series:
      - series: up{job="loop-guard-serve", instance="a"}
        values: 1x20
      - series: up{job="database", instance="a"}
        values: 0x20
    promql_expr_test:
      - eval_time: 20m
        expr: &states >-
          count by (alert) (label_join(ALERTS{alertname="LoopGuardDown"},
            "alert", " ", "severity", "alertstate"))
        exp_samples: []

  - name: firing
    interval: 1m
    input_series:
      - series: up{job="loop-guard-serve", instance="a"}
        values: 1x4 0x15
    promql_expr_test:
      - eval_time: 9m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning pending"}', value: 1}
      - eval_time: 10m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}
    alert_rule_test:
      - eval_time: 10m
        alertname: LoopGuardDown
        exp_alerts:
          - exp_labels: {severity: warning, job: loop-guard-serve, instance: a}
            exp_annotations:
              summary: A receiver, or the Collector that exposes the guard's metrics, does not answer scrapes.
              description: Prometheus cannot scrape instance "a" of job "loop-guard-serve".
              runbook_url: https://example.com/otel-loop-guard/docs/alerts.md#loopguarddown
              dashboard_url: http://localhost:3000/d/loop-guard-health

  - name: recovery
    interval: 1m
    input_series:
      - series: up{job="loop-guard-serve", instance="a"}
        values: 0x9 1x10
    promql_expr_test:
      - eval_time: 9m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}
      - eval_time: 10m
        expr: *states
        exp_samples: []

  - name: counter reset
    interval: 1m
    input_series:
      # A restart that takes three minutes.
      - series: up{job="loop-guard-serve", instance="a"}
        values: 1x4 0x2 1x12
    promql_expr_test:
      - eval_time: 7m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning pending"}', value: 1}
      - eval_time: 10m
        expr: *states
        exp_samples: []

  - name: no traffic
    interval: 1m
    input_series:
      - series: up{job="loop-guard-serve", instance="a"}
        values: 1x20
      - series: loop_guard_spans_total{job="loop-guard-serve", instance="a", loop_guard_reason="tool"}
        values: 0x20
    promql_expr_test:
      - eval_time: 20m
        expr: *states
        exp_samples: []

  - name: first loop of a new series
    interval: 1m
    input_series:
      # A new replica that is slow to start.
      - series: up{job="loop-guard-serve", instance="a"}
        values: _x5 0 0 1x13
    promql_expr_test:
      - eval_time: 6m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning pending"}', value: 1}
      - eval_time: 10m
        expr: *states
        exp_samples: []
