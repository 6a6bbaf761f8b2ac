"""Decides when a blind spot is worth a warning in the log, and gives each warning once."""

from otel_loop_guard.runs.blind_spots import BlindSpot

_RESULTS_BEFORE_WARNING = 3  # One missing result may be a cancelled call.
_MOST_WARNINGS = 1000


class Blindness:
    def __init__(self) -> None:
        self._seen: dict[tuple[str, BlindSpot], int] = {}

    def warning(self, service: str, spot: BlindSpot) -> str | None:
        """Gives the warning, if it is due."""
        before = self._seen.get((service, spot), 0)
        if not before and len(self._seen) >= _MOST_WARNINGS:
            return None
        self._seen[service, spot] = before + 1
        due_at = _RESULTS_BEFORE_WARNING if spot.what == "results" else 1
        return spot.message(service) if before + 1 == due_at else None
