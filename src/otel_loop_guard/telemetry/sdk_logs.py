"""The SDK's log classes, which lost their leading underscore in 1.46."""

from typing import TYPE_CHECKING

try:
    from opentelemetry.sdk.logs import LoggerProvider
    from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
except ImportError:
    if not TYPE_CHECKING:
        from opentelemetry.sdk._logs import LoggerProvider
        from opentelemetry.sdk._logs.export import BatchLogRecordProcessor

__all__ = ["BatchLogRecordProcessor", "LoggerProvider"]
