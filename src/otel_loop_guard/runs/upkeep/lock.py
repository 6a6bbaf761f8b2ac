"""The one lock around a set of runs."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol


class Sender(Protocol):
    """Whatever calls out of this package waits in a sender's `outbox` until no lock is held."""

    outbox: list[Any]

    def deliver(self, notices: list[Any]) -> None: ...
    def fault(self, reason: str, error: BaseException) -> None: ...


class RunLock:
    """Does work on shared state one piece at a time, and hands back what that left to send.

    The garbage collector can end a span, and so come back in, on the thread that holds the lock. Such work is put off
    until the lock is free, so that it neither deadlocks nor sees the state half changed.
    """

    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._lock = threading.RLock()
        self._busy = False

    def do(self, work: Callable[..., object], *args: Any) -> list[Any] | None:
        sender = self._sender
        with self._lock:
            if self._busy:
                sender.outbox.append(partial(self.do_and_deliver, work, *args))
                return None
            try:
                self._busy = True
                work(*args)
            except Exception as error:
                sender.outbox.append(partial(sender.fault, "internal", error))
            finally:
                self._busy = False
            if not sender.outbox:
                return None
            notices, sender.outbox = sender.outbox, []
            return notices

    def do_and_deliver(self, work: Callable[..., object], *args: Any) -> None:
        if notices := self.do(work, *args):
            self._sender.deliver(notices)
