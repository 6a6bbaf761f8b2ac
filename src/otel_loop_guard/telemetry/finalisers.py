"""Tells whether the running code was called by the garbage collector.

The collector can interrupt a thread anywhere, also while that thread holds a lock of the SDK. If it then closes an
abandoned generator, a span ends, and a call into the SDK from there would wait for that lock for ever.
"""

import gc
import os
import threading
from functools import cache

_collecting_thread: int | None = None


def in_finaliser() -> bool:
    return _collecting_thread is not None and _collecting_thread == threading.get_ident()


def _note_phase(phase: str, info: object) -> None:
    global _collecting_thread
    _collecting_thread = threading.get_ident() if phase == "start" else None


@cache
def watch_collections() -> None:
    """Is called when the first processor or enforcer is made, so that a mere import adds nothing to a collection."""
    gc.callbacks.append(_note_phase)
    if hasattr(os, "register_at_fork"):  # A child may give the id of a thread that was collecting to a new one.
        os.register_at_fork(after_in_child=lambda: _note_phase("stop", None))
