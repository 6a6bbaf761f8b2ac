"""Finds the run of the current span, by the rules that the processor follows.

A span does not know its ancestors. A running `LoopGuardSpanProcessor` has them in its tree, and where there is none a
small processor keeps such a tree. The SDK cannot remove a processor, so all enforcers share that one.
"""

import functools
import weakref
from contextlib import suppress
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from otel_loop_guard.config import DEFAULTS, Settings
from otel_loop_guard.dialects.facts import Call, ModelReply
from otel_loop_guard.enforce.enforcement import Enforcement, current_span, processors
from otel_loop_guard.enforce.run import EnforcedRun
from otel_loop_guard.live.open_spans import LiveNode, OpenSpans
from otel_loop_guard.live.view import key_of, processors_of, record_of
from otel_loop_guard.runs.calls.sightings import same_call, sighting_of
from otel_loop_guard.runs.reader import RecordReader, take_input
from otel_loop_guard.runs.requests.ends import begins_request
from otel_loop_guard.runs.threads.exchange import Exchange
from otel_loop_guard.runs.tree.node import Key, Node
from otel_loop_guard.runs.tree.place import TOOL, Place, place_of

_USE_A_BLOCK = "Put each run of the agent in `with enforcer.run():`."


class SpanScopes:
    """Gives the runs of one enforcer for calls that are in no `with enforcer.run()` block."""

    def __init__(self, enforcement: Enforcement) -> None:
        self._enforcement = enforcement

    def current_run(self, tool: str) -> EnforcedRun | None:
        enforcement, span = self._enforcement, current_span()
        if not span.get_span_context().is_valid:
            enforcement.cannot_guard(tool, "with no run in scope and no current span", _USE_A_BLOCK)
            return None
        if not isinstance(span, Span) or not span.is_recording():
            when = "under a span that has ended or is not recorded, and so does not tell one run from another"
            enforcement.cannot_guard(tool, when, _USE_A_BLOCK)
            return None
        watcher = _watcher(tuple(sorted((enforcement.settings.attributes or {}).items())))
        place, around = self._place(tool, watcher.node_of(span), watcher)
        owned = watcher.owned(place.key)
        if owned.exchange is not None:
            owned.exchange.record(None, tool)
        elif place.is_by_hand and around != place.key:
            owned = watcher.owned(around)
            enforcement.warn_once(
                "%r was called with no agent span or model span to tell one user message from the next, so the span "
                f"around each call is taken for its run. {_USE_A_BLOCK}",
                tool,
            )
        if place.is_by_hand:
            watcher.owned(around).halts_with = owned
        run = owned.runs.get(enforcement)
        run = run or owned.runs.setdefault(enforcement, EnforcedRun(enforcement, place.agent, knows_turns=False))
        if owned.exchange is not None and owned.told.get(enforcement) is not (model := owned.exchange.node):
            owned.told[enforcement] = model
            run.model_called(model.start, owned.exchange.reply.model, owned.exchange.reply.usage, end=model.end)
        return run

    def _place(self, tool: str, current: LiveNode, watcher: "_Watcher") -> tuple[Place, Key]:
        """Gives the call's place, and the nearest span around it that does not record the call itself."""
        node: Node = current
        fact = node.look()
        if type(fact) is not Call or fact.tool not in (None, tool):
            if type(fact) is Call:
                self._enforcement.warn_once(
                    "The guarded tool %r ran inside the tool %r, and is taken for a sub-agent's. "
                    "If they are one tool, its loops cannot be seen until you write @enforcer.tool(name=%r).",
                    *(tool, fact.tool, fact.tool),
                )
            fact = Call(tool, graph_node=fact.graph_node)
            node = Node((current.key[0], 0), current.key[1], False, tool, current, fact=fact)
        place = place_of(node)
        while place.owner is TOOL and (outer := place.node) and type(around := outer.look()) is Call:
            if not same_call(sighting_of(outer, around), sighting_of(node, fact), nested=True):
                break
            node, fact, place = outer, around, place_of(outer)  # An outer span records the same call.
        return place, (node.key[0], node.parent_id) if node.parent_id else place.key


