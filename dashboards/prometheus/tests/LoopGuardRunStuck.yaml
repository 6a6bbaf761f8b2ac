# Run with: promtool test rules dashboards/prometheus/tests/*.yaml
rule_files: [../alerts.yaml]
evaluation_interval: 1m

tests:
  - name: quiet
    interval: 1m
    input_series:
      # Many loops, none of them long.
      - series: loop_guard_loop_age_seconds{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer"}
        values: 90x20
      - series: loop_guard_wasted_calls_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer"}
        values: 0+10x20
    promql_expr_test:
      - eval_time: 5m
        expr: &states >-
          count by (alert) (label_join(ALERTS{alertname="LoopGuardRunStuck"},
            "alert", " ", "severity", "alertstate"))
        exp_samples: []
      - eval_time: 20m
        expr: *states
        exp_samples: []

  - name: quiet for a run that crashed
    interval: 1m
    input_series:
      # Its loop grows old, while only another process still wastes calls.
      - series: loop_guard_loop_age_seconds{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer"}
        values: 0+60x15
      - series: loop_guard_wasted_calls_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer"}
        values: 0+10x3 30x11
      - series: loop_guard_loop_age_seconds{job="j", instance="b", loop_guard_service="shop", gen_ai_agent_name="buyer"}
        values: 30x15
      - series: loop_guard_wasted_calls_total{job="j", instance="b", loop_guard_service="shop", gen_ai_agent_name="buyer"}
        values: 0+10x15
    promql_expr_test:
      - eval_time: 8m
        expr: *states
        exp_samples: []
      - eval_time: 15m
        expr: *states
        exp_samples: []

  - name: firing
    interval: 1m
    input_series:
      - series: loop_guard_loop_age_seconds{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer"}
        values: 0+60x20
      - series: loop_guard_wasted_calls_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer"}
        values: 0+10x20
    promql_expr_test:
      - eval_time: 5m
        expr: *states
        exp_samples: []
      - eval_time: 7m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning pending"}', value: 1}
      - eval_time: 8m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}
    alert_rule_test:
      - eval_time: 8m
        alertname: LoopGuardRunStuck
        exp_alerts:
          - exp_labels: {severity: warning, job: j, instance: a, loop_guard_service: shop, gen_ai_agent_name: buyer}
            exp_annotations:
              summary: A run has been in one loop for minutes and is still calling tools.
              description: A run of agent "buyer" of "shop" has been looping for 8m 0s.
              runbook_url: https://example.com/otel-loop-guard/docs/alerts.md#loopguardrunstuck
              dashboard_url: http://localhost:3000/d/loop-guard-agent?var-job=j&var-service=shop&var-agent=buyer

  - name: recovery
    interval: 1m
    input_series:
      - series: loop_guard_loop_age_seconds{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer"}
        values: 0+60x10 0x9
      - series: loop_guard_wasted_calls_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer"}
        values: 0+10x10 100x9
    promql_expr_test:
      - eval_time: 10m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}
      - eval_time: 11m
        expr: *states
        exp_samples: []

  - name: counter reset
    interval: 1m
    input_series:
      - series: loop_guard_loop_age_seconds{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer"}
        values: 0+60x10 0x9
      - series: loop_guard_wasted_calls_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer"}
        values: 0+10x10 0x9
    promql_expr_test:
      - eval_time: 10m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}
      - eval_time: 11m  # The run died with its process.
        expr: *states
        exp_samples: []
      - eval_time: 15m
        expr: *states
        exp_samples: []

  - name: no traffic
    interval: 1m
    input_series:
      - series: loop_guard_loop_age_seconds{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer"}
        values: 0x20
      - series: loop_guard_wasted_calls_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer"}
        values: 50x20
    promql_expr_test:
      - eval_time: 2m
        expr: *states
        exp_samples: []
      - eval_time: 20m
        expr: *states
        exp_samples: []

  - name: first loop of a new series
    interval: 1m
    input_series:
      - series: loop_guard_loop_age_seconds{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer"}
        values: _x10 400+60x9
      - series: loop_guard_wasted_calls_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer"}
        values: _x10 70+10x9
    promql_expr_test:
      - eval_time: 10m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning pending"}', value: 1}
      - eval_time: 12m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}

  - name: it names the tool and the trace of each run
    interval: 1m
    input_series:
      - series: loop_guard_loop_age_seconds{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer"}
        values: 0+60x10
      - series: loop_guard_stuck_age_seconds{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", gen_ai_tool_name="search", trace_id="0af7651916cd43dd8448eb211c80319c"}
        values: _x2 120+60x8
      # Logs may have no trace id.
      - series: loop_guard_stuck_age_seconds{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", gen_ai_tool_name="shell"}
        values: _x2 90+60x8
      # This one is still young.
      - series: loop_guard_stuck_age_seconds{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", gen_ai_tool_name="search", trace_id="bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"}
        values: _x6 70+60x4
      - series: loop_guard_wasted_calls_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer"}
        values: 0+10x10
    alert_rule_test:
      - eval_time: 8m
        alertname: LoopGuardRunStuck
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, job: j, loop_guard_service: shop, gen_ai_agent_name: buyer, gen_ai_tool_name: search, trace_id: 0af7651916cd43dd8448eb211c80319c}
            exp_annotations:
              summary: A run has been in one loop for minutes and is still calling tools.
              description: A run of agent "buyer" of "shop" has been looping on "search" for 8m 0s. Its trace is 0af7651916cd43dd8448eb211c80319c.
              runbook_url: https://example.com/otel-loop-guard/docs/alerts.md#loopguardrunstuck
              dashboard_url: http://localhost:3000/d/loop-guard-agent?var-job=j&var-service=shop&var-agent=buyer
          - exp_labels: {severity: warning, instance: a, job: j, loop_guard_service: shop, gen_ai_agent_name: buyer, gen_ai_tool_name: shell}
            exp_annotations:
              summary: A run has been in one loop for minutes and is still calling tools.
              description: A run of agent "buyer" of "shop" has been looping on "shell" for 7m 30s.
              runbook_url: https://example.com/otel-loop-guard/docs/alerts.md#loopguardrunstuck
              dashboard_url: http://localhost:3000/d/loop-guard-agent?var-job=j&var-service=shop&var-agent=buyer

  - name: quiet for a loop that has ended, though the Collector still shows it
    interval: 1m
    input_series:
      - series: loop_guard_loop_age_seconds{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer"}
        values: 0+60x6 20x4
      - series: loop_guard_stuck_age_seconds{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", gen_ai_tool_name="search", trace_id="0af7651916cd43dd8448eb211c80319c"}
        values: _x2 120+60x4 360x4
      - series: loop_guard_wasted_calls_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer"}
        values: 0+10x10
    promql_expr_test:
      - eval_time: 6m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning pending"}', value: 1}
      - eval_time: 10m
        expr: *states
        exp_samples: []

  - name: a loop of requests fires with no recent waste, until the guard takes it off the gauges
    interval: 1m
    input_series:
      - series: loop_guard_loop_age_seconds{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer"}
        values: 0+60x30 0x4
      - series: loop_guard_stuck_age_seconds{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer", gen_ai_tool_name="buyer", trace_id="0af7651916cd43dd8448eb211c80319c"}
        values: _x2 120+60x28 1800x4
      - series: loop_guard_wasted_calls_total{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="buyer"}
        values: 4x35
      # This agent's run crashed in a loop on a tool that has the other agent's name.
      - series: loop_guard_loop_age_seconds{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="lead"}
        values: 0+60x35
      - series: loop_guard_stuck_age_seconds{job="j", instance="a", loop_guard_service="shop", gen_ai_agent_name="lead", gen_ai_tool_name="buyer"}
        values: _x2 120+60x33
    promql_expr_test:
      - eval_time: 8m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}
      - eval_time: 30m
        expr: *states
        exp_samples:
          - {labels: '{alert="warning firing"}', value: 1}
      - eval_time: 32m
        expr: *states
        exp_samples: []
