"""The runs that a report lists after they have ended."""

import heapq
from collections import deque
from typing import NamedTuple

from otel_loop_guard.report.findings import FoundRun
from otel_loop_guard.report.model import ORDERS, Order, Rank, waste_of
from otel_loop_guard.report.strip import Strip


class Listed(NamedTuple):
    run: FoundRun
    strip: Strip | None


class EndedRuns:
    """With `most`, it keeps that many of the latest, and a quarter as many of the worst by each measure of waste."""

    def __init__(self, most: int | None) -> None:
        self._latest: deque[tuple[int, Listed]] = deque(maxlen=most)
        self._worst: dict[Order, list[tuple[Rank, int, Listed]]] = {order: [] for order in ORDERS} if most else {}
        self._most_worst = max(1, (most or 0) // 4)
        self._added = 0
        self.complete_since = 0
        """No run that has been dropped had a loop after this time, in nanoseconds."""

    def add(self, listed: Listed) -> None:
        self._added += 1
        if len(self._latest) == self._latest.maxlen:
            _, oldest = self._latest[0]
            self.complete_since = max([self.complete_since, *(loop.time_unix_nano for loop in oldest.run.loops)])
        self._latest.append((self._added, listed))
        waste = waste_of(listed.run.loops)
        for order, heap in self._worst.items():
            heapq.heappush(heap, (waste.rank(order), self._added, listed))
            if len(heap) > self._most_worst:
                heapq.heappop(heap)

    def in_order(self) -> list[Listed]:
        """The run that ended first comes first."""
        kept = dict(self._latest) | {number: listed for heap in self._worst.values() for _, number, listed in heap}
        return [kept[number] for number in sorted(kept)]
