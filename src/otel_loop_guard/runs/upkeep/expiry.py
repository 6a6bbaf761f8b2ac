"""One daemon thread that expires idle runs, and the hooks for exit and fork. It keeps nothing alive."""

import atexit
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, Protocol

from otel_loop_guard.runs.upkeep.lock import RunLock
from otel_loop_guard.runs.upkeep.table import RunTable


class Holder(Protocol):
    """Something that holds runs. None of its methods may raise."""

    _sweep_seconds: float

    def _sweep(self) -> None: ...
    def _end_runs(self) -> None: ...
    def _start_afresh(self) -> None: ...


_holders: list[weakref.ref[Holder]] = []
_lock = threading.RLock()
_wake = threading.Event()
_thread: threading.Thread | None = None


def sweep_seconds(idle_timeout: float) -> float:
    return max(0.01, min(5.0, idle_timeout / 4))


def expire(table: RunTable[Any], lock: RunLock, is_busy: Callable[[Any, float], bool] = lambda *_: False) -> None:
    """Ends the idle runs a few at a time, and lets the application's threads have the lock in between."""
    more = [True]
    while more and more.pop():
        lock.do_and_deliver(lambda: more.append(table.expire(time.monotonic(), is_busy)))
        time.sleep(0)


def register(holder: Holder) -> None:
    with _lock:
        _holders[:] = [weakref.ref(alive) for alive in (*_alive(), holder)]


def start() -> None:
    """Starts the thread, and is called at a holder's first run.

    By then the application has its providers. Exit hooks run last in, first out, so ours reports the open runs while
    those can still export.
    """
    global _thread
    with _lock:
        atexit.unregister(_end_runs)
        atexit.register(_end_runs)
        _wake.set()
        if _thread is None:
            _thread = threading.Thread(target=_sweep_forever, name="otel-loop-guard", daemon=True)
            _thread.start()


def _alive() -> list[Holder]:
    return [holder for reference in _holders[:] if (holder := reference()) is not None]


def _sweep_forever() -> None:
    due: weakref.WeakKeyDictionary[Holder, float] = weakref.WeakKeyDictionary()
    while True:
        _wake.wait(_sweep_those_due(due))
        _wake.clear()


def _sweep_those_due(due: weakref.WeakKeyDictionary[Holder, float]) -> float | None:
    """Returns the seconds until the next is due."""
    now, holders = time.monotonic(), _alive()
    for holder in holders:
        if now >= due.get(holder, now):
            due[holder] = now + holder._sweep_seconds
            holder._sweep()
    return min((due[holder] - now for holder in holders), default=None)


def _end_runs() -> None:
    for holder in _alive():
        holder._end_runs()


def _start_afresh() -> None:
    global _lock, _wake, _thread
    _lock, _wake, _thread = threading.RLock(), threading.Event(), None
    for holder in _alive():
        holder._start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
