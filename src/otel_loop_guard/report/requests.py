"""Counts requests. A looping team with nine turns of its members is 1 of 1 requests, where runs would say 1 of 10."""

from collections import OrderedDict
from dataclasses import dataclass

from otel_loop_guard.dialects.record import Resource
from otel_loop_guard.report.model import Release

_MOST_TRACES = 10_000


@dataclass(slots=True)
class Trace:
    """What one release did in one trace or session. That is at least one request, even if only its parts were seen."""

    release: Release
    whole_runs: int = 0
    looping_runs: int = 0

    def add(self, *, whole_runs: int = 0, looping_runs: int = 0) -> None:
        requests, looping = self._counts()
        self.whole_runs += whole_runs
        self.looping_runs += looping_runs
        requests_now, looping_now = self._counts()
        self.release.requests += requests_now - requests
        self.release.looping_requests += looping_now - looping

    def _counts(self) -> tuple[int, int]:
        requests = max(1, self.whole_runs)
        return requests, min(requests, self.looping_runs)


class RecentTraces:
    def __init__(self) -> None:
        self._traces: OrderedDict[tuple[Resource, int], Trace] = OrderedDict()

    def find(self, release: Release, trace_or_session: int) -> Trace:
        key = release.resource, trace_or_session
        if (trace := self._traces.get(key)) is None:
            trace = self._traces[key] = Trace(release)
            release.requests += 1
            if len(self._traces) > _MOST_TRACES:
                self._traces.popitem(last=False)
        return trace
