"""The turn clock, which tells where one turn of a run ends and the next begins, and what led to each.

Each step is compared only with the step before it, so a span with a wrong timestamp splits one turn at worst.
Times are in nanoseconds, and 0 if unknown.
"""

from collections.abc import Hashable

from otel_loop_guard.dialects.facts import Usage
from otel_loop_guard.runs.judging.waste import ModelCall, Source

_LONGEST_GAP_IN_A_BATCH = 2 * 10**9
_MOST_MODEL_CALLS = 32


class Turns:
    """A call begins a turn if a model call came since the current turn began.

    In a run with no model spans the only evidence is time, and calls that overlap share a turn.
    """

    __slots__ = (
        "_began",
        "_busy_until",
        "_is_due",
        "_label",
        "_last",
        "_led_to_next",
        "_led_to_turn",
        "_model_end",
        "_model_start",
        "_thinking",
        "_thought",
    )

    def __init__(self) -> None:
        self._began = self._busy_until = self._model_start = self._model_end = 0
        self._is_due = True
        """The next call begins a turn."""
        self._label: Hashable = None
        self._last: ModelCall | None = None
        self._led_to_turn: list[ModelCall] | None = None
        self._led_to_next: list[ModelCall] = []
        self._thinking = 0
        """The model has taken this long since the last call."""
        self._thought = 0

    def overlaps_model(self, start: int, end: int) -> bool:
        """Spans that overlap record one model call: a wrapper and its client, or two instrumentations.

        If the last model call's tools ran before this span began, this is a new call, even if the last span was open.
        """
        is_overlap = start < self._model_end and end > self._model_start
        return is_overlap and not self._model_start < self._began <= self._busy_until <= start

    def model_began(self, start: int, end: int = 0) -> bool:
        """Says whether the model call came after the current turn, which is then over. An open one has no end."""
        if not start or start == self._model_start or self.overlaps_model(start, end or self._model_end):
            return False
        self._model_start = self._model_end = start
        self._last = None
        if self._is_due or (start <= self._began and (not end or self._began <= end)):
            return False
        self._is_due = True
        return True

    def model_ended(self, start: int, end: int, model: str | None, usage: Usage | None) -> ModelCall | None:
        """Gives the model call, unless another span has already recorded it."""
        taken = max(0, end - max(start, self._model_end))
        self._thinking += taken
        self._model_end += taken
        if (last := self._last) is not None and start:
            last.seconds += taken / 1e9
            last.model = last.model or model
            if usage and (last.usage is None or usage.tokens > last.usage.tokens):
                last.usage = usage
            return None
        self._last = ModelCall(model, usage, taken / 1e9)
        if len(self._led_to_next) < _MOST_MODEL_CALLS:
            self._led_to_next.append(self._last)
        return self._last

    def clock(self, start: int) -> float:
        """Gives the `at` of a call that would begin at this time."""
        return (start - self._thought - min(self._thinking, max(0, start - self._busy_until))) / 1e9

    def begins_turn(self, source: Source, label: Hashable = None) -> bool:
        """Takes in a call, and sets its `at` and `model_calls`. Calls that have a `label` share a turn by that."""
        start, end, busy_until = source.start, source.end, self._busy_until
        if label is not None:
            begins = label != self._label
        elif not start or end < self._began:
            begins = self._is_due or not (self._model_start and start)
        elif not self._model_start:
            begins = start >= busy_until
        elif self._is_due:
            begins = not (self._began and start < self._model_start < end)  # It has run on from the turn before.
        else:
            begins = start >= busy_until + _LONGEST_GAP_IN_A_BATCH
        if self._thinking and start >= busy_until:
            self._thought += min(self._thinking, start - busy_until)
            self._thinking = 0
        if begins:
            self._began, self._busy_until, self._is_due, self._label = start, end, False, label
            self._led_to_turn, self._led_to_next = self._led_to_next or None, []
            if label is not None and 0 < end < self._model_start and self._led_to_turn:
                self._led_to_next.append(self._led_to_turn.pop())  # The call was learnt of from this later model call.
        elif end > busy_until:
            self._busy_until = end
        source.model_calls = self._led_to_turn
        if source.at is None and start:
            source.at = (start - self._thought) / 1e9
        return begins
