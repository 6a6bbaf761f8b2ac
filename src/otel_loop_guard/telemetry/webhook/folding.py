"""Decides which loops get a message of their own, so that a bad release cannot flood a channel."""

from collections import Counter

from otel_loop_guard.telemetry.webhook.messages import Cause, Message, about_counts

PERIOD_SECONDS = 600.0
MESSAGES_PER_PERIOD = 10
_MOST_CAUSES = 1000


class Folding:
    """A cause gets one message. Its later loops are only counted, until it has been absent for a whole period."""

    def __init__(self) -> None:
        self._told: set[Cause] = set()
        self._told_before: set[Cause] = set()
        """These causes had their message earlier, and still had loops in the last period."""
        self._messages = self._total = 0
        self._counts: Counter[Cause] = Counter()

    @property
    def is_empty(self) -> bool:
        return not (self._told or self._told_before or self._total)

    def admit(self, cause: Cause) -> bool:
        """Says whether this loop gets a message. If it does not, it is counted."""
        if cause in self._told or cause in self._told_before:
            self._told.add(cause)
        elif self._messages < MESSAGES_PER_PERIOD:
            self._told.add(cause)
            self._messages += 1
            return True
        self._total += 1
        if cause in self._counts or len(self._counts) < _MOST_CAUSES:
            self._counts[cause] += 1
        return False

    def take_counts(self) -> Message | None:
        counts, total = self._counts, self._total
        self._counts, self._total = Counter(), 0
        return about_counts(counts, total) if total else None

    def begin_period(self) -> None:
        self._told_before, self._told, self._messages = self._told, set(), 0
