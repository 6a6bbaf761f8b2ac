"""Judges the steps of one run, under whichever preset."""

from itertools import islice
from typing import Any

from otel_loop_guard.guard.balanced import Balanced
from otel_loop_guard.guard.cuts import SHORTEST_LIMIT, CutFinder
from otel_loop_guard.guard.decision import Code, Summary
from otel_loop_guard.guard.entries import Entry
from otel_loop_guard.guard.findings import Finding, Pattern
from otel_loop_guard.guard.memory import Memory
from otel_loop_guard.guard.options import Policy
from otel_loop_guard.guard.steps import ToolCall
from otel_loop_guard.guard.strict import Strict
from otel_loop_guard.guard.tuning import COMPARED_STEPS

_CALLS_REMEMBERED = 512
_EMPTY_BYTES = 1500
_BYTES_PER_ENTRY = 400
_BYTES_PER_SKETCH = 500


class Detector:
    """`before` only asks. `after` and `close_turn` record, and give a finding for a loop's start and each later step.

    `at` is a step's start in seconds, on a clock that stops while the model thinks.
    """

    __slots__ = ("_budget", "_calls", "_cuts", "_has_open_turn", "_preset", "_unique", "total")

    def __init__(self, policy: Policy) -> None:
        self._preset = Balanced(policy) if policy.balanced else Strict(policy)
        self._budget = policy.max_calls
        self._calls = Memory(_CALLS_REMEMBERED)
        self._cuts = CutFinder()
        self._has_open_turn = False
        self._unique = 0
        self.total = 0

    @property
    def looping(self) -> bool:
        return self._preset.looping

    @property
    def last(self) -> Entry:
        return self._preset.entries[-1]

    def before(self, step: ToolCall, at: float | None = None) -> Finding | None:
        return None if step.key is None else self._preset.before(step, at)

    def after(
        self, step: ToolCall, at: float | None = None, source: Any = None, seconds: float = 0.0
    ) -> Finding | None:
        """`source` is the caller's own note on the step, and `seconds` is how long the step took."""
        if step.cut_length >= SHORTEST_LIMIT:
            step = self._cuts.checked(step)
        is_new = step.key is None or not self._calls.add(step.key)
        self.total += 1
        self._has_open_turn = True
        self._unique += is_new
        return self._preset.after(Entry(step, self.total, at, seconds, source, is_new))

    def after_unseen(self) -> None:
        """Records a step of which nothing is known, and which may have been progress. It counts as no call."""
        self._has_open_turn = True
        self._preset.after(Entry(ToolCall("", None, unknown="absent"), self.total))

    def close_turn(self) -> Finding | None:
        """Says that the steps so far are all that the model asked for in this turn."""
        if not self._has_open_turn:
            return None
        self._has_open_turn = False
        return self._preset.close_turn()

    def conclude(self) -> Finding | None:
        """Says that the run is over, which ends its last turn. A loop that the last steps got out of is over too."""
        finding = self.close_turn()
        self._preset.conclude()
        return finding

    def over_budget(self, tool: str, running: int = 0) -> Finding | None:
        """`running` calls have been allowed and are not yet recorded."""
        if self._budget is None or self.total + running < self._budget:
            return None
        return Finding(Code.BUDGET_EXHAUSTED, Pattern.BUDGET, tool, self._budget, evidence=None)

    def summary(self) -> Summary:
        remaining = None if self._budget is None else max(0, self._budget - self.total)
        return Summary(total_calls=self.total, unique_call_signatures=self._unique, budget_remaining=remaining)

    def weight(self) -> int:
        """About how many bytes it holds. At default options that stays under 20,000, however long the run."""
        entries = sum(_BYTES_PER_ENTRY + _sketch_bytes(entry.step) for entry in self._preset.entries)
        return _EMPTY_BYTES + entries + self._calls.size + self._preset.weight()

    def lighten(self) -> None:
        """Forgets what all but the last few steps were like, which may delay a finding. A loop forgets nothing."""
        entries = self._preset.entries
        for entry in islice(entries, 0 if self.looping else max(0, len(entries) - COMPARED_STEPS // 2)):
            entry.step = entry.step.without_sketches()


def _sketch_bytes(step: ToolCall) -> int:
    if (outcome := step.outcome) is None:
        return 0
    return _BYTES_PER_SKETCH + len(step.attempt.words) + len(outcome.phrases) + len(outcome.figures)
