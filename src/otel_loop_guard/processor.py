"""The span processor, which is the way in from inside the watched process."""

import weakref
from collections.abc import Callable
from functools import partial
from time import monotonic, time_ns
from typing import Any, Unpack

from opentelemetry.context import Context
from opentelemetry.metrics import MeterProvider, NoOpMeterProvider
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from otel_loop_guard.config import DEFAULTS, Options, Settings
from otel_loop_guard.dialects.facts import Call, ModelReply
from otel_loop_guard.guard.decision import Decision
from otel_loop_guard.live.marking import ENDING_SPANS_ARE_WRITABLE, mark_trace
from otel_loop_guard.live.open_spans import LiveNode, OpenSpans
from otel_loop_guard.live.safe_names import SafeNameReader, SafeNameSpans
from otel_loop_guard.live.set_up import set_up
from otel_loop_guard.live.stripping import Stripper, unstripped
from otel_loop_guard.live.view import key_of, record_of, sampler_of
from otel_loop_guard.runs.calls.claims import Claim, Claims
from otel_loop_guard.runs.calls.ledger import MCP_PREFIX
from otel_loop_guard.runs.events import Evicted, Listener, RecordSeen
from otel_loop_guard.runs.threads.guarded import PlacedCall, place_guarded_call
from otel_loop_guard.runs.threads.traced_run import TracedRun
from otel_loop_guard.runs.tracker import STEPS, Tracker
from otel_loop_guard.runs.upkeep import expiry
from otel_loop_guard.runs.upkeep.lock import RunLock
from otel_loop_guard.telemetry import signs_of_life
from otel_loop_guard.telemetry.delivery import Notice, delivering
from otel_loop_guard.telemetry.events import LoggerProvider
from otel_loop_guard.telemetry.finalisers import in_finaliser
from otel_loop_guard.telemetry.instruments import VERSION
from otel_loop_guard.telemetry.reporter import Reporter

watching: weakref.WeakValueDictionary[int, "LoopGuardSpanProcessor"] = weakref.WeakValueDictionary()
"""These are the processors that have not been shut down, oldest first. Enforcers work with them."""


