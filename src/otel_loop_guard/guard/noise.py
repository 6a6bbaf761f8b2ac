"""Learns which numbers and UUIDs are noise in one run. `sketches` has already removed timestamps and plain ids."""

from collections.abc import Sequence

from otel_loop_guard.guard.entries import Entry
from otel_loop_guard.guard.memory import DIGEST_BYTES, Memory
from otel_loop_guard.guard.movement import meters_among
from otel_loop_guard.guard.sketches import figures_of
from otel_loop_guard.guard.steps import ToolCall
from otel_loop_guard.guard.tuning import MOST_FIGURES, REMEMBERED


class Noise:
    __slots__ = ("_uuids", "meters")

    def __init__(self) -> None:
        self.meters: tuple[int, ...] = ()
        """The labels of numbers that change with every call, such as a budget in the header of each result."""
        self._uuids: Memory | None = Memory(REMEMBERED)
        """The UUIDs that results have given. It is `None` once there have been too many to know them all."""

    def attempt_of(self, step: ToolCall) -> int | None:
        """The key of a call that has a UUID, or a digest of the rest if the model made the UUID up."""
        is_made_up = self._uuids is not None and step.attempt.own_key not in self._uuids
        return step.attempt.without_key if is_made_up else step.key

    def learn(self, entry: Entry, recent: Sequence[Entry]) -> None:
        outcome = entry.outcome
        if outcome.uuids and self._uuids is not None:
            self._uuids.extend(outcome.uuids)
            if len(outcome.uuids) >= MOST_FIGURES * DIGEST_BYTES or self._uuids.is_full:
                self._uuids = None
        if len(recent) < 2 or not (outcome.figures and recent[-1].outcome.figures and recent[-2].outcome.figures):
            return
        steps = [*recent[-2:], entry]
        attempts, answers = {step.attempt for step in steps}, {(step.tool, step.wording) for step in steps}
        if len(attempts) == len(answers) == len(steps):
            figures = [figures_of(step.outcome) for step in steps]
            # A budget keeps falling whatever is asked, so a number that stalls or turns back is no meter.
            untested = [label for label in self.meters if not all(label in each for each in figures)]
            self.meters = (*untested, *meters_among(*figures))[-MOST_FIGURES:]
