"""Builds the Grafana dashboards and the Prometheus rules. Run it with `python -m dashboards.generator`."""
