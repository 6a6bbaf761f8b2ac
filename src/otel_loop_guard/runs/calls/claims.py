"""How a processor learns that an enforcer has already counted the step that a span records.

Some frameworks have no current span while a tool runs, and some spans have no call id, so the two are matched by
whatever both know. A claim covers one span at most, and only a span that something besides its name ties to the call.
"""

import time
from collections import OrderedDict, deque
from collections.abc import Callable

from otel_loop_guard.dialects.facts import AgentSpan, Call
from otel_loop_guard.guard.steps import ToolCall
from otel_loop_guard.runs.judging.run import RunInfo
from otel_loop_guard.runs.judging.waste import Source
from otel_loop_guard.runs.tree.node import Node

HANDOFF = "\0handoff"
"""This and an agent's name take the place of a tool's name in the claim of a run that ended in a handoff."""
ANSWER = "\0answer"
"""This takes the place of a tool's name in the claim of an answer that a validator sent back to the model."""

_MOST_TOOLS = 4096
_MOST_CLAIMS_OF_A_TOOL = 256
_MOST_ANCESTORS = 8
_NANOSECONDS_KEPT = 300 * 10**9  # A call that has no span is known only when the next model call ends.
_CLOCK_SLACK = 10**6


class Claim:
    """`trace_id` and `span_id` are those of the span that was current, and 0 if there was none."""

    __slots__ = ("call_id", "end", "info", "result", "span_id", "start", "tool", "trace_id")

    def __init__(
        self, tool: str, source: Source, info: RunInfo, call_id: str | None = None, finished: bool = False
    ) -> None:
        self.tool, self.call_id = tool, call_id or None
        self.info = info
        """This is whose the enforcer's run is. The span that the claim covers fills in what the enforcer lacks."""
        self.trace_id, self.span_id, self.start = source.trace_id, source.span_id, source.start
        self.end = source.end if finished else None
        self.result: int | None = None
        """This is the digest of the call's result, once it has succeeded."""

    def finish(self) -> None:
        self.end = self.end or time.time_ns()

    def overlaps(self, span: Node | Source) -> bool:
        return self.start - _CLOCK_SLACK <= span.end and (self.end is None or span.start - _CLOCK_SLACK <= self.end)

    def covers(self, call: ToolCall, span: Node) -> bool:
        if self.call_id is not None and type(span.fact) is Call and span.fact.call_id:
            return self.call_id == span.fact.call_id and bool(self.trace_id or self.overlaps(span))
        if not self.overlaps(span):
            return False
        if self._was_made_around(span):
            return True
        is_within = self.end is not None and span.start - _CLOCK_SLACK <= self.start
        return is_within and (None in (self.result, call.result) or self.result == call.result)

    def _was_made_around(self, span: Node) -> bool:
        """Says whether the span was the current one, or began under it with no agent in between."""
        node: Node | None = span
        for _ in range(_MOST_ANCESTORS):
            if node is None or (node is not span and type(node.look()) in (AgentSpan, Call)):
                break
            if self.span_id in (node.key[1], node.parent_id):
                return True
            node = node.parent if self.span_id else None
        return False


class Claims:
    """Only one thread at a time may use these."""

    def __init__(self) -> None:
        self._claims: OrderedDict[tuple[int, str], deque[Claim]] = OrderedDict()

    def add(self, claim: Claim) -> None:
        key = claim.trace_id, claim.tool
        self._claims.setdefault(key, deque(maxlen=_MOST_CLAIMS_OF_A_TOOL)).append(claim)
        self._claims.move_to_end(key)
        if len(self._claims) > _MOST_TOOLS:
            self._claims.popitem(last=False)

    def take_call(self, call: ToolCall, span: Node, info: RunInfo) -> bool:
        """Says whether an enforcer has counted the call, and uses up its claim.

        Like calls that overlap could each cover another's span, so a claim that was made in the span goes first.
        """
        if self._take(span.trace_id, call.tool, info, lambda c: c.span_id == span.span_id and c.covers(call, span)):
            return True
        return self._take(span.trace_id, call.tool, info, lambda claim: claim.covers(call, span))

    def take_round(self, kind: str, span: Node | Source, info: RunInfo) -> bool:
        """Does the same for a `HANDOFF` or an `ANSWER`."""
        return self._take(span.trace_id, kind, info, lambda claim: claim.overlaps(span))

    def sweep(self) -> None:
        oldest = time.time_ns() - _NANOSECONDS_KEPT
        for key, claims in list(self._claims.items()):
            while claims and (end := claims[0].end) is not None and end < oldest:
                claims.popleft()
            if not claims:
                del self._claims[key]

    def _take(self, trace_id: int, tool: str, info: RunInfo, covers: Callable[[Claim], bool]) -> bool:
        for key in (trace_id, tool), (0, tool):
            if (claim := next(filter(covers, reversed(self._claims.get(key, ()))), None)) is not None:
                claim.info.fill_in(info)
                self._claims[key].remove(claim)
                if not self._claims[key]:
                    del self._claims[key]
                return True
        return False
