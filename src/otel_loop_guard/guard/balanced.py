"""The `balanced` preset: a loop is one answer that keeps coming back, or a long stretch in which nothing new does.

A step goes one way. `sketches` has reduced it to digests, `compare` sets those beside the recent steps, `table`
says what each likeness counts for, `history` adds that up, and `diagnosis` names the loop. This module follows the loop
from there to its end, so that it is announced once.
"""

from dataclasses import dataclass
from itertools import pairwise

from msgspec.structs import replace

from otel_loop_guard.guard import diagnosis
from otel_loop_guard.guard.decision import Code
from otel_loop_guard.guard.entries import Entry, Kind
from otel_loop_guard.guard.findings import Finding, Pattern
from otel_loop_guard.guard.history import History
from otel_loop_guard.guard.memory import Memory
from otel_loop_guard.guard.options import Policy
from otel_loop_guard.guard.steps import ToolCall
from otel_loop_guard.guard.tuning import LOOP_IS_OVER, REMEMBERED


@dataclass(slots=True)
class _Loop:
    finding: Finding
    turn: int
    tolerance: int
    """This many fresh calls may come between its repeats, as the edits do between runs of a test that keeps failing."""
    calls: int
    wording: int | None
    """A digest of the repeated answer without its numbers."""
    refused: Memory
    """The attempts that have proved stale since anything last changed."""
    fresh_calls: int = 0


def _is_unknown_try(old: Entry, step: ToolCall) -> bool:
    return old.attempt == step.key and old.step.result is None


class Balanced:
    __slots__ = ("_has_unknown", "_history", "_loop", "entries", "looping")

    def __init__(self, policy: Policy) -> None:
        self._history = History(policy)
        self._loop: _Loop | None = None
        self.entries = self._history.entries
        self.looping = False
        self._has_unknown = False
        """Some result was unknown. Until then, only a loop that has begun can refuse a call."""

    def before(self, step: ToolCall, at: float | None) -> Finding | None:
        """Refuses a call that has proved stale in the current loop, or that would make a loop whatever it returned."""
        history, loop = self._history, self._loop
        if loop is None and not (self._has_unknown and any(_is_unknown_try(old, step) for old in self.entries)):
            return None
        unanswered = Entry(replace(step, result=None, outcome=None), 0, at, is_first_try=False)
        history.place(unanswered)
        link = history.best_link(unanswered)
        has_waited = link is not None and link.row.kind is Kind.WAIT
        if loop is not None and unanswered.attempt in loop.refused:
            if has_waited and loop.finding.pattern is not Pattern.ENDLESS_WAIT:
                return None
            pattern, count, evidence = Pattern.ALREADY_STALE, loop.calls, loop.finding.evidence
        elif link is not None and link.score >= diagnosis.LOOP and not has_waited:
            pattern, count, evidence = Pattern.SAME_CALL, link.earlier.depth + 1, "arguments_only"
        else:
            return None
        return Finding(Code.REPEATED_CALL, pattern, step.tool, count, evidence=evidence, level=step.level)

    def after(self, entry: Entry) -> Finding | None:
        self._history.add(entry)
        self._has_unknown = self._has_unknown or entry.step.result is None
        if self._loop is not None:
            return self._follow(self._loop, entry)
        return self._begin(diagnosis.after_a_step(self._history)) if entry.stale else None

    def close_turn(self) -> Finding | None:
        if not self._history.close_turn() or self._loop is not None:
            return None
        return self._begin(diagnosis.after_a_turn(self._history))

    def conclude(self) -> None:
        """Counts a run as recovered if its last calls were new, though too few to end the loop had it gone on."""
        if self._loop is not None and self._loop.fresh_calls > self._loop.tolerance:
            self._end()

    def weight(self) -> int:
        return self._history.weight()

    def _begin(self, finding: Finding | None) -> Finding | None:
        if finding is None:
            return None
        fresh = [entry.number for entry in self.entries if not entry.stale]
        repeats = [entry.number for entry in finding.steps if entry.stale]
        gap = max((sum(a < number < b for number in fresh) for a, b in pairwise(repeats)), default=0)
        refused = Memory(REMEMBERED)
        for entry in finding.steps:
            if entry.number >= max(fresh, default=0) and entry.attempt is not None:
                refused.add(entry.attempt)
        self._loop = _Loop(
            finding=replace(finding, steps=()),
            turn=self._history.turn,
            tolerance=2 * gap,
            calls=len(finding.steps),
            wording=finding.steps[-1].wording,
            refused=refused,
        )
        self.looping = True
        return finding

    def _follow(self, loop: _Loop, entry: Entry) -> Finding | None:
        found, history = loop.finding, self._history
        history.waiting.clear()
        has_waited = entry.kind is Kind.WAIT and (entry.evidence is None or entry.evidence.has_waited)
        if has_waited and found.pattern is not Pattern.ENDLESS_WAIT:
            return None  # An agent that starts to wait wastes nothing, though it has yet to get anywhere.
        if entry.stale:
            loop.calls, loop.fresh_calls = loop.calls + 1, 0
            if entry.attempt is not None:
                loop.refused.add(entry.attempt)
            return replace(found, pattern=Pattern.STILL_LOOPING, tool=entry.tool, count=loop.calls, steps=[entry])
        loop.refused.clear()
        # The rest of the batch that began the loop is no recovery. Nor is a new query that gets the same old answer.
        has_moved = entry.evidence is not None and entry.evidence.has_cause
        if entry.turn > loop.turn and (has_moved or entry.wording is None or entry.wording != loop.wording):
            loop.fresh_calls += 1
            if loop.fresh_calls > loop.tolerance and (history.drought <= LOOP_IS_OVER or has_moved):
                self._end()
        return None

    def _end(self) -> None:
        self._history.spend()
        self._loop, self.looping = None, False
