apiVersion: v2
name: loop-guard
description: "`otel-loop-guard serve`, with its alerts and dashboards."
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
