# Writes every span to files, to be judged later. The files hold prompts and tool results: guard them accordingly.
#
#   otelcol-contrib --config files.yaml
#   otel-loop-guard audit traces/*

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

  batch:
    send_batch_size: 256
    send_batch_max_size: 256

exporters:
  file:
    path: ${env:TRACE_FILE:-traces/traces.jsonl}
    create_directory: true
    directory_permissions: "0700"
    # `audit` also reads `format: proto` and `compression: zstd`, which take far less room.
    format: json
    # About 2 GB in all. A run can straddle two files, so audit them together.
    rotation:
      max_megabytes: 100
      max_backups: 20

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [file]
