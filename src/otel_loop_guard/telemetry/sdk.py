"""The SDK's log classes and the OTLP exporters. The modules for logs lost their leading underscore in 1.46."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from opentelemetry.sdk.metrics.view import View

try:
    from opentelemetry.sdk.logs import LoggerProvider, ReadWriteLogRecord
    from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
except ImportError:
    if not TYPE_CHECKING:
        from opentelemetry.sdk._logs import LoggerProvider, ReadWriteLogRecord
        from opentelemetry.sdk._logs.export import BatchLogRecordProcessor

__all__ = ["BatchLogRecordProcessor", "LoggerProvider", "ReadWriteLogRecord", "otlp_exporter", "uncapped_views"]

_EXPORTERS = {"traces": ("trace", "Span"), "metrics": ("metric", "Metric"), "logs": ("log", "Log")}


def uncapped_views() -> list[View]:
    """Lifts the SDK's own limit of 2,000 series, for a provider on which `max_series` is to be the only one."""
    limit: dict[str, Any] = {"aggregation_cardinality_limit": sys.maxsize}
    try:
        return [View(meter_name="otel_loop_guard", **limit)]
    except TypeError:  # Before 1.45.2 the SDK has no limit.
        return []


def otlp_exporter(signal: str, protocol: str, endpoint: str | None = None) -> Any:
    """`protocol` is `grpc` or `http`. Without an endpoint, the environment gives it."""
    package, (module, name) = f"opentelemetry.exporter.otlp.proto.{protocol}", _EXPORTERS[signal]
    try:
        exporters = importlib.import_module(f"{package}.{module}_exporter")
    except ModuleNotFoundError:
        exporters = importlib.import_module(f"{package}._{module}_exporter")
    return getattr(exporters, f"OTLP{name}Exporter")(endpoint)
