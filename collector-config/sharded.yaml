# passive.yaml for two fixed `serve` replicas, on a Collector without the load-balancing exporter. The last hex digit
# of `loop_guard.route` picks the replica. While one is down, its half of the runs is not judged.
#
#   BACKEND_ENDPOINT=tempo:4317 LOOP_GUARD_ENDPOINT_0=loop-guard-0:4317 LOOP_GUARD_ENDPOINT_1=loop-guard-1:4317 \
#     otelcol-contrib --config sharded.yaml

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

  # Spans and log records that must meet on one replica get the same `loop_guard.route`. The last rule that fits wins.
  transform/loop_guard:
    error_mode: ignore
    trace_statements:
      - set(span.attributes["loop_guard.route"], span.trace_id.string)
      # These put a conversation's id on every span that they write, so its requests can meet without splitting a run.
      # Add the scope of any other instrumentation that does.
      - set(span.attributes["loop_guard.route"],
          SHA256(Coalesce([span.attributes["gen_ai.conversation.id"], span.attributes["session.id"], ""])))
        where IsMatch(scope.name,
            "^(pydantic-ai|openinference.instrumentation.langchain|openlit.instrumentation.lang|otel_loop_guard.demo)")
          and (span.attributes["gen_ai.conversation.id"] != nil or span.attributes["session.id"] != nil)
      # A coding agent's conversation spans several traces, and its log records may have no trace id.
      - set(span.attributes["loop_guard.route"],
          SHA256(Coalesce([span.attributes["session.id"], span.attributes["gen_ai.conversation.id"], ""])))
        where IsMatch(scope.name, "^(com.anthropic.claude_code|gemini-cli|qwen-code|github.copilot)")
      # These two give a sub-agent an id of its own, and some records none, so a whole process or service stays together.
      - set(span.attributes["loop_guard.route"],
          SHA256(Coalesce([resource.attributes["service.instance.id"], resource.attributes["service.name"], ""])))
        where IsMatch(scope.name, "^(codex|opencode)")
    log_statements:
      - set(log.attributes["loop_guard.route"], log.trace_id.string)
      - set(log.attributes["loop_guard.route"],
          SHA256(Coalesce([log.attributes["session.id"], log.attributes["gen_ai.conversation.id"], ""])))
        where IsMatch(scope.name, "^(com.anthropic.claude_code|gemini-cli|qwen-code|github.copilot)")
          or log.trace_id == TraceID(0x00000000000000000000000000000000)
      # Claude Code can be told to leave out `session.id`, and its log records then have only their prompt in common.
      - set(log.attributes["loop_guard.route"], SHA256(log.attributes["prompt.id"]))
        where log.attributes["session.id"] == nil and log.attributes["prompt.id"] != nil
          and log.trace_id == TraceID(0x00000000000000000000000000000000)
      - set(log.attributes["loop_guard.route"],
          SHA256(Coalesce([resource.attributes["service.instance.id"], resource.attributes["service.name"], ""])))
        where IsMatch(scope.name, "^(codex|opencode)")

  # A filter drops what matches, so each names the other shard's digits.
  filter/loop_guard_0:
    error_mode: ignore
    trace_conditions:
      - IsMatch(span.attributes["loop_guard.route"], "[89a-f]$$")
    log_conditions:
      - IsMatch(log.attributes["loop_guard.route"], "[89a-f]$$")
  filter/loop_guard_1:
    error_mode: ignore
    trace_conditions:
      - IsMatch(span.attributes["loop_guard.route"], "[0-7]$$")
    log_conditions:
      - IsMatch(log.attributes["loop_guard.route"], "[0-7]$$")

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

  otlp_grpc/loop_guard_0: &replica
    endpoint: ${env:LOOP_GUARD_ENDPOINT_0}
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

  otlp_grpc/loop_guard_1:
    <<: *replica
    endpoint: ${env:LOOP_GUARD_ENDPOINT_1}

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
    traces/loop_guard_0:
      receivers: [otlp]
      processors: [transform/loop_guard, filter/loop_guard_0, batch/loop_guard]
      exporters: [otlp_grpc/loop_guard_0]
    traces/loop_guard_1:
      receivers: [otlp]
      processors: [transform/loop_guard, filter/loop_guard_1, batch/loop_guard]
      exporters: [otlp_grpc/loop_guard_1]
    # Coding agents, and some model clients, report their work as log records.
    logs/loop_guard_0:
      receivers: [otlp]
      processors: [filter/loop_guard, transform/loop_guard, filter/loop_guard_0, batch/loop_guard]
      exporters: [otlp_grpc/loop_guard_0]
    logs/loop_guard_1:
      receivers: [otlp]
      processors: [filter/loop_guard, transform/loop_guard, filter/loop_guard_1, batch/loop_guard]
      exporters: [otlp_grpc/loop_guard_1]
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
