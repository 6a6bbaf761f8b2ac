"""How a processor learns that an enforcer has already counted the call that a span records."""

import time
from collections import deque

from otel_loop_guard.runs.facts import Facts
from otel_loop_guard.runs.run import Source

_MOST_CLAIMS = 4096
_NANOSECONDS_KEPT = 10 * 10**9  # A tool's span ends just after the tool does.
_CLOCK_SLACK = 10**6


class Claim:
    """A guarded call. Some frameworks have no current span while a tool runs, so any of the ids may be missing."""

    __slots__ = ("call_id", "end", "span_id", "start", "tool", "trace_id")

    def __init__(self, tool: str, trace_id: int, span_id: int, call_id: str | None) -> None:
        self.tool, self.trace_id, self.span_id = tool, trace_id, span_id
        self.call_id = hash(call_id) if call_id else None
        self.start = time.time_ns()
        self.end: int | None = None

    def finish(self) -> None:
        self.end = time.time_ns()

    def covers(self, trace_id: int, facts: Facts, span: Source) -> bool:
        if self.span_id == span.span_id:
            return True
        if self.tool != facts.tool or self.trace_id not in (0, trace_id):
            return False
        if None not in (self.call_id, facts.call_id) and self.call_id != facts.call_id:
            return False
        return self.start - _CLOCK_SLACK <= span.end and (self.end is None or span.start <= self.end)


class Claims:
    def __init__(self) -> None:
        self._claims: deque[Claim] = deque(maxlen=_MOST_CLAIMS)

    def add(self, claim: Claim) -> None:
        self._claims.append(claim)

    def cover(self, trace_id: int, facts: Facts, span: Source) -> bool:
        claims = self._claims
        covered = any(claim.covers(trace_id, facts, span) for claim in reversed(claims.copy()))
        while claims and (end := claims[0].end) is not None and end < span.end - _NANOSECONDS_KEPT:
            claims.popleft()
        return covered
