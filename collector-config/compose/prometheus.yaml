global:
  scrape_interval: 15s
  evaluation_interval: 30s

rule_files: [alerts.yaml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

# LoopGuardDown watches the jobs whose names start with loop-guard.
scrape_configs:
  # Whatever pushes its metrics to the Collector: `serve`, or applications with the plugin.
  - job_name: loop-guard-collector
    honor_labels: true
    static_configs:
      - targets: [collector:8889]

  - job_name: loop-guard-serve
    static_configs:
      - targets: [serve:9464]
    # This `serve` pushes, so it is scraped only to learn that it is up. If yours does not push, delete this rule.
    metric_relabel_configs:
      - source_labels: [__name__]
        regex: loop_guard_.*
        action: drop
