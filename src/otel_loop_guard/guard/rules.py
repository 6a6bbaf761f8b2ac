"""What every preset's rules have in common: the history of one run, its budget, and the form of a finding."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

import msgspec

from otel_loop_guard.guard.call import Call
from otel_loop_guard.guard.decision import Code, Summary
from otel_loop_guard.guard.options import Policy

_MOST_CALLS_REMEMBERED = 65_536


class Rule(Enum):
    BUDGET = auto()
    SAME_CALL = auto()
    SAME_RESULT = auto()
    CYCLE = auto()
    SAME_ERROR = auto()
    SAME_KIND_OF_ERROR = auto()
    NOTHING_NEW = auto()
    RECURRENCE = auto()
    ENDLESS_WAIT = auto()
    STILL_LOOPING = auto()
    ALREADY_STALE = auto()


class Step(msgspec.Struct, gc=False):
    """A call in the history."""

    number: int
    turn: int
    tool: str
    key: int | None
    result: int | None
    source: Any
    """The caller's own note on the call, handed back in findings."""
    stale: bool = False

    # The rest is for the `balanced` preset.
    at: float | None = None
    error: int | None = None
    error_kind: int | None = None
    unmasked: int | None = None
    line_count: int = 0
    new_work: bool = False
    """A call that had not been made before, and did not fail."""
    failed: bool = False
    patient: bool = False


class Finding(msgspec.Struct, frozen=True):
    code: Code
    rule: Rule
    tool: str
    count: int
    steps: Sequence[Step] = ()
    """The calls that show it, oldest first."""
    cycle_length: int | None = None


class Rules(ABC):
    """Judges the calls of one run. `before` only asks; `after` and `close_turn` record."""

    __slots__ = ("_calls", "_policy", "_steps", "_unique", "looping", "total")

    def __init__(self, policy: Policy, history: int) -> None:
        self._policy = policy
        self._steps: deque[Step] = deque(maxlen=history)
        self._calls: set[int] = set()
        self._unique = 0
        self.total = 0
        self.looping = False

    @abstractmethod
    def before(self, call: Call, at: float | None) -> Finding | None: ...

    @abstractmethod
    def after(self, call: Call, at: float | None, source: Any) -> Finding | None: ...

    def close_turn(self) -> Finding | None:
        """Says that the calls so far are all that the model asked for in this turn."""
        return None

    @property
    def last(self) -> Step:
        return self._steps[-1]

    def over_budget(self, tool: str) -> Finding | None:
        budget = self._policy.max_calls
        if budget is None or self.total < budget:
            return None
        return Finding(Code.BUDGET_EXHAUSTED, Rule.BUDGET, tool, budget)

    def summary(self) -> Summary:
        budget = self._policy.max_calls
        return Summary(
            total_calls=self.total,
            unique_call_signatures=self._unique,
            budget_remaining=None if budget is None else max(0, budget - self.total),
        )

    def weight(self) -> int:
        """The memory held, in digests."""
        return len(self._calls) + 6 * len(self._steps)

    def lighten(self) -> None:
        """Forgets all but the latest calls. That can delay a finding, and never causes one."""
        self._calls = {step.key for step in self._steps if step.key is not None}

    def _count(self, key: int | None) -> bool:
        """Counts a call, and says whether it is the first of its kind."""
        self.total += 1
        if key in self._calls:
            return False
        self._unique += 1
        if key is not None:
            if len(self._calls) >= _MOST_CALLS_REMEMBERED:
                self._calls.clear()
            self._calls.add(key)
        return True
