"""Python logging, at a limited rate. Nothing logged here holds content."""

import logging
import time
import traceback

logger = logging.getLogger("otel_loop_guard")

_WINDOW_SECONDS = 60


class LimitedLog:
    """Logs a number of warnings a minute, and says how many it left out."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._window_end = 0.0
        self._count = 0

    def warn(self, message: str, *args: object) -> None:
        now = time.monotonic()
        if now >= self._window_end:
            if self._count > self._per_minute:
                message += f" ({self._count - self._per_minute} more of this kind were not logged)"
            self._window_end, self._count = now + _WINDOW_SECONDS, 0
        self._count += 1
        if self._count <= self._per_minute:
            logger.warning(message, *args)


def describe_fault(error: BaseException) -> str:
    """The error's type and where it was raised. Its message is left out, since it may quote content."""
    frames = list(traceback.walk_tb(error.__traceback__))[-3:]
    places = (f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}" for frame, line in reversed(frames))
    return f"{type(error).__name__} at {', from '.join(places)}"
