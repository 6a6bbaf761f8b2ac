"""The `before_call` and `after_call` of a hand-written loop."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from otel_loop_guard.enforce.modes import unless_halted
from otel_loop_guard.enforce.run import EnforcedRun
from otel_loop_guard.guard.content import NOTICE
from otel_loop_guard.guard.decision import Decision
from otel_loop_guard.guard.explain import decide
from otel_loop_guard.guard.signature import check_tool_name


class GuardedRun:
    """Ask `before_call`, make the call if that is `allowed`, and tell `after_call`.

    Where a decision is not `allowed`, give the model its `suggestion_detail`. Under `warn` all are allowed, and `code`
    alone tells of a loop. Either method raises `LoopDetected` to halt. `turn` and `at` are as for `LoopGuard`.
    """

    def __init__(self, run: EnforcedRun) -> None:
        self._run = run

    def before_call(self, tool: str, args: Any, *, turn: Hashable = None, at: float | None = None) -> Decision:
        check_tool_name(tool)
        self._take_turn(turn)
        if (refusal := unless_halted(self._run.before(object(), tool, args, at))) is None:
            return decide(None, tool, "before")
        self._end_lone_turn()
        return refusal.decision

    def after_call(
        self, tool: str, args: Any, result: Any, *, error: bool = False, turn: Hashable = None, at: float | None = None
    ) -> Decision:
        check_tool_name(tool)
        run = self._run
        if (call_id := run.open_call(tool, args)) is None:
            if type(result) is str and result.startswith(NOTICE):  # It was blocked, and is already recorded.
                return decide(None, tool, "after")
            self._take_turn(turn)
            run.begin(call_id := object(), tool, args, at)
        earlier = run.loop
        intervention = run.after(call_id, result, bool(error))
        unless_halted(run.halt)
        self._end_lone_turn()
        decision = intervention.decision if intervention else None if run.loop is earlier else run.loop
        decision = decision or decide(None, tool, "after")
        return replace(decision, allowed=True) if run.mode == "warn" else decision

    def _take_turn(self, turn: Hashable) -> None:
        if turn != self._run.named_turn:
            self._run.named_turn = turn
            self._run.end_turn()
            self._run.knows_turns = turn is not None

    def _end_lone_turn(self) -> None:
        """Without a `turn` each call is one, even while an earlier call has had no `after_call`."""
        if self._run.named_turn is None:
            self._run.close_turn()
            unless_halted(self._run.halt)
