# The least that Tempo needs to store traces on its own disk, so that the dashboards' links lead somewhere.
server:
  http_listen_port: 3200

distributor:
  # By default Tempo cuts each attribute at 2,048 bytes, which loses long arguments and results.
  max_attribute_bytes: 131072
  receivers:
    otlp:
      protocols:
        grpc:
          endpoint: 0.0.0.0:4317

storage:
  trace:
    backend: local
    wal:
      path: /var/tempo/wal
    local:
      path: /var/tempo/blocks

usage_report:
  reporting_enabled: false
