# Run with: promtool test rules dashboards/prometheus/tests/*.yaml
rule_files: [../alerts.yaml]
evaluation_interval: 1m

tests:
  - name: quiet
    interval: 1m
    input_series:
      - series: loop_guard_tool_calls_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_content="full"}
        values: 0+8x60
      - series: loop_guard_tool_calls_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_content="none"}
        values: 0+2x60
      # No content at all, but 15 calls in a window is below the floor.
      - series: loop_guard_tool_calls_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="rare", loop_guard_content="none"}
        values: 0+1x60
    promql_expr_test:
      - eval_time: 15m
        expr: &states >-
          count by (alert) (label_join(ALERTS{alertname="LoopGuardSeesNoContent"},
            "alert", " ", "severity", "alertstate"))
        exp_samples: []
      - eval_time: 60m
        expr: *states
        exp_samples: []

  - name: firing
    interval: 1m
    input_series:
      - series: loop_guard_tool_calls_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_content="full"}
        values: 0+2x60
      - series: loop_guard_tool_calls_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_content="none"}
        values: 0+8x60
    promql_expr_test:
      - eval_time: 32m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning pending"}', value: 1}
      - eval_time: 33m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}
    alert_rule_test:
      - eval_time: 33m
        alertname: LoopGuardSeesNoContent
        exp_alerts:
          - exp_labels: {severity: warning, job: j, loop_guard_service: shop, gen_ai_agent_name: buyer}
            exp_annotations:
              summary: An agent's tool spans carry no arguments, so most loops cannot be seen.
              description: Agent "buyer" of "shop" recorded no arguments for 80% of its tool calls or runs.
              runbook_url: https://example.com/otel-loop-guard/docs/alerts.md#loopguardseesnocontent
              dashboard_url: http://localhost:3000/d/loop-guard-health?var-job=j

  - name: results without arguments
    interval: 1m
    input_series:
      - series: loop_guard_tool_calls_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_content="partial"}
        values: 0+8x60
      - series: loop_guard_runs_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_outcome="unchecked"}
        values: 0+2x60
      # Arguments without results are partial too, but those runs are judged.
      - series: loop_guard_tool_calls_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="seller", loop_guard_content="partial"}
        values: 0+8x60
      - series: loop_guard_runs_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="seller", loop_guard_outcome="clean"}
        values: 0+2x60
    promql_expr_test:
      - eval_time: 40m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}

  - name: recovery
    interval: 1m
    input_series:
      - series: loop_guard_tool_calls_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_content="full"}
        values: 0x40 10+10x19
      - series: loop_guard_tool_calls_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_content="none"}
        values: 0+10x40 400x19
    promql_expr_test:
      - eval_time: 40m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}
      - eval_time: 55m
        expr: *states
        exp_samples: []

  - name: counter reset
    interval: 1m
    input_series:
      - series: loop_guard_tool_calls_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_content="none"}
        values: 0+10x30 10+10x29
    promql_expr_test:
      - eval_time: 33m  # The restart at 31m does not start the hold again.
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}

  - name: no traffic
    interval: 1m
    input_series:
      - series: loop_guard_tool_calls_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_content="none"}
        values: 500x60
    promql_expr_test:
      - eval_time: 30m
        expr: *states
        exp_samples: []
      - eval_time: 60m
        expr: *states
        exp_samples: []

  - name: first loop of a new series
    interval: 1m
    input_series:
      - series: loop_guard_tool_calls_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", loop_guard_content="none"}
        values: _x10 40x50
    promql_expr_test:
      - eval_time: 10m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning pending"}', value: 1}
      - eval_time: 40m
        expr: *states
        exp_samples: []
