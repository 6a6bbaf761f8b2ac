# Run with: promtool test rules dashboards/prometheus/tests/*.yaml
rule_files: [../alerts.yaml]
evaluation_interval: 1m

tests:
  - name: quiet
    interval: 1m
    input_series:
      - series: loop_guard_decisions_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_code="BUDGET_EXHAUSTED"}
        values: 0x30
      - series: loop_guard_decisions_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_code="OK"}
        values: 0+20x30
      - series: loop_guard_decisions_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_code="ERROR_LOOP"}
        values: 0+1x30
    promql_expr_test:
      - eval_time: 5m
        expr: &states >-
          count by (alert) (label_join(ALERTS{alertname="LoopGuardBudgetExhausted"},
            "alert", " ", "severity", "alertstate"))
        exp_samples: []
      - eval_time: 30m
        expr: *states
        exp_samples: []

  - name: firing
    interval: 1m
    input_series:
      - series: loop_guard_decisions_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_code="BUDGET_EXHAUSTED"}
        values: 0x19 2x20
    promql_expr_test:
      - eval_time: 19m
        expr: *states
        exp_samples: []
      - eval_time: 20m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}
    alert_rule_test:
      - eval_time: 20m
        alertname: LoopGuardBudgetExhausted
        exp_alerts:
          - exp_labels: {severity: warning, job: j, loop_guard_service: shop, gen_ai_agent_name: buyer}
            exp_annotations:
              summary: A run used up its budget of tool calls.
              description: Agent "buyer" of "shop" went over budget 2 time(s) in the last 15m.
              runbook_url: https://example.com/otel-loop-guard/docs/alerts.md#loopguardbudgetexhausted
              dashboard_url: http://localhost:3000/d/loop-guard-agent?var-job=j&var-service=shop&var-agent=buyer

  - name: recovery
    interval: 1m
    input_series:
      - series: loop_guard_decisions_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_code="BUDGET_EXHAUSTED"}
        values: 0x19 2x20
    promql_expr_test:
      - eval_time: 33m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}
      - eval_time: 36m
        expr: *states
        exp_samples: []

  - name: counter reset
    interval: 1m
    input_series:
      - series: loop_guard_decisions_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_code="BUDGET_EXHAUSTED"}
        values: 7x19 0x9 1x10
    promql_expr_test:
      - eval_time: 20m  # A restart is no breach.
        expr: *states
        exp_samples: []
      - eval_time: 30m  # One after it is, though the counter is below its old value.
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}

  - name: no traffic
    interval: 1m
    input_series:
      - series: loop_guard_decisions_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_code="BUDGET_EXHAUSTED"}
        values: 7x30
    promql_expr_test:
      - eval_time: 16m
        expr: *states
        exp_samples: []
      - eval_time: 30m
        expr: *states
        exp_samples: []

  - name: first loop of a new series
    interval: 1m
    input_series:
      - series: loop_guard_decisions_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_code="BUDGET_EXHAUSTED"}
        values: _x10 1x20
    promql_expr_test:
      - eval_time: 9m
        expr: *states
        exp_samples: []
      - eval_time: 10m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}
      - eval_time: 26m
        expr: *states
        exp_samples: []

  - name: a gap in the scrapes makes no series new
    interval: 1m
    input_series:
      - series: loop_guard_decisions_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_code="BUDGET_EXHAUSTED"}
        values: 7x20 _x20 7x9
    promql_expr_test:
      - eval_time: 41m
        expr: *states
        exp_samples: []
      - eval_time: 45m
        expr: *states
        exp_samples: []
