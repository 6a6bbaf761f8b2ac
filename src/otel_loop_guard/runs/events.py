"""What happens in runs. Telemetry and reports each map these events in one place.

A listener is called while the lock around the runs may be held, so it must not call out of this package.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import msgspec

from otel_loop_guard.guard.decision import Decision, Phase
from otel_loop_guard.guard.entries import Entry
from otel_loop_guard.guard.findings import Finding
from otel_loop_guard.guard.steps import ToolCall
from otel_loop_guard.runs.blind_spots import BlindSpot
from otel_loop_guard.runs.judging.waste import Loop, ModelCall, Source

if TYPE_CHECKING:
    from otel_loop_guard.runs.judging.run import Run

Decisions = Sequence[tuple[Phase, Finding | None]]


class RunEvent(msgspec.Struct, frozen=True, gc=False):
    """Every event derives from this class."""


class RecordSeen(RunEvent, frozen=True):
    """A record was taken for something other than a tool call, which `CallJudged` tells of."""

    service: str
    reason: str


class Evicted(RunEvent, frozen=True):
    """State was dropped early, to stay within a cap."""

    reason: str


class CallJudged(RunEvent, frozen=True):
    run: "Run"
    call: ToolCall
    source: Source
    decisions: Decisions
    """These are the call's two decisions, less any that `LoopStarted` or `BudgetSpent` tells of."""
    blind_spot: BlindSpot | None
    """It is set if some of the call's content is unknown, unless an enforcer saw the call itself."""


class RoundJudged(RunEvent, frozen=True):
    """A step above the level of tools was judged: a run within this one, or an answer of the model."""

    run: "Run"
    step: ToolCall
    source: Source
    entry: Entry
    """What the step was taken for."""


class Unseen(RunEvent, frozen=True):
    """Something other than a call's content could not be seen in this run."""

    run: "Run"
    blind_spot: BlindSpot


class BudgetSpent(RunEvent, frozen=True):
    run: "Run"
    decision: Decision
    source: Source


class LoopStarted(RunEvent, frozen=True):
    run: "Run"
    loop: Loop


class Wasted(RunEvent, frozen=True):
    """A step of a loop brought nothing new."""

    run: "Run"
    loop: Loop
    tool: str
    source: Source
    model_calls: Sequence[tuple[ModelCall, float | None]]
    """These led to the step. Each comes with its cost in US dollars, or `None` if that is unknown."""


class LoopEnded(RunEvent, frozen=True):
    run: "Run"
    loop: Loop


class RunEnded(RunEvent, frozen=True):
    """A run that made a tool call, or that looped, is over."""

    run: "Run"


Listener = Callable[[RunEvent], None]
