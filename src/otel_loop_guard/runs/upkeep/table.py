"""The open runs, within a cap on their number, a cap on their memory and an idle expiry.

Each method does a bounded amount of work, since the application may be waiting for it.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import msgspec

from otel_loop_guard.runs.events import Evicted, Listener
from otel_loop_guard.runs.judging.run import Run

R = TypeVar("R", bound=Run)

_BYTES_PER_RUN = 36_000
"""The memory cap is this times `max_runs`. Past the cap, runs that hold more than this drop their older sketches."""
_FEWEST_BYTES = 7_000_000
_MOST_AT_ONCE = 32
_CALLS_BETWEEN_WEIGHINGS = 8


class _Slot(msgspec.Struct, gc=False):
    last_active: float
    weight: int = 0
    weighed_at: int = 0


class RunTable(Generic[R]):
    """`now` is seconds on any clock that never goes back. `end_run` ends a run that has left the table."""

    def __init__(
        self, listener: Listener, max_runs: int, idle_timeout: float, end_run: Callable[[R], object] = Run.end
    ) -> None:
        self.runs: dict[Hashable, R] = {}
        self.max_runs = max_runs
        self.idle_timeout = idle_timeout
        self._slots: OrderedDict[Hashable, _Slot] = OrderedDict()
        """The least recently active come first."""
        self._spare: OrderedDict[Hashable, None] = OrderedDict()
        """These runs are the first to go when the table is full."""
        self._heavy: OrderedDict[Hashable, None] = OrderedDict()
        self._weight = 0
        self._listener = listener
        self._end_run = end_run

    def snapshot(self) -> list[Run]:
        """Gives the runs that are open. Any thread may call it."""
        return [*self.runs.copy().values()]

    def add(self, run: R, now: float) -> None:
        if len(self.runs) >= self.max_runs:
            self._evict()
        self.runs[run.info.key], self._slots[run.info.key] = run, _Slot(now)

    def touch(self, run: R, now: float) -> None:
        """Notes that the run was just active, and may have grown."""
        key = run.info.key
        self._slots.move_to_end(key)
        slot = self._slots[key]
        slot.last_active = now
        if run.detector.total < slot.weighed_at + _CALLS_BETWEEN_WEIGHINGS:
            return
        weight = run.detector.weight()
        self._weight += weight - slot.weight
        slot.weight, slot.weighed_at = weight, run.detector.total
        if weight > _BYTES_PER_RUN:
            self._heavy[key] = None
            self._heavy.move_to_end(key)
        if self._heavy and self._weight > max(self.max_runs * _BYTES_PER_RUN, _FEWEST_BYTES):
            self._lighten(self._heavy.popitem(last=False)[0])

    def set_spare(self, run: R, is_spare: bool) -> None:
        if is_spare:
            self._spare[run.info.key] = None
        elif self._spare:
            self._spare.pop(run.info.key, None)

    def remove(self, key: Hashable) -> R | None:
        if (run := self.runs.pop(key, None)) is not None:
            self._weight -= self._slots.pop(key).weight
            self._heavy.pop(key, None)
            self._spare.pop(key, None)
        return run

    def end(self, key: Hashable) -> None:
        if (run := self.remove(key)) is not None:
            self._end_run(run)

    def expire(self, now: float, is_busy: Callable[[R, float], bool] = lambda run, quiet: False) -> bool:
        """Ends some of the idle runs, and says whether there may be more.

        `is_busy` is given a run and the seconds for which it has been quiet, and says whether a call is under way.
        """
        for _ in range(min(_MOST_AT_ONCE, len(self._slots))):
            key, slot = next(iter(self._slots.items()))
            if now - slot.last_active < self.idle_timeout:
                return False
            if is_busy(self.runs[key], now - slot.last_active):
                slot.last_active = now
                self._slots.move_to_end(key)
            else:
                self.end(key)
        return bool(self._slots)

    def end_all(self) -> None:
        while self._slots:
            self.end(next(iter(self._slots)))

    def _evict(self) -> None:
        """A run that is in a loop is spared if possible, since its loop would be announced again."""
        if self._spare:
            self.end(next(iter(self._spare)))
            return
        for _ in range(_MOST_AT_ONCE):
            if self.runs[key := next(iter(self._slots))].loop is None:
                break
            self._slots.move_to_end(key)
        if self.runs[key].detector.total or self.runs[key].has_rounds:
            self._listener(Evicted("runs"))
        self.end(key)

    def _lighten(self, key: Hashable) -> None:
        detector, slot = self.runs[key].detector, self._slots[key]
        detector.lighten()
        self._weight += detector.weight() - slot.weight
        slot.weight = detector.weight()
        self._listener(Evicted("lines"))
