"""A span that was recorded elsewhere, in one form for every format."""

from collections.abc import Sequence

import msgspec

from otel_loop_guard.dialects.reading import Attributes
from otel_loop_guard.runs.facts import UNKNOWN_SERVICE, FactReader, clean_name
from otel_loop_guard.runs.lineage import Node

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


def to_node(span: RecordedSpan, reader: FactReader) -> Node:
    """All that is kept of the span. Up to 6 KB of a long result stays with its call until that is judged."""
    key, name = (span.trace_id, span.span_id), clean_name(span.name) or ""
    return Node(key, span.parent_id, span.remote, name, span.service, span.start, span.end, reader.read(span))
