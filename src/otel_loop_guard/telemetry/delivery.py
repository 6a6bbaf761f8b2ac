"""Sends what waited for the lock to be free, and contains whatever goes wrong in that."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial

from otel_loop_guard.guard.decision import Decision
from otel_loop_guard.telemetry.finalisers import in_finaliser, watch_collections
from otel_loop_guard.telemetry.instruments import Instruments
from otel_loop_guard.telemetry.log import LimitedLog, describe_fault

Notice = Callable[[], object] | Decision
"""A notice is something to send, or a decision to mark the trace with."""

_MOST_PUT_OFF = 10_000


class _Delivering:
    """A context variable tells gevent's greenlets apart, which a thread-local made before its patching does not."""

    def __init__(self) -> None:
        self._under_way: ContextVar[list[bool] | None] = ContextVar("loop_guard.delivering", default=None)

    @property
    def now(self) -> bool:
        return bool(self._under_way.get())

    @contextmanager
    def __call__(self) -> Iterator[None]:
        token = self._under_way.set(under_way := [True])
        try:
            yield
        finally:
            under_way.clear()  # A task that a callback started has a copy of the context, and outlives the delivery.
            self._under_way.reset(token)


delivering = _Delivering()
"""Its `now` says whether the running code was called by our own telemetry or by a user's callback."""


class Sender:
    """Whatever calls out of this package waits in `outbox` until no lock is held."""

    instruments: Instruments

    def __init__(self) -> None:
        watch_collections()
        self.outbox: list[Notice] = []
        self._put_off: deque[Callable[[], object]] = deque(maxlen=_MOST_PUT_OFF)
        self._fault_log = LimitedLog(3, "contained errors")
        self._webhook_log = LimitedLog(3, "the webhook")

    def send_later(self, notice: Notice) -> None:
        self.outbox.append(notice)

    def forget_notices(self) -> None:
        """A forked child leaves it to its parent to send what was waiting."""
        self.outbox = []
        self._put_off.clear()

    def deliver(self, notices: Iterable[Notice], mark: Callable[[Decision], None] | None = None) -> None:
        """In a finaliser nothing is sent and no span is marked. The notices go with the next delivery, or sweep."""
        if in_finaliser():
            self._put_off.extend(filter(callable, notices))
            return
        with delivering():
            for notice in (*self._take_put_off(), *notices):
                try:
                    if callable(notice):
                        notice()
                    elif mark is not None:
                        mark(notice)
                except Exception as error:
                    self.fault("telemetry", error)

    def call_back(self, callback: Callable[[Decision], object], decision: Decision) -> None:
        try:
            callback(decision)
        except Exception as error:
            self.fault("callback", error)

    def fault(self, reason: str, error: BaseException) -> None:
        self.instruments.errors[reason,] += 1
        message = "otel-loop-guard contained an error (%s): %s"
        log = partial(self._fault_log.warn, message, reason, describe_fault(error))
        if in_finaliser():
            self._put_off.append(log)
            return
        with suppress(Exception):  # Logging runs the application's handlers.
            log()

    def lost_message(self, why: str) -> None:
        self.instruments.errors["webhook",] += 1
        with suppress(Exception):
            self._webhook_log.warn("otel-loop-guard could not deliver a message to webhook_url: %s", why)

    def _take_put_off(self) -> Iterator[Notice]:
        with suppress(IndexError):  # Another thread has taken the last one.
            while self._put_off:
                yield self._put_off.popleft()
