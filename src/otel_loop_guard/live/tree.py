"""The spans that are open in this process, by trace.

It changes on every span, so it takes no lock and does little: a span costs one weak reference, and gets a node only if
a call has to look at it. The worst that a race can do is to make an ancestor go missing, which then stands for its run.
"""

import time
import weakref
from collections.abc import Callable
from typing import Any

from otel_loop_guard.dialects.reading import Kind
from otel_loop_guard.live.view import attributes_of, view
from otel_loop_guard.runs.facts import NOTHING, FactReader, Facts
from otel_loop_guard.runs.lineage import MOST_ANCESTORS, Node

_SPANS_PER_RUN = 5
_FEWEST_SPANS = 1000
_MOST_SIBLINGS = 32


class LiveNode(Node):
    parent: "LiveNode | None" = None
    span: Any = None
    """A weak reference: a span holds content, and may never end."""
    reader: Any = None
    looked_at: int = -1
    while_open: Facts | None = None
    """Not `facts`, which the thread that ends the span may be setting."""

    def look(self) -> Facts:
        """Many instrumentations fill a span in after it starts, so an open one is read again when it has grown."""
        if self.end:
            return self.facts
        facts = self.while_open or NOTHING
        if facts.kind is Kind.MODEL or facts.agent is not None or (span := self.span()) is None:
            return facts
        attributes = attributes_of(span)
        if len(attributes) != self.looked_at:
            facts = self.reader.read(view(span, attributes), ended=False)
            if facts.kind is Kind.TOOL and facts.tool is None and attributes:
                facts.tool = self.name
            self.while_open, self.looked_at = facts, len(attributes)
        return facts


OpenSpans = dict[int, "weakref.ref[Any] | LiveNode"]
"""By span id, in the order in which they started."""


class SpanTree:
    def __init__(self, reader: FactReader, max_runs: int, idle_timeout: float, on_evict: Callable[[], None]) -> None:
        self.traces: dict[int, OpenSpans] = {}
        self._reader = reader
        self._capacity = self._room = max(max_runs * _SPANS_PER_RUN, _FEWEST_SPANS)
        self._on_evict = on_evict
        self._idle_timeout = idle_timeout
        self._next_expiry = 0.0
        self._last_seen: dict[int, int | None] = {}

    def open(self, span: Any) -> None:
        context = span._context
        if (spans := self.traces.get(context[0])) is None:
            spans = self.traces[context[0]] = {}
        spans[context[1]] = weakref.ref(span)
        self._room -= 1
        if self._room < 0:
            self._make_room()

    def node(self, span: Any, entry: object, spans: OpenSpans) -> LiveNode:
        """The node of a span that is ending, linked to those of its ancestors that are open."""
        node = below = entry if type(entry) is LiveNode else self._new_node(span)
        for _ in range(MOST_ANCESTORS):
            if below.parent is not None or (above := self._open_node(spans, below.parent_id)) is None:
                break
            below.parent = below = above
        return node

    def open_model_start(self, node: Node, spans: OpenSpans) -> int | None:
        """When a model call began that is still streaming beside this span."""
        for span_id in list(spans)[: -_MOST_SIBLINGS - 1 : -1]:
            if span_id == node.parent_id:
                break
            sibling = self._open_node(spans, span_id)
            if sibling is None or sibling.parent_id != node.parent_id:
                continue
            if sibling.start <= node.start and sibling.look().kind is Kind.MODEL:
                return sibling.start
        return None

    def has_child(self, spans: OpenSpans, span_id: int) -> bool:
        return any((node := self._open_node(spans, key)) and node.parent_id == span_id for key in list(spans))

    def sweep(self) -> None:
        """Forgets traces whose newest open span has stayed the same for the idle timeout, and been let go of."""
        if (now := time.monotonic()) < self._next_expiry:
            return
        self._next_expiry = now + self._idle_timeout
        seen, self._last_seen = self._last_seen, {}
        for trace_id, spans in self.traces.copy().items():
            entries = spans.copy()
            newest = next(reversed(entries), None)
            if seen.get(trace_id, -1) == newest and not any(map(span_of, entries.values())):
                self.traces.pop(trace_id, None)
            else:
                self._last_seen[trace_id] = newest

    def _new_node(self, span: Any) -> LiveNode:
        parent = span._parent
        parent_id, remote = (0, False) if parent is None else (parent[1], parent[2])
        node = LiveNode(span._context[:2], parent_id, remote, f"{span._name}", "", span._start_time or 0, 0, NOTHING)
        node.span, node.reader = weakref.ref(span), self._reader
        return node

    def _open_node(self, spans: OpenSpans, span_id: int) -> LiveNode | None:
        entry = spans.get(span_id)
        if entry is None or isinstance(entry, LiveNode):
            return entry
        if (span := entry()) is None:
            return None
        node = self._new_node(span)
        if span._end_time is None:
            spans[span_id] = node
        return node

    def _make_room(self) -> None:
        """Counts the open spans, and drops the oldest if they fill more than three quarters of the cap."""
        self._room = self._capacity // 4
        traces = self.traces.copy()
        excess = sum(map(len, traces.values())) + self._room - self._capacity
        for trace_id, spans in traces.items():
            if excess <= 0:
                break
            for span_id in list(spans)[:excess]:
                spans.pop(span_id, None)
                excess -= 1
                self._on_evict()
            if not spans:
                self.traces.pop(trace_id, None)


def span_of(entry: "weakref.ref[Any] | LiveNode | None") -> Any:
    return entry and (entry.span() if isinstance(entry, LiveNode) else entry())
