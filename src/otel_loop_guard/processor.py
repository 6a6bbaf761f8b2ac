"""The span processor: the way in from inside the watched process."""

import time
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, Unpack

from opentelemetry.context import Context
from opentelemetry.metrics import MeterProvider
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.sdk.version import __version__ as sdk_version

from otel_loop_guard.config import Options, Settings
from otel_loop_guard.dialects.reading import Kind
from otel_loop_guard.guard.decision import Decision
from otel_loop_guard.live.claims import Claims
from otel_loop_guard.live.tree import LiveNode, SpanTree
from otel_loop_guard.live.view import LiveView, attributes_of, scope_of
from otel_loop_guard.runs import janitor
from otel_loop_guard.runs.facts import NOTHING, clean_name
from otel_loop_guard.runs.lineage import SpanKey
from otel_loop_guard.runs.tracker import Tracker
from otel_loop_guard.telemetry import events
from otel_loop_guard.telemetry.events import LoggerProvider
from otel_loop_guard.telemetry.gate import Gate
from otel_loop_guard.telemetry.reporter import Notice, Reporter, delivering

_ENDING_SPANS_ARE_WRITABLE = tuple(map(int, sdk_version.split(".")[:2])) >= (1, 46)

watching: weakref.WeakValueDictionary[int, "LoopGuardSpanProcessor"] = weakref.WeakValueDictionary()
"""The processors that have not been shut down, oldest first. Enforcers work with them."""


class LoopGuardSpanProcessor(SpanProcessor):
    """Watches tool spans for loops, and reports them as events and metrics.

    It only observes: nothing that it does raises into the application. `on_decision` is given every decision, `OK`
    too, on the thread that ended the span. The providers default to the global ones.
    """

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
        self._reader = self._settings.reader
        self._reporter = Reporter(meter_provider, logger_provider, on_decision, self._settings.all_events)
        self._sweep_seconds = janitor.sweep_seconds(self._settings.idle_timeout)
        self._judges_on_ending = False
        self._shut_down = False
        self._start_afresh()
        self._reporter.start_at_zero()
        janitor.register(self)
        watching[id(self)] = self

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        try:
            if not self._shut_down:
                self._tree.open(span)
        except Exception as error:
            self._reporter.fault("internal", error)

    def _on_ending(self, span: Span) -> None:
        # Judging here lets the verdict be written on the span. Some wrappers of processors never pass this call on.
        if _ENDING_SPANS_ARE_WRITABLE:
            self._judges_on_ending = True
            self._judge(span)

    def on_end(self, span: ReadableSpan) -> None:
        if not self._judges_on_ending:
            self._judge(span)

    def shutdown(self) -> None:
        """Ends and reports the runs that are still open."""
        self._shut_down = True
        watching.pop(id(self), None)
        self._end_runs()
        self._tree.nodes.clear()

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Nothing waits to be sent, and open runs stay open."""
        return True

    def _judge(self, span: ReadableSpan) -> None:
        if self._shut_down:
            return
        try:
            node = self._tree.find(span)
            notices = None
            try:
                attributes, scope = attributes_of(span), scope_of(span)
                if self._reader.may_matter(scope, attributes):
                    notices = self._track(span, node, LiveView(span, scope, attributes))
                else:
                    self._reporter.span_seen("other")
            finally:
                node.end = span.end_time or 0
                finished: list[SpanKey] = []
                self._tree.close(node, finished.append)
                for key in finished:
                    if key in self._tracker.table.runs:
                        notices = (notices or []) + (self._gate.do(self._tracker.table.end, key) or [])
            if notices:
                self._reporter.deliver(notices, partial(self._mark, span, node))
        except Exception as error:
            self._reporter.fault("internal", error)

    def _track(self, span: ReadableSpan, node: LiveNode, view: LiveView) -> list[Notice] | None:
        limits: Any = getattr(node.span(), "_limits", None)
        facts = node.facts = self._reader.read(view, cut_at=limits and limits.max_span_attribute_length)
        node.start, node.end = span.start_time or 0, span.end_time or 0
        if facts.kind is not Kind.TOOL and facts.kind is not Kind.MODEL:
            self._reporter.span_seen(facts.kind.name.lower())
            return None
        if delivering.now:  # Judging what our own telemetry or a callback does could go on for ever.
            node.facts = NOTHING
            self._reporter.span_seen("ignored")
            return None
        if not self._swept:
            self._swept = True
            janitor.start()
        node.service = self._service_of(span)
        if facts.kind is Kind.MODEL:
            return self._gate.do(self._tracker.add_model, node, time.monotonic())
        sampled = span.context.trace_flags.sampled
        return self._gate.do(self._tracker.add_call, node, time.monotonic(), node.open_model_start(), sampled)

    def _service_of(self, span: ReadableSpan) -> str:
        resource, service = self._last_service
        if resource is not span.resource:
            service = clean_name(span.resource.attributes.get("service.name")) or "unknown_service"
            self._last_service = span.resource, service
        return service

    def _mark(self, ending: ReadableSpan, node: LiveNode, decision: Decision) -> None:
        """Marks the offending span, or else the nearest span that is still open, or else the one that is ending."""
        if decision.trace_id != f"{node.key[0]:032x}":
            return
        candidates = [ending] if self._judges_on_ending else []
        above = node.parent
        while above is not None and not (isinstance(span := above.span(), Span) and span.is_recording()):
            above = above.parent
        if above is not None and span is not None:
            candidates.insert(len(candidates) if decision.span_id == f"{node.key[1]:016x}" else 0, span)
        for target in candidates:
            if isinstance(target, Span):
                if target is not ending or "loop_guard.code" not in (target.attributes or {}):
                    events.mark(target, decision)
                if "loop_guard.code" in (target.attributes or {}):  # A full span drops it.
                    return

    # For the janitor

    def _start_afresh(self) -> None:
        settings, reporter = self._settings, self._reporter
        reporter.outbox = []
        self._claims = Claims()
        self._gate = Gate(reporter)
        self._tree = SpanTree(
            self._reader, settings.max_runs, settings.idle_timeout, partial(reporter.evicted, "spans")
        )
        self._tracker = Tracker(settings.policy, reporter, settings.max_runs, settings.idle_timeout, self._claims.cover)
        self._last_service: tuple[object, str] = None, ""
        self._swept = False

    def _sweep(self) -> None:
        self._gate.do_and_deliver(self._tree.sweep)
        self._gate.do_and_deliver(self._tracker.table.expire, time.monotonic())

    def _end_runs(self) -> None:
        self._gate.do_and_deliver(self._tracker.table.end_all)
