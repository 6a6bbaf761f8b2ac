"""Asks a processor what the spans say of a guarded call, so that enforcement groups calls just as watching does.

Where no `LoopGuardSpanProcessor` is running, one that reports nothing is added to the span's provider.
"""

import time
import weakref
from typing import NamedTuple

from opentelemetry.sdk.trace import Span

from otel_loop_guard.config import Options
from otel_loop_guard.dialects.mapped import AttributeNames
from otel_loop_guard.enforce.enforcement import Enforcement, current_span, processors
from otel_loop_guard.enforce.run import EnforcedRun
from otel_loop_guard.live.open_spans import LiveNode
from otel_loop_guard.live.view import key_of, processors_of
from otel_loop_guard.processor import LoopGuardSpanProcessor, SilentProcessor
from otel_loop_guard.runs.threads.exchange import Exchange
from otel_loop_guard.runs.threads.guarded import PlacedCall
from otel_loop_guard.runs.tree.node import Node
from otel_loop_guard.runs.tree.place import AGENT, Place

_USE_A_BLOCK = "Put each run of the agent in `with enforcer.run():`."


class _LateProcessor(SilentProcessor):
    """This is added at a guarded call, and so has missed whatever began before that."""

    def __init__(self, span: Span, attributes: AttributeNames | None) -> None:
        options: Options = {"attributes": attributes} if attributes else {}
        super().__init__(**options)
        self._added_at, self._first_trace = time.time_ns(), key_of(span)[0]

    def missed_start_of(self, place: Place) -> bool:
        return place.key[0] == self._first_trace if place.node is None else place.node.start < self._added_at


_added: weakref.WeakKeyDictionary[object, dict[str, _LateProcessor]] = weakref.WeakKeyDictionary()
"""The SDK cannot remove a processor, so enforcers share one for each provider and each value of `attributes`."""


class _LastCall(NamedTuple):
    """This is what a traced run keeps for an enforcer: its run, and where its last call was made."""

    run: EnforcedRun
    span_around: Node | None
    exchange: Exchange | None

    def end(self) -> None:
        self.run.end()


class TracedCalls:
    """Each method gives the run that is to judge a call of this tool, or says why none is. Times are in nanoseconds."""

    def __init__(self, enforcement: Enforcement) -> None:
        self._enforcement = enforcement

    def in_block(self, tool: str, run: EnforcedRun, since: int) -> EnforcedRun | None:
        """The block is the run. The spans since it began, if a processor has them, add its turns and its agent."""
        span = current_span()
        if not (processor := _watching(span)) or not (placed := processor._place_call(span, tool, since, opens=False)):
            return run
        if placed.is_unasked:
            self._warn_of_helper(tool)
            return None
        run.agent = run.agent or placed.place.agent
        if placed.run is not None and placed.run.last is not None and placed.run.last.node.start >= since:
            _tell_of_model(run, placed.run.last)
        return run

    def in_tool(self, tool: str, since: int) -> EnforcedRun | None:
        """A call within a guarded tool is a helper's, unless a span shows a sub-agent, or a model that asked for it."""
        span = current_span()
        if _is_recorded(span) and (placed := self._place(span, tool, since, opens=False)) and not placed.is_unasked:
            owner, asking = placed.place.node, placed.run and placed.run.asking
            is_agents = placed.place.owner is AGENT and owner is not None and owner.start >= since
            if is_agents or (asking and asking.requested and asking.node.start >= since):
                return self._run_of(span, placed if placed.run else self._place(span, tool, since))
        self._warn_of_helper(tool)
        return None

    def in_no_scope(self, tool: str) -> EnforcedRun | None:
        if not (span := current_span()).get_span_context().is_valid:
            self._enforcement.cannot_guard(tool, "with no run in scope and no current span", _USE_A_BLOCK)
        elif not _is_recorded(span):
            when = "under a span that has ended or is not recorded, and so does not tell one run from another"
            self._enforcement.cannot_guard(tool, when, _USE_A_BLOCK)
        elif (placed := self._place(span, tool, 0)) and placed.is_unasked:
            self._warn_of_helper(tool)
        else:
            return self._run_of(span, placed)
        return None

    def _run_of(self, span: Span, placed: PlacedCall | None) -> EnforcedRun | None:
        if placed is None or (traced := placed.run) is None:
            return None
        place, processor = placed.place, self._processor(span)
        last: _LastCall | None = traced.enforcers.get(self)
        if last is not None and last.run.halt and place.is_by_hand and _is_next_message(last, traced.last):
            traced.enforcers.pop(self, last).end()
        new = _LastCall(EnforcedRun(self._enforcement, place.agent, knows_turns=False), None, None)
        run: EnforcedRun = traced.enforcers.setdefault(self, new).run
        traced.enforcers[self] = _LastCall(run, placed.node.parent, traced.last)
        if traced.last is not None:
            _tell_of_model(run, traced.last)
        elif run is new.run and isinstance(processor, _LateProcessor) and processor.missed_start_of(place):
            run.model_called(time.time_ns(), None, None)  # A model call that went unseen may have asked for a batch.
        elif place.is_by_hand:
            self._enforcement.warn_once(
                "%r was called with no agent span or model span to tell one user message from the next, so the span "
                f"around each call is taken for its run. {_USE_A_BLOCK}",
                placed.node.safe_name or placed.node.name,
            )
        return run

    def _place(self, span: Span, tool: str, since: int, opens: bool = True) -> PlacedCall | None:
        return self._processor(span)._place_call(span, tool, since, opens)

    def _processor(self, span: Span) -> LoopGuardSpanProcessor:
        if (running := _watching(span)) is not None:
            return running
        names, added = self._enforcement.settings.attributes, _added.setdefault(processors_of(span), {})
        if repr(names) not in added and added.setdefault(repr(names), late := _LateProcessor(span, names)) is late:
            processors_of(span).add_span_processor(late)
        return added[repr(names)]

    def _warn_of_helper(self, tool: str) -> None:
        self._enforcement.warn_once(
            "%r was called by other code, such as another tool, and not at a model's request, so it is not guarded. "
            "If it is a sub-agent's tool, put that agent in `with enforcer.run():`. If the model knows it by another "
            "name, write @enforcer.tool(name=...).",
            tool,
        )


def _is_recorded(span: object) -> bool:
    return isinstance(span, Span) and span.is_recording()


def _watching(span: Span) -> LoopGuardSpanProcessor | None:
    return next((processor for processor in processors() if _is_recorded(span) and processor._has(span)), None)


def _tell_of_model(run: EnforcedRun, exchange: Exchange) -> None:
    if run.model_start != exchange.node.start:
        run.model_called(exchange.node.start, exchange.reply.model, exchange.reply.usage, end=exchange.node.end)


def _is_next_message(halted: _LastCall, exchange: Exchange | None) -> bool:
    """A halted hand-written loop has no final answer to end it, so a new span or user message ends it instead."""
    has_left = isinstance(halted.span_around, LiveNode) and halted.span_around.ended
    return has_left or (exchange is not None and exchange is not halted.exchange and exchange.given.message is not None)
