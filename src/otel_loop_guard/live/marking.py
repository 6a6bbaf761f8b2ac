"""Writes a loop onto its trace, so that a trace search or a tail sampler can find it."""

from typing import Any

from opentelemetry.sdk.trace import Span
from opentelemetry.sdk.version import __version__ as sdk_version
from opentelemetry.trace import StatusCode

from otel_loop_guard.guard.decision import Decision
from otel_loop_guard.live.open_spans import LiveNode
from otel_loop_guard.telemetry.catalog import CODE, DECISION_EVENT, REASON
from otel_loop_guard.telemetry.events import decision_attributes

ENDING_SPANS_ARE_WRITABLE = tuple(map(int, sdk_version.split(".")[:2])) >= (1, 46)
LANGFUSE_MESSAGE = "langfuse.observation.status_message"
_LANGFUSE_LEVEL = "langfuse.observation.level"


def mark(span: Span, decision: Decision) -> bool:
    """Returns whether the span is marked. A span that has reached the SDK's limit on attributes may not be."""
    if (span.attributes or {}).get(CODE) != decision.code:
        span.set_attribute(CODE, decision.code.value)
        span.add_event(DECISION_EVENT.name, decision_attributes(decision))
        if "langfuse.observation.type" in (span.attributes or {}):
            _mark_for_langfuse(span, decision.reason or decision.code.value)
    return CODE in (span.attributes or {})


def _mark_for_langfuse(span: Span, reason: str) -> None:
    """Langfuse shows a level and a status message, but no span events. An error or a user's message is left alone."""
    attributes = span.attributes or {}
    if span.status.status_code is StatusCode.ERROR or attributes.get(_LANGFUSE_LEVEL) == "ERROR":
        return
    span.set_attribute(_LANGFUSE_LEVEL, "WARNING")
    if attributes.get(LANGFUSE_MESSAGE) in (None, attributes.get(REASON)):
        # `strip_content` keeps the status message only if it equals the guard's own attribute.
        span.set_attributes({LANGFUSE_MESSAGE: reason, REASON: reason})


def mark_trace(node: LiveNode, ending: Any, decision: Decision) -> None:
    """Marks the offending span if it can be; else the nearest ancestor that is open; else the span that is ending."""
    trace_id, span_id = node.key
    if decision.trace_id != f"{trace_id:032x}":
        return
    writable = isinstance(ending, Span)  # It is a `Span` only in `_on_ending`.
    if writable and decision.span_id == f"{span_id:016x}" and mark(ending, decision):
        return
    above = node.parent
    while above is not None:
        if (span := above.span()) is not None and span.is_recording() and mark(span, decision):
            return
        above = above.parent
    if writable:
        mark(ending, decision)
