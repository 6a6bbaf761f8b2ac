"""What one run has seen: its last steps in some detail, and a few bytes for each of some hundreds before them."""

import math
from typing import NamedTuple

from otel_loop_guard.guard.compare import compare
from otel_loop_guard.guard.entries import Entry, Kind
from otel_loop_guard.guard.evidence import Asked, Between, Evidence
from otel_loop_guard.guard.memory import Memory
from otel_loop_guard.guard.noise import Noise
from otel_loop_guard.guard.options import Policy, ToolPolicy
from otel_loop_guard.guard.table import Row, row_for
from otel_loop_guard.guard.tuning import (
    COMPARED_STEPS,
    FAMILIAR,
    GLANCE,
    IDLE_SECONDS,
    LONGEST_CHAIN,
    RELIEF,
    REMEMBERED,
    SECOND_LOOK,
    THIRD_LOOK,
    WIDEST_WINDOW,
)

_BYTES_PER_WAIT = 300
_STALE = (Kind.WAIT, Kind.REPEAT)


class Link(NamedTuple):
    """A likeness to an earlier step, the row that applies to it, and what that comes to."""

    earlier: Entry
    evidence: Evidence
    row: Row
    weight: float
    score: float


class History:
    __slots__ = (
        "_has_paused",
        "_last_start",
        "_longest_drought",
        "_noise",
        "_results",
        "_second_looks",
        "_turn_drought",
        "_window",
        "drought",
        "entries",
        "policy",
        "turn",
        "waiting",
    )

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.entries: list[Entry] = []
        self.turn = 1
        self.drought = 0.0
        """The turns that have brought no news. An exact repeat counts for more than a loose one."""
        self.waiting: list[Entry] = []
        """The steps that have waited since the last news."""
        self._window = min(max(COMPARED_STEPS, policy.max_cycle_length * policy.cycle_threshold), WIDEST_WINDOW)
        self._longest_drought = policy.highest_threshold
        """The drought is capped, so that news can end even a long loop."""
        self._noise = Noise()
        self._results = Memory(REMEMBERED)
        self._second_looks = Memory(REMEMBERED)
        """The exact repeats since anything last may have changed."""
        self._turn_drought: float | None = None
        self._last_start = math.inf
        self._has_paused = False
        """The run has slept or stood idle since the last news."""

    def add(self, entry: Entry) -> None:
        step = entry.step
        self.place(entry)
        if step.outcome is not None and (step.outcome.figures or step.outcome.uuids):
            self._noise.learn(entry, self.entries)
        if step.waits or (entry.at is not None and self._last_start + IDLE_SECONDS <= entry.at):
            self._has_paused = True
        self._last_start = math.inf if entry.at is None else entry.at
        mark = (step.result or 0) ^ (entry.attempt or 0)
        entry.is_exact_repeat = step.key is not None and step.result is not None and self._results.add(mark)
        is_repeat = entry.is_exact_repeat or (step.result is None and not entry.is_first_try)

        link = self.best_link(entry) if self.entries else None
        if link is not None and (link.evidence.asked is Asked.SAME or link.weight or not is_repeat):
            entry.kind, entry.row, entry.evidence, entry.score = link.row.kind, link.row.name, link.evidence, link.score
            entry.like = link.earlier.number
            if link.score:
                entry.earlier, entry.depth = link.earlier, link.earlier.depth + 1
        elif is_repeat:  # Its last try has left the window, as in a long round of polling or rereading.
            has_waited = self._has_paused or entry.outcome.is_unfinished
            entry.kind, entry.row = Kind.WAIT if has_waited else Kind.REPEAT, "seen before"
        entry.stale = entry.kind in _STALE
        self._count(entry, mark, link.weight if link else 0.0)
        if self.drought or self._turn_drought:
            entry.drought = min(self.drought + (self._turn_drought or 0.0), self._longest_drought)
        if self.entries and not self.entries[-1].stale:
            self.entries[-1].source = None  # Only a stale step can be wasted.
        if len(self.entries) >= COMPARED_STEPS:
            self._make_room()
        self.entries.append(entry)

    def place(self, entry: Entry) -> None:
        """Fills in where a step stands in the run, without recording it."""
        step = entry.step
        entry.turn, entry.failed = self.turn, step.failed
        entry.attempt = self._noise.attempt_of(step) if step.attempt.own_key else step.key
        if (outcome := step.outcome) is not None:
            entry.wording = outcome.wording
            entry.failed = step.failed or (outcome.is_failure and step.level == "tool")
        last = None
        if not entry.is_first_try or entry.attempt != step.key:
            last = next((old for old in reversed(self.entries) if old.attempt == entry.attempt), None)
            entry.is_first_try = entry.is_first_try and last is None
        elif entry.failed and self.entries:
            last = self.entries[-1]  # A retry may differ a little from the try before, or have unknown arguments.
        if last is not None and entry.at is not None and last.at is not None:
            entry.pause = entry.at - last.at

    def best_link(self, entry: Entry) -> Link | None:
        """The likeness that adds up to the most, unless the same attempt shows that this is news or a wait."""
        best = None
        for earlier, evidence in compare(entry, self.entries, self._noise.meters):
            link = self._link(earlier, evidence, self.policy.for_tool(entry.tool))
            if evidence.asked is Asked.SAME and link.row.kind is not Kind.REPEAT:
                return link
            if best is not None and best.evidence.asked is Asked.SAME and evidence.between is Between.WORK:
                continue  # After an edit, a test is compared with its own last run, and not with a similar command.
            if best is None or (link.weight and link.score > best.score):
                best = link
        return best

    def close_turn(self) -> bool:
        """Ends the turn, and says whether it added to the drought."""
        added, self._turn_drought = self._turn_drought, None
        if added is None:
            return False
        self.turn += 1
        self.drought = min(self.drought + added, self._longest_drought)
        return added > 0

    def spend(self) -> None:
        """Forgets the evidence of a loop that is over, so that a second one has to show itself in full."""
        del self.entries[:-1]
        self._second_looks.clear()
        self.drought = 0.0

    def weight(self) -> int:
        return self._results.size + self._second_looks.size + _BYTES_PER_WAIT * len(self.waiting)

    def _link(self, earlier: Entry, evidence: Evidence, options: ToolPolicy) -> Link:
        row = row_for(evidence)
        if row.doubt is None:  # A wait neither adds to the score nor clears it.
            return Link(earlier, evidence, row, 0.0, earlier.score if row.kind is Kind.WAIT else 0.0)
        if not (threshold := _threshold(evidence, options)):
            return Link(earlier, evidence, row, 0.0, 0.0)
        weight, last = 1 / (row.doubt * (threshold - 1)), self.entries[-1]
        # A script may go round several calls, and they all add to one score.
        so_far = last.score if evidence.is_same_turn and last.row == row.name else earlier.score
        return Link(earlier, evidence, row, weight, so_far + weight)

    def _count(self, entry: Entry, mark: int, weight: float) -> None:
        """Adds the step to the drought. A batch adds what its least repetitive call does: nothing, if that is new."""
        added = 0.0
        if not entry.stale or entry.may_be_progress:
            self._second_looks.clear()
        if not entry.stale:
            self.drought *= 1 if entry.failed else RELIEF
            self.waiting.clear()
            self._has_paused = entry.step.waits
        elif entry.kind is Kind.WAIT:
            self.waiting.append(entry)
        elif entry.evidence is not None and entry.evidence.is_same_turn:
            return
        elif entry.step.result is not None:
            added = self._drought_of(entry, mark, weight)
        self._turn_drought = added if self._turn_drought is None else min(added, self._turn_drought)

    def _drought_of(self, entry: Entry, mark: int, weight: float) -> float:
        is_third_look = entry.is_exact_repeat and self._second_looks.add(mark)
        if not weight:
            return THIRD_LOOK if is_third_look else GLANCE
        added = THIRD_LOOK if is_third_look else FAMILIAR if entry.is_first_try else SECOND_LOOK
        # A 503 that its row allows six tries must not be flagged as a drought at the fourth.
        pace = weight * (self.policy.for_tool(entry.tool).no_progress_threshold or 0)
        return added if pace >= 1 else min(added, pace)

    def _make_room(self) -> None:
        entries = self.entries
        compared = max(COMPARED_STEPS, self._window // 2)  # It takes in a lap of the longest cycle.
        if len(entries) >= compared:
            older = entries[-compared]
            older.step = older.step.without_sketches()
        if len(entries) >= self._window:
            # An entry that leaves the window may live on as evidence, so its chain must not be endless.
            oldest = entries.pop(0)
            oldest.evidence = None
            if oldest.score >= 1 or oldest.depth % LONGEST_CHAIN == 0:
                oldest.earlier = None


def _threshold(evidence: Evidence, options: ToolPolicy) -> int | None:
    """The option that says how many exact repeats of this kind are a loop."""
    if evidence.is_unknown:
        return options.repeat_threshold
    if evidence.failed and options.error_threshold:
        return options.error_threshold
    if evidence.asked is not Asked.SAME:
        return None if evidence.failed else options.no_progress_threshold
    if evidence.between is Between.NOTHING or evidence.is_same_turn:
        return options.stagnation_threshold
    return options.recurrence_threshold and max(options.recurrence_threshold, options.stagnation_threshold or 0)
