"""A run's steps in order, reduced to what makes a repeat or a cycle visible."""

from collections import deque
from collections.abc import Collection
from enum import IntFlag

import msgspec

from otel_loop_guard.guard.steps import ToolCall
from otel_loop_guard.runs.judging.waste import Source

LONGEST = 200
LEAD_IN = 20
"""Of a long run, a strip shows the stretch that begins at least this many steps before its first loop was flagged."""


class Mark(IntFlag):
    """page/report.js has the same numbers."""

    WASTED = 1
    FAILED = 2
    FLAGGED = 4
    UNKNOWN_ARGUMENTS = 8


class Strip(msgspec.Struct, gc=False):
    unit: str
    """A step is a `call` of a tool, a `request`, or a `round`, which is a model's answer or an agent's run."""
    total: int
    wasted: int
    """This and `total` also count the steps that are not shown."""
    first: int
    """This is the number of the first step that is shown, from 1."""
    signatures: list[int]
    """Each step has an index into `tools`. Steps with the same tool and arguments share one."""
    marks: list[int]
    tools: list[str]
    last_time: int
    """The latest step ended at this time, in nanoseconds, or it is 0."""


class _Step(msgspec.Struct, gc=False):
    tool: str
    key: int | None
    source: Source
    failed: bool
    wasted: bool = False


class StripMaker:
    """It holds only the last `most_before_loop` steps until a loop begins, and never more than `LONGEST`."""

    __slots__ = ("_first", "_last", "_last_time", "_most", "_steps", "_total", "_unit", "_wasted")

    def __init__(self, unit: str, most_before_loop: int) -> None:
        self._unit = unit
        self._steps: deque[_Step] = deque()
        self._most = most_before_loop
        self._first, self._total, self._wasted = 1, 0, 0
        self._last: int | None = None
        self._last_time = 0

    def add(self, step: ToolCall, source: Source) -> None:
        self._total += 1
        self._last_time = max(self._last_time, source.end)
        if self._last is None or self._total <= self._last:
            self._steps.append(_Step(step.tool, step.key, source, step.failed))
            if len(self._steps) > self._most:
                self._steps.popleft()
                self._first += 1

    def loop_began(self) -> None:
        if self._last is None:
            self._most, self._last = LONGEST, max(self._first, self._total - LEAD_IN) + LONGEST - 1

    def waste(self, source: Source) -> None:
        self._wasted += 1
        for step in reversed(self._steps):
            if step.source is source:
                step.wasted = True
                return

    def strip(self, flagged: Collection[Source]) -> Strip:
        marks = [
            step.wasted * Mark.WASTED
            + step.failed * Mark.FAILED
            + (step.source in flagged) * Mark.FLAGGED
            + (step.key is None) * Mark.UNKNOWN_ARGUMENTS
            for step in self._steps
        ]
        signatures = [(step.tool, step.key) for step in self._steps]
        # Colours are few and go to the lowest indexes, so the signatures of wasted steps come first.
        wasted = {(step.tool, step.key) for step in self._steps if step.wasted}
        order = sorted(dict.fromkeys(signatures), key=lambda signature: signature not in wasted)
        index = {signature: at for at, signature in enumerate(order)}
        indexes, tools = [index[signature] for signature in signatures], [tool for tool, _ in order]
        return Strip(self._unit, self._total, self._wasted, self._first, indexes, marks, tools, self._last_time)
