"""The one lock around a set of runs."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from otel_loop_guard.telemetry.reporter import Notice, Reporter


class Gate:
    """Runs work on shared state one piece at a time, and hands back what it left to send.

    The garbage collector can end a span, and so come back in, on the thread that holds the lock. Such work is put off
    until the lock is free: it neither deadlocks nor sees the state half changed.
    """

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self.lock = threading.RLock()
        self.busy = False

    def do(self, work: Callable[..., object], *args: Any) -> list[Notice] | None:
        reporter = self._reporter
        with self.lock:
            if self.busy:
                reporter.outbox.append(partial(self.do_and_deliver, work, *args))
                return None
            try:
                self.busy = True
                work(*args)
            except Exception as error:
                reporter.outbox.append(partial(reporter.fault, "internal", error))
            finally:
                self.busy = False
            return reporter.take_outbox() if reporter.outbox else None

    def do_and_deliver(self, work: Callable[..., object], *args: Any) -> None:
        if notices := self.do(work, *args):
            self._reporter.deliver(notices)
