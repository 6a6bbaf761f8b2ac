"""A step in its run, and what it was taken for."""

from collections.abc import Iterator
from enum import Enum
from typing import Any

import msgspec

from otel_loop_guard.guard.evidence import Asked, Evidence, Movement
from otel_loop_guard.guard.steps import NO_OUTCOME, Cause, Outcome, ToolCall


class Kind(Enum):
    NEWS = "news"
    """The run had not seen this answer."""
    WORK = "work"
    """The answer is familiar, but the call did something new."""
    WAIT = "wait"
    REPEAT = "repeat"


class Entry(msgspec.Struct, gc=False, eq=False):
    """Under `strict`, only the fields up to `stale` are used."""

    step: ToolCall
    number: int
    at: float | None = None
    seconds: float = 0.0
    source: Any = None
    """The caller's own note on the step."""
    is_first_try: bool = True
    """The run had not made this call before."""
    stale: bool = False
    """It brought nothing new."""
    turn: int = 0
    attempt: int | None = None
    """The step's key, unless the model made up a fresh key for the call. Then it is a digest of the rest."""
    wording: int | None = None
    """A digest of the result without its numbers. A long cycle is named by these, after the sketches are dropped."""
    failed: bool = False
    """The call is marked as failed, or its result says so."""
    is_exact_repeat: bool = False
    """The run had already got this very result from this very call."""
    pause: float = 0.0
    """The seconds since the same attempt was last made."""
    kind: Kind = Kind.NEWS
    row: str = "new answer"
    """The name of the row of the table that decided its kind."""
    evidence: Evidence | None = None
    like: int | None = None
    """The number of the step that the evidence is about."""
    earlier: "Entry | None" = None
    """That step, if this one adds to its score."""
    depth: int = 1
    """The number of steps in its chain of repeats."""
    score: float = 0.0
    """What that chain adds up to. A score of 1 is a loop."""
    drought: float = 0.0
    """What the run's drought comes to if the turn ends with this step."""

    @property
    def tool(self) -> str:
        return self.step.tool

    @property
    def unknown(self) -> Cause | None:
        return self.step.unknown

    @property
    def outcome(self) -> Outcome:
        """It is empty if nothing of the result is known, or if the sketches have been dropped."""
        return self.step.outcome or NO_OUTCOME

    @property
    def may_be_progress(self) -> bool:
        """Even a stale step may be: a count that rose by one, or a small change to a file that got the same receipt."""
        if not self.stale or (evidence := self.evidence) is None:
            return not self.stale
        is_small_change = evidence.asked is Asked.REWORDED and self.is_first_try and not self.failed
        return evidence.movement is Movement.COUNT or (is_small_change and not evidence.is_answer)

    def chain(self) -> Iterator["Entry"]:
        """This entry and those that it repeats, newest first."""
        entry: Entry | None = self
        while entry is not None:
            yield entry
            entry = entry.earlier
