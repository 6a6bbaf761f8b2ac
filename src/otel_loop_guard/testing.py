"""For your own tests: `with expect_no_loops():` fails if an agent in the block loops, or cannot be seen."""

import threading
from collections import Counter
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar
from typing import Unpack

from opentelemetry.sdk.trace import Span, Tracer

from otel_loop_guard.config import Options
from otel_loop_guard.dialects.facts import Call, ModelReply
from otel_loop_guard.dialects.record import UNNAMED
from otel_loop_guard.live.patching import AfterEachCall
from otel_loop_guard.live.view import key_of
from otel_loop_guard.processor import SilentProcessor
from otel_loop_guard.runs import events
from otel_loop_guard.runs.blind_spots import BlindSpot
from otel_loop_guard.runs.judging.run import Run
from otel_loop_guard.runs.tree.node import Key

__all__ = ["expect_no_loops"]

_FEWEST_IN_A_LOOP = 3

_entered: ContextVar["tuple[_Expectation, ...]"] = ContextVar("otel_loop_guard.expectations", default=())


def expect_no_loops(**options: Unpack[Options]) -> AbstractContextManager[None]:
    """Watches the spans that begin in the block, on any SDK tracer provider and in any thread that has no other block.

    On leaving, it raises `AssertionError` if a run looped or passed `max_calls`, or if the spans do not show enough to
    tell. If the block raises, that account is added to its exception as a note. The options are the processor's.
    """
    return _Expectation(options)


class _Expectation(AbstractContextManager[None]):
    def __init__(self, options: Options) -> None:
        self._options = options

    def __enter__(self) -> None:
        self._account, self._open = _Account(), set[Key]()
        self._processor = SilentProcessor(self._account.on_event, **self._options)
        _entered.set((*_entered.get(), self))
        _SpanHooks.add(self)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        __tracebackhide__ = True
        _SpanHooks.remove(self)
        _entered.set(tuple(other for other in _entered.get() if other is not self))
        nodes = list(self._processor._spans.nodes.values())
        self._account.unfinished = sum(type(node.look()) is Call for node in nodes if node.key in self._open)
        self._processor.shutdown()
        problems = self._account.loops()
        if error is None:
            faults = sum(self._processor._reporter.instruments.errors.values(), 0.0)
            problems = problems or self._account.blind_spots(int(faults))
            if problems:
                raise AssertionError("\n".join(problems))
        elif problems:
            with suppress(Exception):
                error.add_note("\n".join(problems))

    def started(self, span: Span) -> None:
        self._open.add(key_of(span))
        self._account.spans += 1
        if span.parent is None:
            self._account.roots.add(key_of(span)[1])
        self._processor.on_start(span)

    def ended(self, span: Span) -> None:
        if (key := key_of(span)) in self._open:
            self._open.discard(key)
            node = self._processor._spans.nodes.get(key)
            self._processor.on_end(span)
            if node is not None and type(node.fact) is ModelReply:
                self._account.add_model_call(node.step is not None, node.hint)


class _SpanHooks:
    """The SDK has no list of its providers, and cannot remove a processor, so spans are followed at their class."""

    _lock = threading.Lock()
    _expectations: tuple[_Expectation, ...] = ()
    _patches: tuple[AfterEachCall, ...] = ()

    @classmethod
    def add(cls, expectation: _Expectation) -> None:
        with cls._lock:
            if not cls._expectations:
                cls._patches = (
                    AfterEachCall(Span, "start", cls._started),
                    AfterEachCall(Span, "end", cls._ended),
                    AfterEachCall(Tracer, "start_span", cls._sampled),
                )
            cls._expectations += (expectation,)

    @classmethod
    def remove(cls, expectation: _Expectation) -> None:
        with cls._lock:
            cls._expectations = tuple(other for other in cls._expectations if other is not expectation)
            if not cls._expectations:
                for patch in cls._patches:
                    patch.remove()

    @classmethod
    def _around(cls) -> tuple[_Expectation, ...]:
        """A new thread does not inherit its starter's blocks, so one that is in none may be working for any."""
        return tuple(entered for entered in _entered.get() if entered in cls._expectations) or cls._expectations

    @classmethod
    def _started(cls, span: Span, result: None) -> None:
        for expectation in cls._around():
            expectation.started(span)

    @classmethod
    def _ended(cls, span: Span, result: None) -> None:
        for expectation in cls._expectations:
            expectation.ended(span)

    @classmethod
    def _sampled(cls, tracer: Tracer, span: object) -> None:
        for expectation in () if isinstance(span, Span) else cls._around():
            expectation._account.dropped += 1


