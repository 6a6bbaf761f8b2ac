"""The metrics that are read from the open runs whenever the SDK collects, and so cost a call nothing."""

import heapq
import weakref
from collections.abc import Iterable
from time import monotonic
from typing import Any

from opentelemetry.metrics import CallbackOptions, Meter, Observation

from otel_loop_guard.dialects.record import UNNAMED
from otel_loop_guard.runs.judging.run import Run
from otel_loop_guard.runs.upkeep.table import RunTable
from otel_loop_guard.telemetry.catalog import ACTIVE, LOOP_AGE, STUCK_AGE, STUCK_LISTED, STUCK_SECONDS
from otel_loop_guard.telemetry.sdk_internals import forget_series
from otel_loop_guard.telemetry.series import Cap, Labels, Series, observations

_MOST_STUCK_SERIES = 1000


class Gauges:
    def __init__(self, meter: Meter, cap: Cap) -> None:
        self.tables: weakref.WeakSet[RunTable[Any]] = weakref.WeakSet()
        self.active, self.loop_age = Series(ACTIVE, cap), Series(LOOP_AGE, cap)
        self._stuck_series: set[Labels] = set()
        self.instruments = [
            create(metric.name, [observe], metric.unit, metric.description)
            for create, metric, observe in (
                (meter.create_observable_up_down_counter, ACTIVE, self._active_runs),
                (meter.create_observable_gauge, LOOP_AGE, self._loop_ages),
                (meter.create_observable_gauge, STUCK_AGE, self._stuck_ages),
            )
        ]

    def _open_runs(self) -> list[Run]:
        runs = [run for table in list(self.tables) for run in table.snapshot()]
        return [run for run in runs if (run.detector.total or run.loops) and not run.enforced]

    def _open_loops(self) -> list[tuple[float, Run, str]]:
        """Gives the age, the run and the tool of each loop that is still going."""
        now = monotonic()
        loops = [(run, loop) for run in self._open_runs() if (loop := run.loop) and now < loop.overdue_at]
        return [(now - loop.flagged_at, run, loop.decision.tool) for run, loop in loops]

    def _active_runs(self, options: CallbackOptions) -> Iterable[Observation]:
        counts = dict.copy(self.active)
        for run in self._open_runs():
            labels = self.active.admit((*owner_of(run), run.loop is not None))
            counts[labels] = counts.get(labels, 0) + 1
        return observations(ACTIVE, counts)

    def _loop_ages(self, options: CallbackOptions) -> Iterable[Observation]:
        ages = dict.fromkeys(dict.copy(self.loop_age), 0.0)
        for age, run, _ in self._open_loops():
            labels = self.loop_age.admit(owner_of(run))
            ages[labels] = max(ages.get(labels, 0.0), age)
        return observations(LOOP_AGE, ages)

    def _stuck_ages(self, options: CallbackOptions) -> Iterable[Observation]:
        oldest = heapq.nlargest(STUCK_LISTED, self._open_loops(), key=lambda loop: loop[0])
        ages: dict[Labels, float] = {
            (*owner_of(run), tool, f"{run.info.trace_id:032x}" if run.info.trace_id else None): age
            for age, run, tool in reversed(oldest)
            if age > STUCK_SECONDS
        }
        # The SDK remembers every series that it has seen, and at its limit would stop showing new trace ids.
        self._stuck_series.update(ages)
        if len(self._stuck_series) > _MOST_STUCK_SERIES:
            self._stuck_series.clear()
            forget_series(self.instruments[-1])
        return observations(STUCK_AGE, ages)


def owner_of(run: Run) -> tuple[str, str]:
    """Gives the run's service and agent, as metrics name them."""
    return run.info.resource.service, run.info.agent or UNNAMED
