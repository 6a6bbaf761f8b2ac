# Run with: promtool test rules dashboards/prometheus/tests/*.yaml
rule_files: [../alerts.yaml]
evaluation_interval: 1m

tests:
  - name: quiet
    interval: 1m
    input_series:
      - series: loop_guard_spans_total{job="j", instance="a", loop_guard_reason="tool"}
        values: 0+10x30
      # One of two processes ends.
      - series: loop_guard_spans_total{job="j", instance="b", loop_guard_reason="tool"}
        values: 0+10x5 stale
    promql_expr_test:
      - eval_time: 30m
        expr: &states >-
          count by (alert) (label_join(ALERTS{alertname="LoopGuardAbsent"},
            "alert", " ", "severity", "alertstate"))
        exp_samples: []

  - name: firing
    interval: 1m
    input_series:
      - series: loop_guard_spans_total{job="j", instance="a", loop_guard_reason="tool"}
        values: 0+10x4 stale
    promql_expr_test:
      - eval_time: 19m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning pending"}', value: 1}
      - eval_time: 20m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}
    alert_rule_test:
      - eval_time: 20m
        alertname: LoopGuardAbsent
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No guard reports to this Prometheus.
              description: There has been no loop_guard_spans_total series for 15m, so no loop alert can fire.
              runbook_url: https://example.com/otel-loop-guard/docs/alerts.md#loopguardabsent
              dashboard_url: http://localhost:3000/d/loop-guard-health

  - name: recovery
    interval: 1m
    input_series:
      - series: loop_guard_spans_total{job="j", instance="a", loop_guard_reason="tool"}
        values: 0+10x4 stale _x15 0x9
    promql_expr_test:
      - eval_time: 20m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}
      - eval_time: 21m
        expr: *states
        exp_samples: []

  - name: counter reset
    interval: 1m
    input_series:
      - series: loop_guard_spans_total{job="j", instance="a", loop_guard_reason="tool"}
        values: 0+10x4 stale _ 0+10x23
    promql_expr_test:
      - eval_time: 6m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning pending"}', value: 1}
      - eval_time: 20m
        expr: *states
        exp_samples: []

  - name: no traffic
    interval: 1m
    input_series:
      - series: loop_guard_spans_total{job="j", instance="a", loop_guard_reason="tool"}
        values: 0x30
    promql_expr_test:
      - eval_time: 30m
        expr: *states
        exp_samples: []

  - name: first loop of a new series
    interval: 1m
    input_series:
      - series: loop_guard_spans_total{job="j", instance="a", loop_guard_reason="tool"}
        values: _x20 5x10
    promql_expr_test:
      - eval_time: 19m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}
      - eval_time: 20m
        expr: *states
        exp_samples: []
