"""Ours and its peers from PyPI, each at its defaults. A detector is given the calls that follow one user message.

It yields once for each, saying whether it finds a loop. Budgets and timeouts are off, since they are no claim of one.
"""

import contextlib
import io
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from typing import Any

import agent_watchdog
import agentguard
import loopguard
from runs import SECONDS_PER_TURN, Step

from otel_loop_guard import LoopGuard

Detector = Callable[[list[Step]], Iterator[bool]]


def ours(steps: list[Step], **options: Any) -> Iterator[bool]:
    guard = LoopGuard(max_calls=None, **options)
    calls = Counter(step["turn"] for step in steps)
    for step in steps:
        tool, args, turn = step["tool"], step["args"], step["turn"]
        when = {"turn": turn if calls[turn] > 1 else None, "at": SECONDS_PER_TURN * turn}
        before = guard.before_call(tool, args, **when)
        after = guard.after_call(tool, args, step["result"], error=bool(step["error"]), **when)
        yield not (before.allowed and after.allowed)


def with_loopguard(steps: list[Step]) -> Iterator[bool]:
    call = loopguard.loopguard(lambda tool, args: None)
    for step in steps:
        loopguard.core._get_time = partial(float, SECONDS_PER_TURN * step["turn"])  # Its window is in seconds.
        yield _raises(loopguard.LoopDetectedError, call, step)


def with_agentguard(steps: list[Step]) -> Iterator[bool]:
    guard = agentguard.LoopGuard()
    for step in steps:
        yield _raises(agentguard.LoopDetected, guard.check, step)


def with_watchdog(steps: list[Step]) -> Iterator[bool]:
    with contextlib.redirect_stdout(io.StringIO()), agent_watchdog.AgentWatchdog(timeout_seconds=None).watch() as dog:
        found = [_raises(agent_watchdog.WatchdogHalt, dog.record_tool_call, step) for step in steps]
    yield from found


def _raises(error: type[Exception], check: Callable[[str, Any], object], step: Step) -> bool:
    try:
        check(step["tool"], step["args"])
    except error:
        return True
    return False


PEERS: dict[str, Detector] = {
    f"{name} {version(name)}": detector
    for name, detector in (
        ("loopguard", with_loopguard),
        ("agentguard47", with_agentguard),
        ("agent-watchdog", with_watchdog),
    )
}
