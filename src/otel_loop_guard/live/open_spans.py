"""The spans that are open in this process, as a tree.

The tree changes on every span, so it takes no lock, and no operation depends on how many spans are open. If two
threads race, a span may lose the link to its parent. Its calls are then grouped by the parent's id, as in `serve`.
"""

import weakref
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from otel_loop_guard.dialects.facts import AgentSpan, Call, Fact, ModelReply
from otel_loop_guard.live.view import attribute_count, identity_of, record_of
from otel_loop_guard.runs.reader import RecordReader
from otel_loop_guard.runs.tree.node import MOST_ANCESTORS, NOTHING, Key, Node

_SPANS_PER_RUN = 5
_FEWEST_SPANS = 1000
_MOST_SIBLINGS = 4
_MOST_LOOKS = 64


class LiveNode(Node):
    parent: "LiveNode | None" = None
    span: Any = None
    """A weak reference to the SDK's span. A strong one would keep the content of a span that never ends."""
    reader: Any = None
    depth: int = 0
    children: "dict[int, LiveNode]" = msgspec.field(default_factory=dict)
    """These are the children that are open, or have open spans within them, in the order in which they started."""
    ended: bool = False
    looked_at: int = -1
    is_blank: bool = False
    """An agent instrumentation wrote the span, and has not yet said what it is."""
    while_open: Fact = NOTHING
    """What `look` last found. It does not use `fact`, since another thread may be ending the span and setting that."""

    def look(self) -> Fact:
        """Many instrumentations fill a span in after it starts, so an open one is read again when it has grown."""
        if self.ended:
            return self.fact
        if type(known := self.while_open) is AgentSpan and known.agent:
            return known
        if (span := self.span()) is not None and (count := attribute_count(span)) != self.looked_at:
            record = record_of(span)
            if (found := self.reader.read(record)) is not None:
                fact, dialect = found
                if type(fact) is Call and count and not fact.tool:
                    fact = replace(fact, tool=self.name)
                self.while_open, self.recorder = fact.without_content(), hash((record.scope, dialect.name))
            self.looked_at, self.is_blank = count, not count and record.scope in self.reader.scopes
        return self.while_open

    def open_model_start(self) -> int | None:
        """Says when a model call began that is still streaming beside this span."""
        if self.parent is not None and len(siblings := self.parent.children) > 1:
            for sibling in _first(siblings, _MOST_SIBLINGS):
                if not sibling.ended and type(sibling.look()) is ModelReply and sibling.start <= self.start:
                    return sibling.start
        return None

    def is_within_model(self) -> bool:
        """Says whether an open span, above or beside this one, records the same model call."""
        return self.parent is not None and (type(self.parent.look()) is ModelReply or bool(self.open_model_start()))

    def has_work_under_way(self) -> bool:
        """Says whether a call or a sub-agent is open within this span. A span with no attributes yet counts as one."""
        waiting = _first(self.children, _MOST_LOOKS)
        for _ in range(_MOST_LOOKS):
            if not waiting:
                break
            node = waiting.pop()
            if not node.ended and node.span() is not None and (type(node.look()) is not Fact or node.is_blank):
                return True
            waiting += _first(node.children, _MOST_LOOKS)
        return False


class OpenSpans:
    def __init__(self, reader: RecordReader, max_runs: int, on_evict: Callable[[], None]) -> None:
        self.nodes: OrderedDict[Key, LiveNode] = OrderedDict()
        self._reader = reader
        self._capacity = max(max_runs * _SPANS_PER_RUN, _FEWEST_SPANS)
        self._on_evict = on_evict

    def start(self, span: Any) -> LiveNode:
        key, parent_id, remote, name, sampled, start = identity_of(span)
        nodes = self.nodes
        node = LiveNode(
            key,
            parent_id,
            remote,
            name,
            start=start,
            trace_id=key[0],
            span_id=key[1],
            sampled=sampled,
            span=weakref.ref(span),
            reader=self._reader,
        )
        if (parent := nodes.get((key[0], parent_id))) is not None and parent.depth < MOST_ANCESTORS:
            node.parent, node.depth = parent, parent.depth + 1
            parent.children[key[1]] = node
        nodes[key] = node
        if len(nodes) > self._capacity:
            self._drop(nodes.popitem(last=False)[1])
            self._on_evict()
        return node

    def end(self, node: LiveNode) -> list[LiveNode]:
        """Gives the span if nothing within it is open, and then each ended ancestor that waited only for it."""
        node.ended, finished = True, []
        while node.ended and not node.children:
            finished.append(node)
            if (parent := node.parent) is None:
                break
            parent.children.pop(node.key[1], None)
            node = parent
        return finished

    def sweep(self) -> None:
        """Forgets some of the oldest spans, if the application has let go of them without ending them."""
        for node in _first(self.nodes, _FEWEST_SPANS):
            if node.span() is None:
                self.nodes.pop(node.key, None)
                self._drop(node)

    @staticmethod
    def _drop(node: LiveNode) -> None:
        if node.parent is not None:
            node.parent.children.pop(node.key[1], None)


def _first(nodes: dict[Any, LiveNode], count: int) -> list[LiveNode]:
    with suppress(RuntimeError):  # Another thread has just changed them.
        return list(islice(nodes.values(), count))
    return []
