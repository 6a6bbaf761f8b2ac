"""What the Python SDK's `ConsoleSpanExporter` prints, which is `ReadableSpan.to_json`."""

import re
from typing import Any

from otel_loop_guard.audit.formats.fields import hex_id, iso_time
from otel_loop_guard.dialects.reading import Attributes
from otel_loop_guard.otlp.span import RecordedSpan, service_name

_LANGCHAIN_METADATA = re.compile(r'"(?:langgraph|lc|ls)_\w+":')


def is_span(item: dict[str, Any]) -> bool:
    return type(context := item.get("context")) is dict and "span_id" in context and "start_time" in item


def span(item: dict[str, Any]) -> RecordedSpan:
    context, status, resource = item["context"], item.get("status") or {}, item.get("resource") or {}
    attributes = {**(item.get("attributes") or {})}
    return RecordedSpan(
        hex_id(context.get("trace_id"), 16, "trace_id"),
        hex_id(context.get("span_id"), 8, "span_id"),
        hex_id(item.get("parent_id"), 8, "parent_id"),
        str(item.get("name") or ""),
        iso_time(item["start_time"], "start_time"),
        iso_time(item.get("end_time") or item["start_time"], "end_time"),
        attributes,
        service_name(resource.get("attributes", resource)),
        _scope(attributes),
        str(status.get("description") or "") if status.get("status_code") == "ERROR" else None,
        [(str(event.get("name")), {**(event.get("attributes") or {})}) for event in item.get("events") or ()],
    )


def _scope(attributes: Attributes) -> str:
    """The exporter leaves the scope out. LangChain's is needed to tell its agents apart, and shows in its metadata."""
    if "openinference.span.kind" in attributes and _LANGCHAIN_METADATA.search(str(attributes.get("metadata"))):
        return "openinference.instrumentation.langchain"
    return ""
