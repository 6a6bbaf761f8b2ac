"""What the runs of one enforcer or adapter share: options, telemetry, a lock and a table."""

import functools
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar, get_args

import msgspec
from opentelemetry import trace
from opentelemetry.metrics import MeterProvider
from opentelemetry.sdk.trace import Span

from otel_loop_guard.config import Options, Settings
from otel_loop_guard.dialects.record import Resource, resource_of
from otel_loop_guard.enforce.modes import Mode
from otel_loop_guard.guard.decision import Decision
from otel_loop_guard.guard.loop_guard import check_callback
from otel_loop_guard.live.marking import mark
from otel_loop_guard.live.set_up import set_up
from otel_loop_guard.live.stripping import Stripper
from otel_loop_guard.processor import LoopGuardSpanProcessor, watching
from otel_loop_guard.runs import events
from otel_loop_guard.runs.calls.claims import Claim
from otel_loop_guard.runs.judging.run import Run
from otel_loop_guard.runs.upkeep import expiry
from otel_loop_guard.runs.upkeep.lock import RunLock
from otel_loop_guard.runs.upkeep.table import RunTable
from otel_loop_guard.telemetry.events import LoggerProvider
from otel_loop_guard.telemetry.log import logger
from otel_loop_guard.telemetry.reporter import Reporter

T = TypeVar("T")
Callback = Callable[[Decision], object]

_MOST_WARNINGS = 100
_MOST_PAUSED = 1024


class EnforcerOptions(Options, total=False):
    meter_provider: MeterProvider | None
    logger_provider: LoggerProvider | None
    on_decision: Callback | None


class Contained:
    """A fault in this block, or in a function that this decorates, is counted and goes no further."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, Exception):
            self._reporter.fault("internal", error)
        return isinstance(error, Exception)

    def __call__(self, function: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(function)
        def contained(*args: Any) -> None:
            with self:
                function(*args)

        return contained


class Enforcement:
    def __init__(self, mode: Mode, on_warn: Callback | None, arguments: Mapping[str, Any]) -> None:
        if mode not in get_args(Mode):
            raise ValueError(f"mode must be 'warn', 'block' or 'halt', not {mode!r}")
        check_callback("on_warn", on_warn)
        options = dict(arguments)
        self._given = options.pop("meter_provider", None), options.pop("logger_provider", None)
        on_decision = options.pop("on_decision", None)
        self.mode = mode
        self.settings = Settings(options)
        self.reporter = Reporter(self.settings, *self._wanted_providers(), on_decision, reads_records=False)
        self._stripper = Stripper(self.settings.attributes) if self.settings.strip_content else None
        self.contained = Contained(self.reporter)
        self._on_warn = on_warn
        self._swept: bool
        self._warnings: set[str] = set()
        self.paused: OrderedDict[Hashable, Any] = OrderedDict()
        """These runs wait for an approval. A run that is never resumed ends after `idle_timeout`."""
        self._sweep_seconds = expiry.sweep_seconds(self.settings.idle_timeout)
        self._start_afresh()
        expiry.register(self)

    def __deepcopy__(self, memo: object) -> "Enforcement":
        """The copies of a guarded agent share its guard."""
        return self

    def do(self, work: Callable[..., T], *args: Any) -> T | None:
        """Does the work under the lock, and then sends what it left to send. After a fault, the result is `None`."""
        results: list[T] = []
        if notices := self._lock.do(lambda: results.append(work(*args))):
            self.reporter.deliver(notices, _mark_current_span)
        return results[0] if results else None

    def end(self, key: Hashable) -> None:
        if key in self.table.runs:
            self.do(self.table.end, key)

    def pause(self, key: Hashable, run: object) -> None:
        self.paused[key] = run
        if len(self.paused) > _MOST_PAUSED:
            self.paused.popitem(last=False)

    def resource(self) -> Resource:
        """Gives the service of a run that begins now."""
        self.do(self._follow_processor)
        if isinstance(span := current_span(), Span):
            return resource_of(span.resource.attributes)
        return Resource(self.reporter.own_service())

    def claim(self, claim: Claim) -> None:
        for processor in self._partners():
            processor._claim(claim)

    def cannot_guard(self, name: str, when: str, remedy: str) -> None:
        """Says that a call of a tool or an agent is let through, because its run cannot be told."""
        with self.contained:
            self.do(self._follow_processor)
            self.reporter.instruments.errors["no_scope",] += 1
            self.warn_once(f"%r was called {when}, so it is not guarded. {remedy}", name)

    def warn_once(self, message: str, *args: object) -> None:
        if message not in self._warnings and len(self._warnings) < _MOST_WARNINGS:
            self._warnings.add(message)
            logger.warning(message, *args)

    # These are called under the lock.

    def add(self, run: Run) -> None:
        self.table.add(run, time.monotonic())
        if not self._swept:
            self._swept = True
            set_up.saw_step()
            self.reporter.outbox.append(expiry.start)

    def on_event(self, event: events.RunEvent) -> None:
        if isinstance(event, events.Wasted) and self._partners():  # A processor has the model calls from their spans.
            event = msgspec.structs.replace(event, model_calls=())
        self.reporter.on_event(event)
        if isinstance(event, events.LoopStarted | events.BudgetSpent):
            decision = event.loop.decision if isinstance(event, events.LoopStarted) else event.decision
            if self.mode == "warn":
                self.reporter.enforced(event.run, "warn", decision)
            if self._on_warn is not None:
                self.reporter.outbox.append(functools.partial(self.reporter.call_back, self._on_warn, decision))

    def _follow_processor(self) -> None:
        """An enforcer is often made at import, before the processor whose providers it should share."""
        if not self.table.runs and (providers := self._wanted_providers()) != self.reporter.providers:
            self.reporter.connect(*providers)
        self.reporter.partner = next((partner._settings for partner in self._partners()), None)

    def _wanted_providers(self) -> tuple[MeterProvider | None, LoggerProvider | None]:
        running = processors()
        meters, loggers = running[-1]._reporter.providers if running else (None, None)
        return self._given[0] or meters, self._given[1] or loggers

    def _partners(self) -> list[LoopGuardSpanProcessor]:
        """Gives the processors that would count the same calls in the same metrics."""
        return [other for other in processors() if other._reporter.instruments is self.reporter.instruments]

    # These are for `expiry`.

    def _start_afresh(self) -> None:
        self.reporter.forget_notices()
        self._lock = RunLock(self.reporter)
        self.table: RunTable[Run] = RunTable(self.reporter.on_event, self.settings.max_runs, self.settings.idle_timeout)
        self.reporter.watch(self.table)
        self._swept = False

    def _sweep(self) -> None:
        self.reporter.deliver(())
        expiry.expire(self.table, self._lock, _is_busy)

    def _end_runs(self) -> None:
        self.do(self.table.end_all)
        self.reporter.deliver(())


def processors() -> list[LoopGuardSpanProcessor]:
    return [processor for reference in watching.valuerefs() if (processor := reference()) is not None]


def current_span() -> Any:
    span = trace.get_current_span()
    return getattr(span, "span", span)  # Logfire wraps it.


def _is_busy(run: Any, quiet: float) -> bool:
    """A run's key is a weak reference to its `EnforcedRun`."""
    return (enforced := run.info.key()) is not None and enforced.running > 0


def _mark_current_span(decision: Decision) -> None:
    if isinstance(span := current_span(), Span) and span.is_recording():
        mark(span, decision)
