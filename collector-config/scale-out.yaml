# passive.yaml for any number of `serve` replicas. The load-balancing exporter sends all spans of a trace to the same
# one, whichever Collector they pass through. A plain load balancer would split runs, and loops would go unseen.
#
#   BACKEND_ENDPOINT=tempo:4317 LOOP_GUARD_HOSTNAME=loop-guard otelcol-contrib --config scale-out.yaml
#
# The tests do not run the load-balancing exporter itself: see docs/collector.md.

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_GRPC_LISTEN:-localhost:4317}
      http:
        endpoint: ${env:OTLP_HTTP_LISTEN:-localhost:4318}

processors:
  memory_limiter:
    check_interval: 1s
    limit_percentage: 80
    spike_limit_percentage: 20

  # Keep this in the guard's pipeline: it is what shields yours. It accepts spans at once and passes no error back.
  # Without it, a full queue fails the sender's whole request, and the retry reaches your backend a second time.
  batch/loop_guard:
    # Model spans can be large, and `serve` refuses a request over 64 MiB.
    send_batch_size: 256
    send_batch_max_size: 256

exporters:
  otlp_grpc/backend:
    endpoint: ${env:BACKEND_ENDPOINT}
    tls:
      insecure: true  # Remove this outside a private network.

  load_balancing/loop_guard:
    routing_key: traceID
    resolver:
      # A name with one address per replica, such as a headless Kubernetes service.
      dns:
        hostname: ${env:LOOP_GUARD_HOSTNAME}
        port: "4317"
    protocol:
      # Each replica gets an exporter with these settings, and so a queue of its own.
      otlp:
        tls:
          insecure: true  # Spans hold prompts. Outside a private network, give `serve` a certificate and a token.
        sending_queue:
          # In bytes, so that a dead `serve` cannot fill the memory that your pipeline needs. Overflow is dropped.
          sizer: bytes
          queue_size: 134217728
          block_on_overflow: false
          # One sender keeps a backlog in order.
          num_consumers: 1
        retry_on_failure:
          # Retry well within the time that `serve` waits for the rest of a run, and soon give up on what is stale.
          initial_interval: 1s
          max_interval: 5s
          max_elapsed_time: 1m

  # Scrape this with `honor_labels: true`, so that each guard keeps its own `job` and `instance`.
  prometheus:
    endpoint: ${env:METRICS_LISTEN:-localhost:8889}
    # The dashboards and alerts use these names.
    translation_strategy: UnderscoreEscapingWithSuffixes
    # Exemplars, which lead from a loop to its trace, exist only in this format.
    enable_open_metrics: true

service:
  pipelines:
    # Yours, unchanged. Sample and redact here as you like.
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_grpc/backend]
    # The copy. It must be whole: no sampling, and no redaction of tool arguments or results.
    traces/loop_guard:
      receivers: [otlp]
      processors: [batch/loop_guard]
      exporters: [load_balancing/loop_guard]
    # What `serve` finds, if its OTEL_EXPORTER_OTLP_ENDPOINT points back here. Not needed if you only scrape it.
    metrics:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [prometheus]
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_grpc/backend]
