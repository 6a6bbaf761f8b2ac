"""Counts why telemetry was turned away, for `/loops`."""

from collections import Counter

_MOST_CAUSES = 20
_LONGEST_CAUSE = 400


class Causes:
    """A cause may quote a path that a sender chose, so only the first few are told apart."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def add(self, cause: str) -> None:
        cause = cause[:_LONGEST_CAUSE]
        has_room = cause in self._counts or len(self._counts) < _MOST_CAUSES
        self._counts[cause if has_room else "other causes, some of which are in the log"] += 1

    def commonest_first(self) -> dict[str, int]:
        return dict(self._counts.most_common())
