"""How a processor learns that an enforcer has already counted the call that a span records.

Some frameworks have no current span while a tool runs, and some spans have no call id, so the two are matched by
whatever both know: the tool, the trace, the call id and the time.
"""

import time
from collections import OrderedDict, deque
from collections.abc import Iterable

from otel_loop_guard.runs.facts import Facts
from otel_loop_guard.runs.run import Source

_MOST_TOOLS = 4096
_MOST_CLAIMS_OF_A_TOOL = 1024
_MOST_CALL_IDS = 8192
_NANOSECONDS_KEPT = 10 * 10**9  # A tool's span ends just after the tool does.
_CLOCK_SLACK = 10**6

_in_counted_runs: OrderedDict[int, None] = OrderedDict()


class Claim:
    """A guarded call. `trace_id` is 0 if unknown."""

    __slots__ = ("call_id", "end", "measured", "start", "tool", "trace_id")

    def __init__(self, tool: str, trace_id: int, call_id: str | None, measured: bool) -> None:
        self.tool, self.trace_id, self.measured = tool, trace_id, measured
        self.call_id = hash(call_id) if call_id else None
        self.start = time.time_ns()
        self.end: int | None = None

    @property
    def covers_run(self) -> bool:
        return self.measured or self.call_id in _in_counted_runs

    def finish(self) -> None:
        self.end = time.time_ns()

    def covers(self, call_id: int | None, span: Source) -> bool:
        if self.call_id is not None and call_id is not None:
            if self.call_id != call_id:
                return False
            if self.trace_id:
                return True
        return self.start - _CLOCK_SLACK <= span.end and (self.end is None or span.start <= self.end)


def claim_run(call_ids: Iterable[str]) -> None:
    """For an enforcer that keeps no runs. It never hears of one that crashes, which the processor must then count."""
    _in_counted_runs.update(dict.fromkeys(map(hash, call_ids)))
    while len(_in_counted_runs) > _MOST_CALL_IDS:
        _in_counted_runs.popitem(last=False)


class Claims:
    """Not thread-safe."""

    def __init__(self) -> None:
        self._claims: OrderedDict[tuple[int, str | None], deque[Claim]] = OrderedDict()

    def add(self, claim: Claim) -> None:
        key = claim.trace_id, claim.tool
        claims = self._claims.setdefault(key, deque(maxlen=_MOST_CLAIMS_OF_A_TOOL))
        claims.append(claim)
        _drop_old(claims, claim.start)
        self._claims.move_to_end(key)
        if len(self._claims) > _MOST_TOOLS:
            self._claims.popitem(last=False)

    def find(self, trace_id: int, facts: Facts, span: Source) -> Claim | None:
        for key in ((trace_id, facts.tool), (0, facts.tool)):
            for claim in reversed(self._claims.get(key, ())):
                if claim.covers(facts.call_id, span):
                    return claim
        return None

    def sweep(self) -> None:
        now = time.time_ns()
        for key, claims in list(self._claims.items()):
            _drop_old(claims, now)
            if not claims:
                del self._claims[key]


def _drop_old(claims: deque[Claim], now: int) -> None:
    while claims and (end := claims[0].end) is not None and end < now - _NANOSECONDS_KEPT:
        claims.popleft()
