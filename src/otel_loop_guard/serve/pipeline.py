"""Holds decoded records until they have settled, then judges them and reports."""

from weakref import WeakSet

from otel_loop_guard.config import Settings
from otel_loop_guard.otlp.batch import Batch
from otel_loop_guard.report.collector import Collector
from otel_loop_guard.report.model import Report
from otel_loop_guard.runs.events import CallJudged, RecordSeen, RoundJudged, RunEvent
from otel_loop_guard.runs.tracker import Tracker
from otel_loop_guard.runs.tree.node import Excerpt
from otel_loop_guard.runs.upkeep.lock import RunLock
from otel_loop_guard.serve.causes import Causes
from otel_loop_guard.serve.reorder import ReorderBuffer
from otel_loop_guard.telemetry.log import LimitedLog
from otel_loop_guard.telemetry.reporter import Reporter

SETTLE_SECONDS = 10.0
"""This is twice the batch delay of the SDKs."""
RELEASE_SECONDS = 0.2
"""`release` is to be called this often."""
_MOST_RUNS_SHOWN = 200


class Pipeline:
    """Only one thread may use a pipeline. `now` is seconds on a clock that never goes back."""

    def __init__(self, settings: Settings, reporter: Reporter, settle_seconds: float) -> None:
        self.settings = settings
        self.settle_seconds = settle_seconds
        self.received = 0
        self.left_out = Causes()
        self._reporter = reporter
        self._lock = RunLock(reporter)
        self._log = LimitedLog(per_minute=3)
        self._recent = Collector(most_runs=_MOST_RUNS_SHOWN)
        self._excerpts: WeakSet[Excerpt] = WeakSet()
        """This is all the content that waiting records and open runs keep for showing."""
        self._tracker = Tracker(settings, self._on_event, reporter.price)
        reporter.watch(self._tracker.table)
        self._buffer = ReorderBuffer(self._tracker, self._on_event, settle_seconds, settings.max_runs)

    @property
    def full(self) -> bool:
        return self._buffer.full

    @property
    def waiting(self) -> int:
        return self._buffer.waiting

    def add(self, batch: Batch, now: float) -> list[str]:
        """Returns, for each record that was left out, why."""
        nodes, rejected = [], batch.rejected
        self.received += len(batch.records) + len(rejected)
        for record in batch.records:
            try:
                nodes += (found := self._tracker.read(record))
                if not found:
                    self._on_event(RecordSeen(record.resource.service, "other"))
            except Exception as error:
                self._reporter.fault("internal", error)
                rejected.append("a record's attributes could not be read")
        self._excerpts.update(node.excerpt for node in nodes if node.excerpt)
        self._lock.do_and_deliver(self._buffer.add, nodes, now)
        for cause in rejected:
            self.left_out.add(cause)
        if rejected:
            self._reporter.instruments.spans["invalid",] += len(rejected)
            self._log.warn("Left out %d of a request's records: %s", len(rejected), rejected[0])
        return rejected

    def release(self, now: float) -> None:
        self._lock.do_and_deliver(self._buffer.release, now)

    def release_all(self, now: float) -> None:
        self._lock.do_and_deliver(self._buffer.release_all, now)

    def reconfigure(self, settings: Settings) -> None:
        """Open runs and waiting records are kept."""
        self.settings = settings
        if not settings.include_content:
            for excerpt in self._excerpts:
                excerpt.arguments = excerpt.result = None
            self._recent.forget_content()
        self._reporter.reconfigure(settings)
        self._lock.do_and_deliver(self._tracker.reconfigure, settings, self._reporter.price)

    def report(self) -> Report:
        """Any thread may read the report, since later records do not change it."""
        return self._recent.report(self.settings.trace_url)

    def _on_event(self, event: RunEvent) -> None:
        if self.settings.include_content and isinstance(event, CallJudged | RoundJudged) and event.source.excerpt:
            self._excerpts.add(event.source.excerpt)
        self._reporter.on_event(event)
        self._recent.on_event(event)
