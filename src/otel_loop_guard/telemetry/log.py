"""Python logging, at a limited rate. Nothing logged holds content, but for a loop's error under `include_content`."""

import atexit
import logging
import threading
import time
import traceback
from contextlib import suppress

logger = logging.getLogger("otel_loop_guard")


class LimitedLog:
    """Logs a number of warnings a minute. When the minute or the process ends, it says how many it left out."""

    def __init__(self, per_minute: int, about: str = "this kind", seconds: float = 60) -> None:
        self._per_minute = per_minute
        self._about = about
        self._seconds = seconds
        self._window_end = 0.0
        self._logged = self._left_out = 0
        self._timer: threading.Timer | None = None

    def warn(self, message: str, *args: object) -> None:
        now = time.monotonic()
        if now >= self._window_end:
            self._window_end, self._logged = now + self._seconds, 0
            self.flush()
        if self._logged < self._per_minute:
            self._logged += 1
            logger.warning(message, *args)
            return
        self._left_out += 1
        if self._timer is None:
            self._timer = timer = threading.Timer(self._window_end - now, self.flush)
            timer.daemon = True
            atexit.register(self.flush)
            with suppress(RuntimeError):  # No thread can start while the interpreter exits.
                timer.start()

    def flush(self) -> None:
        timer, self._timer = self._timer, None
        left_out, self._left_out = self._left_out, 0
        if timer is not None:
            timer.cancel()
            atexit.unregister(self.flush)
        if left_out:
            logger.warning("%d more warnings of %s were not logged. The metrics count them.", left_out, self._about)


def describe_fault(error: BaseException) -> str:
    """Gives the error's type and where it was raised. Its message is left out, since it may quote content."""
    frames = list(traceback.walk_tb(error.__traceback__))[-3:]
    places = (f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}" for frame, line in reversed(frames))
    return f"{type(error).__name__} at {', from '.join(places)}"
