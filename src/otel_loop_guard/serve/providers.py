"""Sends the metrics of `serve` to a Prometheus page, and its metrics and events over OTLP if an endpoint is set."""

import os
import uuid
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource

from otel_loop_guard.serve.listeners import Address
from otel_loop_guard.telemetry.log import logger
from otel_loop_guard.telemetry.sdk import BatchLogRecordProcessor, LoggerProvider, otlp_exporter, uncapped_views


def providers(own: Sequence[Address]) -> tuple[MeterProvider, LoggerProvider]:
    """`own` are the addresses on which this process takes OTLP."""
    from_environment = Resource.create()
    defaults = {"service.instance.id": str(uuid.uuid4())}
    if str(from_environment.attributes["service.name"]).startswith("unknown_service"):
        from_environment = from_environment.merge(Resource({"service.name": "otel-loop-guard"}))
    resource = Resource(defaults).merge(from_environment)

    readers: list[MetricReader] = [PrometheusMetricReader()]
    if (exporter := _otlp_exporter("METRICS", own)) is not None:
        readers.append(PeriodicExportingMetricReader(exporter))
    logger_provider = LoggerProvider(resource, shutdown_on_exit=False)
    if (exporter := _otlp_exporter("LOGS", own)) is not None:
        logger_provider.add_log_record_processor(BatchLogRecordProcessor(exporter))
    return MeterProvider(readers, resource, shutdown_on_exit=False, views=uncapped_views()), logger_provider


def _otlp_exporter(signal: str, own: Sequence[Address]) -> Any:
    def setting(name: str) -> str:
        return os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")

    endpoint = setting("ENDPOINT")
    if not endpoint or os.environ.get(f"OTEL_{signal}_EXPORTER") == "none":
        return None
    url = urlsplit(endpoint if "://" in endpoint else f"//{endpoint}")
    target = Address(url.hostname or "", url.port or (80 if url.scheme == "http" else 443))
    if any(address.is_reached_by(target) for address in own):
        logger.info("Not exporting %s over OTLP, since the endpoint %s is this process", signal.lower(), target)
        return None
    is_grpc = not url.scheme or url.port == 4317
    protocol = setting("PROTOCOL") or ("grpc" if is_grpc else "http/protobuf")
    if protocol not in ("grpc", "http/protobuf"):
        raise ValueError(f"OTEL_EXPORTER_OTLP_PROTOCOL must be grpc or http/protobuf, not {protocol!r}")
    return otlp_exporter(signal.lower(), protocol.partition("/")[0])
