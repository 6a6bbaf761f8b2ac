"""The one lock around a set of runs."""

import threading
from collections.abc import Callable
from typing import Any

from otel_loop_guard.telemetry.reporter import Notice, Reporter


class Gate:
    """Runs work on shared state one piece at a time, and hands back what it left to send.

    The garbage collector can end a span, and so come back in, on the thread that holds the lock. Such work is queued
    and done before the lock is released: it neither deadlocks nor sees the state half changed.
    """

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._lock = threading.RLock()
        self._busy = False
        self._queued: list[tuple[Callable[..., object], tuple[Any, ...]]] = []

    def do(self, work: Callable[..., object], *args: Any) -> list[Notice] | None:
        reporter = self._reporter
        with self._lock:
            if self._busy:
                self._queued.append((work, args))
                return None
            self._busy = True
            try:
                while True:
                    try:
                        work(*args)
                    except Exception as error:
                        reporter.outbox.append(lambda error=error: reporter.fault("internal", error))  # type: ignore[misc]
                    if not self._queued:
                        break
                    work, args = self._queued.pop(0)
            finally:
                self._busy = False
            if not reporter.outbox:
                return None
            notices, reporter.outbox = reporter.outbox, []
            return notices

    def do_and_deliver(self, work: Callable[..., object], *args: Any) -> None:
        if notices := self.do(work, *args):
            self._reporter.deliver(notices)
