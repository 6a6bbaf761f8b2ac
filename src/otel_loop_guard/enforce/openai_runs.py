"""Finds the enforced run that a context of the OpenAI Agents SDK belongs to.

The hooks of turns and handoffs are given the context of a `Runner.run` itself. Those of tools, and `on_end`, are given
new ones, which share a record of calls with it. A run that is resumed has a copy of that context, perhaps from JSON.
"""

import time
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from agents import Agent, RunContextWrapper
from agents.tool_context import ToolContext

from otel_loop_guard.enforce.enforcement import Enforcement
from otel_loop_guard.enforce.modes import Intervention
from otel_loop_guard.enforce.run import EnforcedRun

Context = RunContextWrapper[Any]

# No hook tells of a run that raises or pauses, so an invocation lasts only as long as its context.
_by_context: weakref.WeakKeyDictionary[Context, "Invocation"] = weakref.WeakKeyDictionary()
_by_record: weakref.WeakValueDictionary[tuple[int, Hashable], "Invocation"] = weakref.WeakValueDictionary()
_resumed: weakref.WeakKeyDictionary[Context, EnforcedRun] = weakref.WeakKeyDictionary()


class Invocation:
    """This is one `Runner.run`, in which agents take turns by handing off."""

    def __init__(self, context: Context) -> None:
        self.run: EnforcedRun | None = None
        self.computer_calls: deque[tuple[Any, Any]] = deque()
        """These are still to be made. Each comes with a copy of itself as the model asked for it."""
        self.own_words: str | None = None
        """This is the last text of the guard's that may have become the output."""
        self.resumed_by: object = None
        self._record = _record(context)
        self._agent_id = 0
        self._handoffs: EnforcedRun | None = None
        self._keys: list[tuple[int, Hashable]] = []
        self._model_start = 0
        self._is_shared = False
        self._unpause: Callable[[], object] = lambda: None

    @classmethod
    def of(cls, context: Context) -> "Invocation":
        return _by_context.get(context) or _by_context.setdefault(context, cls(context))

    @staticmethod
    def find(context: Context | None) -> "Invocation | None":
        """A context of the application's own class may not be hashable, and then has none."""
        return _by_context.get(context) if isinstance(context, Hashable) and context is not None else None

    @classmethod
    def of_turn(cls, context: Context, agent: Agent[Any]) -> "Invocation | None":
        """The first turn after an approval takes over the runs of the invocation that was paused for it."""
        if cls.find(context) is None and (paused := _paused(context, agent)) is not None:
            resumed = cls.of(context)
            resumed.run, resumed._handoffs, resumed._agent_id = paused.run, paused._handoffs, id(agent)
            paused.run = paused._handoffs = None
            paused._unpause()
        return cls.find(context)

    @staticmethod
    def of_call(context: ToolContext[Any]) -> "Invocation | None":
        return _by_record.get((id(_record(context)), context.tool_call_id)) or _paused(context, context.agent)

    @staticmethod
    def run_of_call(context: ToolContext[Any], enforcement: Enforcement | None = None) -> EnforcedRun | None:
        """A call that was paused in another process is a run of its own, if `enforcement` is given to begin one."""
        if (invocation := Invocation.of_call(context)) is not None:
            return invocation.run
        if enforcement is not None:
            _resumed[context] = EnforcedRun(enforcement, getattr(context.agent, "name", None))
        return _resumed.get(context)

    @staticmethod
    def end_that_of(context: Context, agent: Agent[Any]) -> None:
        """Ends the invocation in which this agent has a run."""
        if (invocation := _by_record.get((id(_record(context)), id(agent)))) and invocation.run is not None:
            invocation.end()

    def begin_turn(self, agent: Agent[Any], enforcement: Enforcement) -> EnforcedRun | None:
        self._unpause()
        if self._model_start and not self._is_shared:
            self.end()
            self._is_shared = True
            enforcement.cannot_guard(
                agent.name, "with a RunContextWrapper that another run is using", "Give each run a context of its own."
            )
        if not self._is_shared and (self.run is None or self._agent_id != id(agent)):
            self.run, self._agent_id = EnforcedRun(enforcement, agent.name), id(agent)
        self._model_start = time.time_ns()
        return self.run

    def end_model_call(self, call_ids: Iterable[Hashable]) -> int:
        """Gives the time at which the call began."""
        for key in self._keys:
            if _by_record.get(key) is self:
                del _by_record[key]
        self._keys = [(id(self._record), name) for name in (self._agent_id, *call_ids)]
        _by_record.update(dict.fromkeys(self._keys, self))
        start, self._model_start = self._model_start, 0
        return start

    def expect_pause(self, context: Context, enforcement: Enforcement) -> None:
        """The SDK has no hook for a pause, so this is called in every turn in which a tool may ask for approval."""
        enforcement.pause(key := _pause_key(context), self)
        self._unpause = lambda: enforcement.paused.pop(key, None)

    def end_turn(self) -> Intervention | None:
        """Gives the halt of the agent's run, or of the handoffs, if either is due."""
        return next(filter(None, map(EnforcedRun.end_turn, self._runs())), None)

    def take_advice(self) -> str | None:
        return next(filter(None, map(EnforcedRun.take_advice, self._runs())), None)

    def hand_off(self, to: str, enforcement: Enforcement, is_guarded: bool) -> None:
        """What an agent that is not guarded does is unknown, and may be progress."""
        if (run := self.run) is not None:
            self._handoffs = self._handoffs or EnforcedRun(enforcement)
            run.hand_off(to, self._handoffs)
            self.run = None
            if not (is_guarded or self._handoffs.halt):
                self.end()

    def end(self) -> None:
        self._unpause()
        for run in self._runs():
            run.end()
        self.run = self._handoffs = None

    def _runs(self) -> list[EnforcedRun]:
        return [run for run in (self.run, self._handoffs) if run is not None]


def _paused(context: Context, agent: Any) -> Invocation | None:
    """One saved state can be resumed many times. Only the first resumption continues the run; the others are new."""
    enforcement = getattr(getattr(agent, "hooks", None), "_enforcement", None)
    paused: Invocation | None = enforcement and enforcement.paused.get(_pause_key(context))
    if paused is not None and paused.resumed_by is None:
        paused.resumed_by = _record(context)
    return paused if paused is not None and paused.resumed_by is _record(context) else None


def _pause_key(context: Context) -> Hashable:
    """With some providers every run has a `call_0`, so the counts of calls and tokens are part of the key too."""
    calls = getattr(context, "_tool_invocations", {})
    return next(reversed(calls), object()), len(calls), context.usage.input_tokens, context.usage.output_tokens


def _record(context: Context) -> object:
    return getattr(context, "_tool_invocations", context.usage)
