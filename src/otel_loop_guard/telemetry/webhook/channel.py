"""The messages that wait for one URL, and the thread that posts them."""

import atexit
import os
import threading
import time
from collections import deque
from collections.abc import Callable

from otel_loop_guard.telemetry.webhook import folding
from otel_loop_guard.telemetry.webhook.messages import Message, cause_of
from otel_loop_guard.telemetry.webhook.posting import post

FLUSH_SECONDS = 3.0
MOST_WAITING = 100
_POLL_SECONDS = 0.02

OnLoss = Callable[[str], None]
"""It is told why a message was not delivered, and must not raise."""


class Channel:
    """The thread runs from the first loop until a period passes with none."""

    def __init__(self, url: str, on_loss: OnLoss) -> None:
        self.on_loss = on_loss
        self._url = url
        self._lock = threading.RLock()
        self._folding = folding.Folding()
        self._waiting: deque[Message] = deque()
        """The first one stays here while it is being posted."""
        self._wake: threading.Event | None = None
        """This is `None` while there is no thread."""
        self._is_stalled = False
        """A flush has timed out. Later flushes return at once, so that several exit hooks do not each wait in turn."""
        self._is_given_up = False
        """The waiting messages have been reported as lost, since the process may end before they are posted."""

    def add(self, message: Message) -> None:
        with self._lock:
            is_due = self._folding.admit(cause_of(message))
        if is_due:
            self._queue(message)

    def flush(self, seconds: float) -> bool:
        """Waits until nothing is left to post, and says whether that came about in time."""
        deadline = time.monotonic() + seconds
        while self._waiting and not self._is_stalled and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        self._is_stalled = bool(self._waiting)
        return not self._waiting

    def finish(self) -> None:
        """Posts the counts without waiting for the period to end. Several shutdown hooks may call this in turn."""
        self._queue_counts()
        if not self.flush(FLUSH_SECONDS) and not self._is_given_up:
            self._is_given_up = True
            self.on_loss("no answer before shutdown")

    def _queue_counts(self) -> None:
        with self._lock:
            counts = self._folding.take_counts()
        if counts is not None:
            self._queue(counts)

    def _queue(self, message: Message) -> None:
        if len(self._waiting) >= MOST_WAITING:
            self.on_loss("too many messages are waiting")
            return
        with self._lock:
            self._waiting.append(message)
            needs_thread = self._wake is None
            wake = self._wake = self._wake or threading.Event()
        wake.set()
        if needs_thread:
            try:
                threading.Thread(target=self._work, args=(wake,), name="otel-loop-guard-webhook", daemon=True).start()
            except RuntimeError:  # The process has too many threads, or is exiting under Python 3.12.
                self._wake = None
                self._waiting.clear()
                self.on_loss("no thread could be started")

    def _work(self, wake: threading.Event) -> None:
        period_end = time.monotonic() + folding.PERIOD_SECONDS
        while True:
            wake.clear()
            if time.monotonic() >= period_end:
                period_end = time.monotonic() + folding.PERIOD_SECONDS
                self._queue_counts()
                with self._lock:
                    self._folding.begin_period()
                    if self._folding.is_empty and not self._waiting:
                        self._wake = None
                        return
            if not self._waiting:
                self._is_stalled = self._is_given_up = False
                wake.wait(period_end - time.monotonic())
                continue
            if (problem := post(self._url, self._waiting[0])) is not None:
                self.on_loss(problem)
            self._waiting.popleft()


_channels: dict[str, Channel] = {}
"""The processors and enforcers of a process share a URL's channel, and so its limit."""


def send(url: str, message: Message, on_loss: OnLoss) -> None:
    channel = _channels.get(url) or _channels.setdefault(url, Channel(url, on_loss))
    channel.on_loss = on_loss
    channel.add(message)


def flush(url: str | None, seconds: float) -> None:
    if url in _channels:
        _channels[url].flush(min(seconds, FLUSH_SECONDS))


def finish(url: str | None) -> None:
    if url in _channels:
        _channels[url].finish()


@atexit.register
def _finish_all() -> None:
    """Exit hooks run last in, first out, so this comes after the one that ends the open runs."""
    for url in list(_channels):
        finish(url)


if hasattr(os, "register_at_fork"):  # A child has no thread, and leaves it to its parent to post what was waiting.
    os.register_at_fork(after_in_child=_channels.clear)