class _Owned:
    """This is what belongs to one open span: a run for each enforcer, and the last model call."""

    def __init__(self) -> None:
        self.runs: dict[Enforcement, EnforcedRun] = {}
        self.exchange: Exchange | None = None
        self.told: dict[Enforcement, Node] = {}
        self.halts_with: _Owned | None = None
        """A hand-written loop made a call of these runs in this span. A halt holds only until the span ends."""

    def end(self, only_halted: bool = False) -> None:
        for enforcement, run in list(self.runs.items()):
            if run.halt is not None or not only_halted:
                self.runs.pop(enforcement, None)
                run.end()

    def add_model(self, node: Node, reply: ModelReply, is_by_hand: bool) -> None:
        earlier = self.exchange
        if earlier is not None and node.start < earlier.node.end:  # Two spans record one call.
            earlier.merge(node, reply, None)
            return
        given = take_input(node) if self.runs else None
        if earlier is not None and begins_request(earlier, node, reply, given, is_by_hand):
            self.end()
        elif is_by_hand and given is not None and given.message is not None:
            self.end(only_halted=True)
        node.input = node.parent = None
        self.exchange = Exchange(node, reply, given, None)


class _Watcher(SpanProcessor):
    def __init__(self, attribute_names: tuple[tuple[str, Any], ...]) -> None:
        names: Any = dict(attribute_names)
        self._reader = RecordReader(Settings({"attributes": names} if names else {}))
        self._spans = OpenSpans(self._reader, DEFAULTS["max_runs"], lambda: None)
        self._owned: dict[Key, _Owned] = {}
        self._attached: weakref.WeakSet[SpanProcessor] = weakref.WeakSet()

    def node_of(self, span: Span) -> LiveNode:
        if (container := processors_of(span)) is not None and container not in self._attached:
            self._attached.add(container)
            container.add_span_processor(self)
        return self._find(key_of(span)) or self._spans.start(span)

    def owned(self, key: Key) -> _Owned:
        if key not in self._owned and len(self._owned) >= DEFAULTS["max_runs"]:
            self._owned.pop(next(iter(self._owned))).end()
        return self._owned.get(key) or self._owned.setdefault(key, _Owned())

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        with suppress(Exception):  # A span that is missing from the tree stands for its run.
            if self._find(key_of(span)) is None:
                self._spans.start(span)

    def on_end(self, span: ReadableSpan) -> None:
        with suppress(Exception):
            if (own := self._spans.nodes.pop(key := key_of(span), None)) is not None:
                own.fact, own.ended = own.look(), True
                self._spans.end(own)
            if (owned := self._owned.pop(key, None)) is not None:
                owned.end()
                if owned.halts_with is not None:
                    owned.halts_with.end(only_halted=True)
            self._follow_exchange(span)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True

    def _follow_exchange(self, span: ReadableSpan) -> None:
        """A model call that no tool call follows is an answer, whether or not the tools are guarded."""
        record, key = record_of(span), key_of(span)
        if (found := self._reader.read(record)) is None or type(fact := found[0].without_content()) not in (
            ModelReply,
            Call,
        ):
            return
        parent = self._find((record.trace_id, record.parent_id))
        node = Node(key, record.parent_id, record.remote, record.name, parent, record.start, record.end, fact=fact)
        if (place := place_of(node)).key == key:
            return
        if type(fact) is ModelReply:
            node.input = record
            self.owned(place.key).add_model(node, fact, place.is_by_hand)
        elif type(fact) is Call and (owned := self._owned.get(place.key)) and owned.exchange is not None:
            owned.exchange.record(None, fact.tool)

    def _find(self, key: Key) -> LiveNode | None:
        for spans in (*(processor._spans for processor in processors()), self._spans):
            if (node := spans.nodes.get(key)) is not None:
                return node
        return None


_watcher = functools.cache(_Watcher)
