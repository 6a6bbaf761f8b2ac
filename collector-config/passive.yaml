# For agents in any language, with no change to them: `otel-loop-guard serve` gets a copy of every span and event.
# Your backend gets the spans whole, prompts included, unless you add private.yaml.
# To add this to a Collector that you already run, copy the blocks named */loop_guard.
#
#   BACKEND_ENDPOINT=tempo:4317 LOOP_GUARD_ENDPOINT=loop-guard:4317 otelcol-contrib --config passive.yaml

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_GRPC_LISTEN:-localhost:4317}
        # An SDK batches by count, so large prompts soon exceed the defaults of 4 MiB here and 20 MiB for HTTP.
        max_recv_msg_size_mib: 64
      http:
        endpoint: ${env:OTLP_HTTP_LISTEN:-localhost:4318}
        max_request_body_size: 67108864

processors:
  memory_limiter:
    check_interval: 1s
    limit_percentage: 80
    spike_limit_percentage: 20

  # The guard needs neither its own events back, nor log records that are not events.
  filter/loop_guard:
    error_mode: ignore
    log_conditions:
      - scope.name == "otel_loop_guard"
      - log.event_name == "" and log.attributes["event.name"] == nil

  # Keep this in the guard's pipelines: it is what shields yours. It accepts spans at once and passes no error back.
  # Without it, a full queue fails the sender's whole request, and the retry reaches your backend a second time.
  # The Collector warns at start-up that the exporter batches too. That one only splits, and both are needed.
  batch/loop_guard:
    send_batch_size: 256
    send_batch_max_size: 256

exporters:
  otlp_grpc/backend:
    endpoint: ${env:BACKEND_ENDPOINT}
    tls:
      insecure: true  # Remove this outside a private network.
    sending_queue:
      # Most backends refuse a request over 4 MiB for good, so larger ones are split. A single span over `max_size` is
      # dropped: if your backend takes more, raise it.
      batch: {sizer: bytes, min_size: 1000000, max_size: 4000000}

  # A trace backend may take no logs, so they go nowhere unless you add logs.yaml.
  nop:

  otlp_grpc/loop_guard:
    endpoint: ${env:LOOP_GUARD_ENDPOINT}
    tls:
      insecure: true  # Spans hold prompts. Outside a private network, give `serve` a certificate and a token.
    sending_queue:
      # Counted in bytes, so that a dead `serve` cannot fill the memory that your pipeline needs. Overflow is dropped.
      sizer: bytes
      queue_size: 134217728
      block_on_overflow: false
      # One sender keeps a backlog in order.
      num_consumers: 1
      # `serve` refuses a request over 64 MiB, so large ones are split.
      batch: {sizer: bytes, min_size: 0, max_size: 33554432}
    timeout: 30s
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
      exporters: [otlp_grpc/loop_guard]
    # Coding agents, and some model clients, report their work as log records.
    logs/loop_guard:
      receivers: [otlp]
      processors: [filter/loop_guard, batch/loop_guard]
      exporters: [otlp_grpc/loop_guard]
    # What `serve` finds, if its OTEL_EXPORTER_OTLP_ENDPOINT points back here. Not needed if you only scrape it.
    metrics:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [prometheus]
    # Your logs, and the events of `serve`.
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [nop]
