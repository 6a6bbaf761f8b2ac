# The image that you built from the repository's Dockerfile, such as registry.example.com/otel-loop-guard:0.2.0.
image: ""
imagePullSecrets: []

# More than one needs a Collector on scale-out.yaml or sharded.yaml in front.
replicas: 1

# The guard's config file, in TOML. `serve` reads a change without a restart.
config: ""

# More flags for `serve`, and more environment variables in a container's format.
args: []
env: []

# A Secret with the key `token`, which senders must give as a bearer token.
tokenSecret: ""
# A Secret of type kubernetes.io/tls, for both OTLP ports.
tlsSecret: ""

# One process uses one core. docs/performance.md says how much traffic that is.
resources:
  requests:
    cpu: "1"
    memory: 1Gi
  limits:
    memory: 1Gi

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}

# These two need the Prometheus Operator. Give them the labels by which your Prometheus selects such objects.
serviceMonitor:
  enabled: true
  labels: {}
  interval: 30s
rules:
  enabled: true
  labels: {}
  # Where the people who get an alert can read docs/alerts.md and open Grafana. Empty keeps the generator's settings.
  runbookUrl: ""
  grafanaUrl: ""

# A ConfigMap with the label that Grafana's dashboard sidecar looks for.
dashboards:
  enabled: true
  labels:
    grafana_dashboard: "1"
