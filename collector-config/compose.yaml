# The whole passive setup on one machine, fed by the demo's scripted agents:
#
#   docker compose -f collector-config/compose.yaml up --build
#
# Grafana is on http://localhost:3000. Nothing here asks for a password, so every port is published on loopback only.

x-loop-guard: &loop-guard
  build: ..
  restart: unless-stopped

services:
  demo:
    <<: *loop-guard
    command: [demo, --endpoint, "http://collector:4318", --rounds, "0", --every, "10"]
    depends_on: [collector]

  collector:
    image: otel/opentelemetry-collector-contrib:0.165.0
    command: [--config, /etc/otelcol-contrib/passive.yaml]
    environment:
      OTLP_GRPC_LISTEN: 0.0.0.0:4317
      OTLP_HTTP_LISTEN: 0.0.0.0:4318
      METRICS_LISTEN: 0.0.0.0:8889
      BACKEND_ENDPOINT: tempo:4317
      LOOP_GUARD_ENDPOINT: serve:4317
    volumes:
      - ./passive.yaml:/etc/otelcol-contrib/passive.yaml:ro
    ports:  # Point your own agents here.
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
    depends_on: [serve, tempo]

  serve:
    <<: *loop-guard
    environment:
      # Pushed rather than scraped, because only OTLP carries the exemplars that lead from a loop to its trace.
      OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: http://collector:4318/v1/metrics
      OTEL_EXPORTER_OTLP_PROTOCOL: http/protobuf
      # Longer than the scrape interval: the Collector shows an exemplar only until the next export.
      OTEL_METRIC_EXPORT_INTERVAL: "30000"
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:4318/healthz')"]
      interval: 10s

  tempo:
    image: grafana/tempo:2.8.2
    command: [-config.file=/etc/tempo.yaml]
    volumes:
      - ./compose/tempo.yaml:/etc/tempo.yaml:ro

  prometheus:
    image: prom/prometheus:v3.16.0
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --enable-feature=exemplar-storage
    volumes:
      - ./compose/prometheus.yaml:/etc/prometheus/prometheus.yaml:ro
      - ../dashboards/prometheus/alerts.yaml:/etc/prometheus/alerts.yaml:ro
    ports:
      - 127.0.0.1:9090:9090

  alertmanager:
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yaml
      - --storage.path=/alertmanager
    volumes:
      - ./compose/alertmanager.yaml:/etc/alertmanager/alertmanager.yaml:ro
    ports:
      - 127.0.0.1:9093:9093

  grafana:
    image: grafana/grafana:12.3.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor  # A viewer cannot open Explore, where traces are shown.
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/loop-guard/fleet.json
      # Without this, Grafana does not escape a double quote in the name of a service or an agent.
      GF_FEATURE_TOGGLES_ENABLE: prometheusSpecialCharsInLabelValues
    volumes:
      - ../dashboards/grafana:/etc/grafana/loop-guard:ro
      - ../dashboards/provisioning/dashboards.yaml:/etc/grafana/provisioning/dashboards/loop-guard.yaml:ro
      - ../dashboards/provisioning/datasources.yaml:/etc/grafana/provisioning/datasources/loop-guard.yaml:ro
    ports:
      - 127.0.0.1:3000:3000
    depends_on: [prometheus, tempo]