class LoopGuardSpanProcessor(SpanProcessor):
    """Watches tool spans for loops, and reports them as events and metrics.

    Nothing that it does raises into the application. `on_decision` is given every decision, `OK` too, on the thread
    that ended the span. The providers default to the global ones.
    """

    _listener: Listener | None = None

    def __init__(
        self,
        *,
        meter_provider: MeterProvider | None = None,
        logger_provider: LoggerProvider | None = None,
        on_decision: Callable[[Decision], object] | None = None,
        **options: Unpack[Options],
    ) -> None:
        if options.get("record_unsampled"):
            raise ValueError("record_unsampled needs LoopGuardInstrumentor: a processor cannot reach the sampler")
        self._settings = Settings(options)
        self._reporter = Reporter(self._settings, meter_provider, logger_provider, on_decision)
        self._stripper = Stripper(self._settings.attributes, self) if self._settings.strip_content else None
        self._sweep_seconds = expiry.sweep_seconds(self._settings.idle_timeout)
        self._running = True
        self._start_afresh()
        self._reporter.start_at_zero()
        expiry.register(self)
        watching[id(self)] = self
        if self._listener is None:
            signs_of_life.say(_start_line(self._settings))
            set_up.check_frameworks_later()

    def _start_afresh(self) -> None:
        settings, reporter = self._settings, self._reporter
        reporter.forget_notices()
        self._lock = RunLock(reporter)
        self._tracker = Tracker(settings, self._listener or reporter.on_event, reporter.price)
        self._tracker.shared.later = reporter.send_later
        self._reader = SafeNameReader(settings) if settings.strip_content else self._tracker.shared.reader
        open_spans = SafeNameSpans if settings.strip_content else OpenSpans
        self._spans = open_spans(self._reader, settings.max_runs, partial(reporter.on_event, Evicted("spans")))
        reporter.watch(self._tracker.table)
        self._swept = False

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        try:
            if self._running and (name := self._spans.start(span).name).startswith(MCP_PREFIX):
                self._tracker.shared.ledger.expect_server(record_of(span).resource.service, name)
        except Exception as error:
            self._reporter.fault("internal", error)

    def _on_ending(self, span: Span) -> None:
        """Judging here lets the verdict be written on the span. Some wrappers of processors never pass this call on."""
        try:
            if ENDING_SPANS_ARE_WRITABLE and self._running:
                self._judge(span, self._spans.nodes.get(key_of(span)) or self._spans.start(span))
        except Exception as error:
            self._reporter.fault("internal", error)

    def on_end(self, span: ReadableSpan) -> None:
        try:
            node = self._spans.nodes.pop(key_of(span), None)
            if self._running and not (node and node.ended):
                self._judge(span, node or self._spans.start(unstripped(span)))
                self._spans.nodes.pop(key_of(span), None)
        except Exception as error:
            self._reporter.fault("internal", error)

    def shutdown(self) -> None:
        """Ends and reports the runs that are still open. Content is still stripped afterwards."""
        self._running = False
        watching.pop(id(self), None)
        self._end_runs()
        self._spans.nodes.clear()
        self._reporter.finish()

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Sends what is waiting. Open runs stay open."""
        self._reporter.flush(timeout_millis / 1000)
        return True  # After `False` the SDK would not flush the processors that come after this one.

    def _judge(self, span: Any, own: LiveNode) -> None:
        """Every span of the application comes through here. docs/architecture.md follows a span step by step."""
        tracker = self._tracker
        notices: list[Notice] = []
        try:
            record = record_of(own.span() or span)
            own.start, own.end, own.resource = record.start, record.end, record.resource
            for node in self._reader.nodes(record, own):
                fact = node.fact
                if type(fact) not in STEPS or (
                    type(fact) is ModelReply and fact.is_transport and own.is_within_model()
                ):
                    node.input = None
                    tracker.count(node)
                elif delivering.now:  # A tool call made by `on_decision` would call `on_decision` again.
                    self._reporter.on_event(RecordSeen(record.resource.service, "ignored"))
                else:
                    if not (self._swept or in_finaliser()):
                        self._at_first_step(own)
                    own.ended = True
                    model_start = own.open_model_start() if type(fact) is Call else None
                    notices += self._lock.do(tracker.add, node, monotonic(), model_start) or ()
        finally:
            for node in self._spans.end(own):
                if node.key in tracker.table.under:
                    notices += self._lock.do(tracker.finish, node, monotonic()) or ()
        if notices:
            self._reporter.deliver(notices, partial(mark_trace, own, span))

    def _at_first_step(self, own: LiveNode) -> None:
        self._swept = True
        set_up.saw_step()
        expiry.start()
        if self._listener is None:
            self._reporter.deliver([partial(set_up.check_sampler, sampler_of(own.span()))])

    def _has(self, span: Span) -> bool:
        return key_of(span) in self._spans.nodes

    def _place_call(self, span: Span, tool: str, since: int, opens: bool) -> PlacedCall | None:
        """Places a guarded call that is about to be made under this span. If it `opens`, the call is given a run."""
        runs, found = self._tracker.table, list[PlacedCall]()
        current = self._spans.nodes.get(key_of(span)) or self._spans.start(span)
        current.resource = record_of(span).resource

        def place() -> None:
            placed = place_guarded_call(runs, current, tool, time_ns(), since)
            if placed.run is not None:
                runs.touch(placed.run, monotonic())
                runs.set_spare(placed.run, False)
            elif opens and not placed.is_unasked:
                placed = placed._replace(run=runs.enter(None, placed.node, placed.place, monotonic()))
            found.append(placed)

        self._lock.do_and_deliver(place)
        return found[0] if found else None

    def _claim(self, claim: Claim) -> None:
        ledger = self._tracker.shared.ledger
        ledger.claims = ledger.claims or Claims()
        self._lock.do_and_deliver(ledger.claims.add, claim)

    def _sweep(self) -> None:
        self._reporter.deliver(())
        self._lock.do_and_deliver(self._spans.sweep)
        if (claims := self._tracker.shared.ledger.claims) is not None:
            self._lock.do_and_deliver(claims.sweep)
        expiry.expire(self._tracker.table, self._lock, self._is_busy)

    def _is_busy(self, run: TracedRun, quiet: float) -> bool:
        owner = self._spans.nodes.get(run.place.key)
        return owner is not None and (run.awaits_call or owner.has_work_under_way())

    def _end_runs(self) -> None:
        self._reporter.deliver(self._lock.do(self._tracker.table.end_all) or ())


def _start_line(settings: Settings) -> str:
    """It names the options that are set, and leaves out their values, which may be secrets."""
    names = sorted(name for name, value in settings.options.items() if value != DEFAULTS.get(name))
    return f"otel-loop-guard {VERSION} is watching for loops. Options set: {', '.join(names) or 'none'}."


class SilentProcessor(LoopGuardSpanProcessor):
    """Groups and judges spans for this package's own use, and tells nobody but its listener."""

    def __init__(self, listener: Listener = lambda event: None, **options: Unpack[Options]) -> None:
        self._listener = listener
        super().__init__(meter_provider=NoOpMeterProvider(), **options)
        del watching[id(self)]
