"""The SDK's log classes and the OTLP exporters. The modules for logs lost their leading underscore in 1.46."""

import importlib
from typing import TYPE_CHECKING, Any

try:
    from opentelemetry.sdk.logs import LoggerProvider
    from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
except ImportError:
    if not TYPE_CHECKING:
        from opentelemetry.sdk._logs import LoggerProvider
        from opentelemetry.sdk._logs.export import BatchLogRecordProcessor

__all__ = ["BatchLogRecordProcessor", "LoggerProvider", "otlp_exporter"]

_EXPORTERS = {"traces": ("trace", "Span"), "metrics": ("metric", "Metric"), "logs": ("log", "Log")}


def otlp_exporter(signal: str, protocol: str, endpoint: str | None = None) -> Any:
    """`protocol` is `grpc` or `http`. Without an endpoint, the environment gives it."""
    package, (module, name) = f"opentelemetry.exporter.otlp.proto.{protocol}", _EXPORTERS[signal]
    try:
        exporters = importlib.import_module(f"{package}.{module}_exporter")
    except ModuleNotFoundError:
        exporters = importlib.import_module(f"{package}._{module}_exporter")
    return getattr(exporters, f"OTLP{name}Exporter")(endpoint)
