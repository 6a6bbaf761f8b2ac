# Run with: promtool test rules dashboards/prometheus/tests/*.yaml
rule_files: [../alerts.yaml]
evaluation_interval: 1m

tests:
  - name: quiet
    interval: 1m
    input_series:
      # 5% of 20 runs a minute.
      - series: loop_guard_runs_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_outcome="clean"}
        values: 0+19x40
      - series: loop_guard_runs_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_outcome="stuck"}
        values: 0+1x40
      # Every run loops, but 15 in a window is below the floor.
      - series: loop_guard_runs_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="rare", loop_guard_outcome="clean"}
        values: 0x40
      - series: loop_guard_runs_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="rare", loop_guard_outcome="stuck"}
        values: 0+1x40
    promql_expr_test:
      - eval_time: 15m
        expr: &states >-
          count by (alert) (label_join(ALERTS{alertname="LoopGuardLoopingRunsHigh"},
            "alert", " ", "severity", "alertstate"))
        exp_samples: []
      - eval_time: 40m
        expr: *states
        exp_samples: []

  - name: firing
    interval: 1m
    input_series:
      # Runs that could not be judged count neither as looping nor toward the total.
      - series: loop_guard_runs_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_outcome="unchecked"}
        values: 0+100x40
      - series: loop_guard_runs_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_outcome="clean"}
        values: 0+8x40
      - series: loop_guard_runs_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_outcome="stuck"}
        values: 0+1x40
      - series: loop_guard_runs_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_outcome="recovered"}
        values: 0+1x40
    promql_expr_test:
      - eval_time: 1m  # Below the floor.
        expr: *states
        exp_samples: []
      - eval_time: 21m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning pending"}', value: 1}
      - eval_time: 22m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}
    alert_rule_test:
      - eval_time: 22m
        alertname: LoopGuardLoopingRunsHigh
        exp_alerts:
          - exp_labels: {severity: warning, job: j, loop_guard_service: shop, gen_ai_agent_name: buyer}
            exp_annotations:
              summary: Many of an agent's runs loop.
              description: Agent "buyer" of "shop" looped in 20% of the runs that ended in the last 15m.
              runbook_url: https://example.com/otel-loop-guard/docs/alerts.md#loopguardloopingrunshigh
              dashboard_url: http://localhost:3000/d/loop-guard-agent?var-job=j&var-service=shop&var-agent=buyer

  - name: firing as critical
    interval: 1m
    input_series:
      - series: loop_guard_runs_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_outcome="clean"}
        values: 0+5x40
      - series: loop_guard_runs_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_outcome="stuck"}
        values: 0+5x40
    promql_expr_test:
      - eval_time: 21m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning pending"}', value: 1}
          - {labels: '{alert="critical pending"}', value: 1}
      - eval_time: 22m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}
          - {labels: '{alert="critical firing"}', value: 1}

  - name: recovery
    interval: 1m
    input_series:
      - series: loop_guard_runs_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_outcome="clean"}
        values: 0+8x40
      - series: loop_guard_runs_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_outcome="stuck"}
        values: 0+2x25 50x14
    promql_expr_test:
      - eval_time: 25m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}
      - eval_time: 40m
        expr: *states
        exp_samples: []

  - name: counter reset
    interval: 1m
    input_series:
      - series: loop_guard_runs_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_outcome="clean"}
        values: 0+8x20 8+8x19
      - series: loop_guard_runs_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_outcome="stuck"}
        values: 0+2x20 2+2x19
    promql_expr_test:
      - eval_time: 22m  # The restart at 21m does not start the hold again.
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}
      - eval_time: 30m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}

  - name: counter reset after an old incident
    interval: 1m
    input_series:
      - series: loop_guard_runs_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_outcome="clean"}
        values: 100+10x30 10+10x9
      - series: loop_guard_runs_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_outcome="stuck"}
        values: 900x30 0x9
    promql_expr_test:
      - eval_time: 31m
        expr: *states
        exp_samples: []
      - eval_time: 35m
        expr: *states
        exp_samples: []

  - name: no traffic
    interval: 1m
    input_series:
      - series: loop_guard_runs_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_outcome="clean"}
        values: 100x40
      - series: loop_guard_runs_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_outcome="stuck"}
        values: 100x40
    promql_expr_test:
      - eval_time: 20m
        expr: *states
        exp_samples: []
      - eval_time: 40m
        expr: *states
        exp_samples: []

  - name: first loop of a new series
    interval: 1m
    input_series:
      - series: loop_guard_runs_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_outcome="clean"}
        values: _x10 20x30
      - series: loop_guard_runs_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_outcome="stuck"}
        values: _x10 1x30
    promql_expr_test:
      - eval_time: 10m  # Counted, as below, but one loop is no page.
        expr: *states
        exp_samples: []
      - eval_time: 30m
        expr: *states
        exp_samples: []
      - eval_time: 10m
        expr: sum(agent:loop_guard_looped_runs:increase15m)
        exp_samples:
          - {labels: '{}', value: 1}

  - name: a poller that finishes its work is never critical
    interval: 1m
    input_series:
      - series: loop_guard_runs_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_outcome="recovered"}
        values: 0+10x30
      - series: loop_guard_runs_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_outcome="stuck"}
        values: 0x30
    promql_expr_test:
      - eval_time: 30m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}