class _Account:
    """Collects what happened in the block, and puts it into words."""

    def __init__(self) -> None:
        self.spans = self.dropped = self.unfinished = 0
        self.roots: set[int] = set()
        """These are the ids of the spans that have no parent."""
        self._lone_calls = 0
        self._found: list[events.LoopStarted | events.BudgetSpent] = []
        self._seen = self._evictions = 0
        self._model_hint: str | None = None
        self._unseen: Counter[tuple[str, BlindSpot]] = Counter()
        """This counts blind spots by the tool or the agent in which they lie."""

    def add_model_call(self, has_answer: bool, hint: str) -> None:
        self._seen += has_answer
        self._model_hint = hint or self._model_hint or ""

    def on_event(self, event: events.RunEvent) -> None:
        if isinstance(event, events.LoopStarted | events.BudgetSpent):
            self._found.append(event)
        elif isinstance(event, events.CallJudged) and event.blind_spot:
            self._unseen[event.call.tool, event.blind_spot] += 1
        elif isinstance(event, events.CallJudged):
            self._seen += 1
            self._lone_calls += event.source.span_id in self.roots and event.run.detector.total == 1
        elif isinstance(event, events.Unseen):
            self._unseen[event.run.info.agent or UNNAMED, event.blind_spot] += 1
        elif isinstance(event, events.Evicted):
            self._evictions += 1

    def loops(self) -> list[str]:
        lines = []
        for event in self._found:
            if isinstance(event, events.BudgetSpent):
                lines.append(f"{event.decision.code} in {_name(event.run)}: {event.decision.reason}")
                continue
            loop = event.loop
            lines.append(f"{loop.decision.code} in {_name(event.run)}: {loop.decision.reason}")
            lines.append(
                f"  The loop of {loop.pattern} was {loop.calls} steps long, and wasted {loop.waste.calls} calls."
            )
            if (excerpt := loop.source.excerpt) is not None:
                lines += [f"  Arguments: {excerpt.arguments!r}", f"  Result: {excerpt.result!r}"]
        return ["Expected no loops, but found:", *lines] if lines else []

    def blind_spots(self, faults: int) -> list[str]:
        """A result or two may be missing among others that were seen, since a tool can return nothing or an image."""
        lines = [
            spot.message(where, count)
            for (where, spot), count in self._unseen.items()
            if spot.what != "results" or spot.cause in ("hidden", "cut") or count >= _FEWEST_IN_A_LOOP or not self._seen
        ]
        if self._lone_calls >= _FEWEST_IN_A_LOOP:
            lines.append(f"{self._lone_calls} calls were each a trace of their own. Put a span around each run.")
        if self.unfinished:
            lines.append(f"{self.unfinished} calls had not ended. Wait for the agent within the block.")
        if self.dropped:
            lines.append(f"The sampler dropped {self.dropped} spans. Sample every span in tests.")
        elif not self.spans:
            lines.append("No span was recorded. Set up a TracerProvider that samples, and instrument your framework.")
        elif not (lines or self._seen) and self._model_hint is not None:
            lines.append(
                f"No tool call or model's answer was recorded. {BlindSpot('calls', hint=self._model_hint).remedy()}"
            )
        elif not (lines or self._seen):
            lines.append(
                f"None of the {self.spans} spans was a tool call or a model call that ended in the block. "
                "Instrument your framework, or name the attributes of your own spans with the option attributes."
            )
        if self._evictions:
            lines.append("Runs were dropped to stay within max_runs. Raise that option.")
        if faults:
            lines.append(f"The guard contained {faults} errors, which it has logged.")
        return ["Expected no loops, but could not see enough to tell:", *lines] if lines else []


def _name(run: Run) -> str:
    return f"a run of {run.info.agent or UNNAMED}"
