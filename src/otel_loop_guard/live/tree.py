"""The tree of spans that are open in this process.

It changes on every span, so it takes no lock: each change is one dictionary operation, and whatever two threads might
both conclude is harmless when done twice.
"""

import time
import weakref
from collections import OrderedDict
from collections.abc import Callable

from opentelemetry.sdk.trace import ReadableSpan

from otel_loop_guard.dialects.reading import Kind
from otel_loop_guard.live.view import LiveView, attributes_of, scope_of
from otel_loop_guard.runs.facts import NOTHING, FactReader, Facts
from otel_loop_guard.runs.lineage import Node, SpanKey

_SPANS_PER_RUN = 5
_FEWEST_SPANS = 1000


class LiveNode(Node):
    """Most spans are never looked at, so only what the tree needs is filled in when one starts."""

    __slots__ = ("_looked_at", "children", "span", "touched", "tree")

    parent: "LiveNode | None"  # type: ignore[assignment]

    def __init__(self, span: ReadableSpan, key: SpanKey, tree: "SpanTree") -> None:
        self.key = key
        self.span = weakref.ref(span)  # A span holds content, and may never end.
        self.tree = tree
        self.touched = tree.clock
        self.children: dict[SpanKey, LiveNode] | None = None
        """Those that are open, or have open children themselves."""
        self.name = span.name
        self.facts = self.inner = NOTHING
        self.owns = False
        self.end = self._looked_at = -1
        if (parent := span.parent) is None:
            self.parent, self.parent_id, self.remote = None, 0, False
        else:
            self.parent_id = parent_id = parent.span_id
            self.parent = above = tree.nodes.get((key[0], parent_id))
            self.remote = above is None and parent.is_remote

    def look(self) -> Facts:
        """Many instrumentations fill a span in after it starts, so an open one is read again when it has grown."""
        facts = self.facts
        settled = self.end >= 0 or facts.kind is Kind.MODEL or facts.agent is not None
        if settled or (span := self.span()) is None:
            return facts
        attributes = attributes_of(span)
        if len(attributes) != self._looked_at:
            self._looked_at = len(attributes)
            self.start = span.start_time or 0
            if self.tree.reader.may_matter(scope := scope_of(span), attributes):
                facts = self.tree.reader.read(LiveView(span, scope, attributes), ended=False)
                if facts.kind is Kind.TOOL and facts.tool is None and attributes:
                    facts.tool = self.name
                self.facts = facts
        return facts

    def open_model_start(self) -> int | None:
        """When a model call began that is still streaming beside this span."""
        if self.parent is None or not (siblings := self.parent.children) or len(siblings) < 2:
            return None
        for sibling in list(siblings.values())[:2]:
            if sibling is not self and sibling.look().kind is Kind.MODEL:
                return sibling.start
        return None


class SpanTree:
    def __init__(self, reader: FactReader, max_runs: int, idle_timeout: float, on_evict: Callable[[], None]) -> None:
        self.reader = reader
        self.nodes: OrderedDict[SpanKey, LiveNode] = OrderedDict()
        self.clock = time.monotonic()
        """The time of the last sweep, which is exact enough for expiry."""
        self._capacity = max(max_runs * _SPANS_PER_RUN, _FEWEST_SPANS)
        self._idle_timeout = idle_timeout
        self._on_evict = on_evict
        self._next_expiry = self.clock + idle_timeout

    def open(self, span: ReadableSpan) -> None:
        context = span.context
        key = context.trace_id, context.span_id
        nodes = self.nodes
        node = nodes[key] = LiveNode(span, key, self)
        if (parent := node.parent) is not None:
            parent.touched = self.clock
            if parent.children is None:
                parent.children = {}
            parent.children[key] = node
        if len(nodes) > self._capacity:
            self._drop(nodes.popitem(last=False)[1])
            self._on_evict()

    def find(self, span: ReadableSpan) -> LiveNode:
        """The span's node. One whose start was missed, or that was dropped since, gets a new one."""
        context = span.context
        key = context.trace_id, context.span_id
        return self.nodes.get(key) or LiveNode(span, key, self)

    def close(self, node: LiveNode, on_finish: Callable[[SpanKey], None]) -> None:
        """Tells `on_finish` of each span that has now ended along with all its descendants."""
        while node.end >= 0 and not node.children:
            self.nodes.pop(node.key, None)
            on_finish(node.key)
            if (parent := node.parent) is None or parent.children is None:
                break
            parent.children.pop(node.key, None)
            node = parent

    def sweep(self) -> None:
        """Forgets spans that have long had no open child. If one goes on after all, it stands for its run."""
        now = self.clock = time.monotonic()
        if now >= self._next_expiry:
            self._next_expiry = now + self._idle_timeout / 2
            for node in list(dict.values(self.nodes)):
                if not node.children and now - node.touched > self._idle_timeout:
                    self.nodes.pop(node.key, None)
                    self._drop(node)

    def _drop(self, node: LiveNode) -> None:
        if node.parent is not None and node.parent.children is not None:
            node.parent.children.pop(node.key, None)
        node.parent, node.owns = None, True
