"""A span that was recorded elsewhere, in one form for every format."""

from collections.abc import Sequence

import msgspec

from otel_loop_guard.dialects.reading import Attributes
from otel_loop_guard.guard.call import drop_content
from otel_loop_guard.runs.facts import NOTHING, FactReader, clean_name
from otel_loop_guard.runs.lineage import Node

UNKNOWN_SERVICE = "unknown_service"
PARENT_IS_REMOTE = 0x200
"""A bit of an OTLP span's flags."""


class RecordedSpan(msgspec.Struct, gc=False):
    """Times are in nanoseconds. A root's `parent_id` is 0."""

    trace_id: int
    span_id: int
    parent_id: int
    name: str
    start: int
    end: int
    attributes: Attributes
    service: str = UNKNOWN_SERVICE
    scope: str = ""
    error: str | None = None
    """The status message if the status is an error, else `None`."""
    events: Sequence[tuple[str, Attributes]] = ()
    remote: bool = False


class Batch(msgspec.Struct):
    spans: list[RecordedSpan] = []
    rejected: list[str] = []
    """For each span that could not be read, why not."""


def service_name(resource: Attributes) -> str:
    return clean_name(resource.get("service.name")) or UNKNOWN_SERVICE


def to_node(span: RecordedSpan, reader: FactReader) -> Node:
    """All that is kept of the span."""
    facts = reader.read(span) if reader.may_matter(span.scope, span.attributes) else NOTHING
    if facts.call is not None:
        drop_content(facts.call)
    key = span.trace_id, span.span_id
    return Node(
        key, span.parent_id, span.remote, clean_name(span.name) or "", span.service, span.start, span.end, facts
    )
