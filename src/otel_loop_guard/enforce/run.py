"""One enforced run, which is behind the decorator, the before and after pair, and every adapter.

An adapter says `model_called`, `before` and `after` each call, `end_turn`, and `end`. No method raises: after a fault
in the guard, the call goes through. A run that is let go of without `end` is ended then.
"""

import time
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from otel_loop_guard.dialects.facts import Usage
from otel_loop_guard.dialects.record import UNNAMED, clean_name
from otel_loop_guard.enforce.calls import Call, Request, source_now, tool_name
from otel_loop_guard.enforce.enforcement import Enforcement
from otel_loop_guard.enforce.judged_run import JudgedRun
from otel_loop_guard.enforce.modes import Intervention, suggestion
from otel_loop_guard.enforce.state import RunState
from otel_loop_guard.guard.decision import Decision
from otel_loop_guard.guard.options import Policy
from otel_loop_guard.guard.snapshots import Snapshots
from otel_loop_guard.guard.steps import ToolCall
from otel_loop_guard.runs.calls.claims import ANSWER, HANDOFF, Claim
from otel_loop_guard.telemetry.reporter import delivering

__all__ = ["EnforcedRun", "Request"]

_MOST_OPEN_CALLS = 4096


class EnforcedRun:
    """Unless it `knows_turns`, which `end_turn` tells it of, the calls that overlap in time are a turn."""

    def __init__(self, enforcement: Enforcement, agent: str | None = None, knows_turns: bool = True) -> None:
        self.agent, self.mode, self.contained = agent, enforcement.mode, enforcement.contained
        self.knows_turns = knows_turns
        self.snapshots = Snapshots()
        self.advice: str | None = None
        """This is a suggestion that no result could carry."""
        self.requested: set[Hashable] = set()
        """These are the ids of the calls that the model last asked for."""
        self.handed_off = False
        self._enforcement = enforcement
        self._state = RunState(enforcement, agent)
        self._open: dict[Hashable, list[Call]] = {}
        self._expected: dict[Hashable, Request] = {}
        self._turn = self._model_start = self._start = 0
        self._words = ""

    @property
    def halt(self) -> Intervention | None:
        return self._state.halt

    @property
    def loop(self) -> Decision | None:
        return self._state.loop

    def sub_run(self) -> "EnforcedRun":
        return EnforcedRun(self._enforcement, self.agent, knows_turns=False)

    def model_called(
        self,
        start: int,
        model: object,
        usage: Usage | None,
        requests: Iterable[Request] = (),
        words: str = "",
        end: int = 0,
    ) -> None:
        """`requests` are the calls that it asked for, and `words` what it said."""
        self.expect(requests)
        self._model_start, self._words, self._start = start, words, self._start or start
        self._state.do(JudgedRun.model_called, start, end or time.time_ns(), clean_name(model), usage)

    def expect(self, requests: Iterable[Request]) -> None:
        """A call that is expected is judged by `after` even if `before` was never asked about it."""
        self._expected = {request[0]: request for request in requests}
        self.requested = set(self._expected)

    def expected(self, call_id: Hashable) -> Request | None:
        return self._expected.get(call_id)

    def is_open(self, call_id: Hashable) -> bool:
        return call_id in self._open

    def awaits(self, call_id: Hashable) -> bool:
        return call_id in self._open or call_id in self._expected

    def open_call(self, tool: str, args: Any) -> Hashable:
        """Gives the id of the open call of this tool that has these arguments, else of its oldest, if there is one."""
        with self.contained:
            calls = [call for calls in [*self._open.values()] for call in calls if call.tool == tool_name(tool)]
            if len(calls) > 1 and (same := self._call((None, tool, args), None)) is not None:
                calls = [call for call in calls if call.unanswered.key == same.unanswered.key] or calls
            return calls[0].id if calls else None
        return None

    def before(
        self, call_id: Hashable, tool: str, args: Any, at: float | None = None, lets_repeats_run: bool = False
    ) -> Intervention | None:
        """If this gives an intervention, the call is not to be made.

        With `lets_repeats_run`, the `repeats` preset trips only once the third call has come back.
        """
        call = None
        with self.contained:
            if (call := self._call((call_id, tool, args), at)) is None:
                return None
            self._enforcement.claim(call.claim)
        refusal = self.halt or (self._state.do(self._ask, call, lets_repeats_run) if call else None)
        if refusal is not None:
            self._expected.pop(call_id, None)
            if call is not None:
                call.claim.finish()
        return refusal

    def begin(self, call_id: Hashable, tool: str, args: Any, at: float | None = None) -> None:
        """This takes the place of `before` for a call that it is too late to stop."""
        with self.contained:
            if (call := self._call((call_id, tool, args), at)) is not None:
                if self._state.reported:
                    self._enforcement.claim(call.claim)
                self._state.do(self._let_through, call)

    def after(self, call_id: Hashable, result: Any, failed: bool = False) -> Intervention | None:
        """A call that was refused, or that has been answered already, is passed over."""
        if (request := self._expected.pop(call_id, None)) is not None and call_id not in self._open:
            self.begin(*request)
        if not (calls := self._open.get(call_id)):
            return None
        call, step = calls[0], None
        with self.contained:
            step = call.answered(result, failed, self._enforcement.settings.include_content)
            if self.snapshots.unseen:
                self.snapshots.unseen = 0
                self._enforcement.warn_once(
                    "The arguments or the result of %r cannot be compared, so they count as new: they are too large or "
                    "too deeply linked, or only their own code can give their content. Say how they compare with the "
                    "option signature or result_signature.",
                    call.tool,
                )
        return self._state.do(self._answer, call, step)

    def withdraw(self, call_id: Hashable) -> None:
        """This is for a call that is not to be judged, such as one that was put off for a person's approval."""
        self._expected.pop(call_id, None)
        for call in self._open.get(call_id, [])[:1]:
            self._state.do(self._answer, call, None)

    def answer_rejected(self) -> Intervention | None:
        """Says that the model's last answer was sent back to it."""
        source = source_now()
        source.start = self._model_start
        self._enforcement.claim(Claim(ANSWER, source, None, finished=True))
        return self._state.do(JudgedRun.add_rejected_answer, self._words, source)

    def hand_off(self, to: str, request: "EnforcedRun", shared: object = None) -> None:
        """Ends the run, and has it judged among the others of its request that passed the work on.

        `shared` is whatever else the next agent is given. Any change in that is progress.
        """
        with self.contained:
            self.handed_off, source = True, source_now()
            self._enforcement.claim(Claim(HANDOFF + (clean_name(self.agent) or UNNAMED), source, None, finished=True))
            source.start = self._start or source.end
            said = [to, self._words, [args for _, _, args in self._expected.values()], self.snapshots.digest(shared)]
            if (ended := self._state.do(JudgedRun.as_delegation, self.snapshots.of_result(said), source)) is not None:
                request.advice = suggestion(request._state.do(JudgedRun.add_handoff, ended))
        self.end()

    def take_advice(self) -> str | None:
        advice, self.advice = self.advice, None
        return advice

    def close_turn(self) -> None:
        """Has the calls so far judged as a whole turn, though others may still be open."""
        if self._state.is_open:
            self._state.do(JudgedRun.close_turn)

    def end_turn(self) -> Intervention | None:
        """Says that all the calls of a turn are back, and gives the halt, if the run is halted."""
        self._withdraw_all()
        self.close_turn()
        self._turn += 1
        return self.halt

    def end(self) -> None:
        self._withdraw_all()
        self._state.end()

    def discard(self) -> None:
        self._state.discard()

    @contextmanager
    def unreported(self) -> Iterator[None]:
        """What happens in this block has been reported before. It only brings the run up to date."""
        self._state.reported = False
        try:
            yield
        finally:
            self._state.reported = True

    def _withdraw_all(self) -> None:
        for call in [call for calls in [*self._open.values()] for call in calls]:
            self._state.do(self._answer, call, None)

    def _call(self, request: Request, at: float | None) -> Call | None:
        """Judging the calls that a callback of ours makes could go on for ever."""
        policy = self._state.policy
        if delivering.now or policy.for_tool(tool_name(request[1])).ignore:
            return None
        return Call(policy, self.snapshots, request, at)

    # The rest is called under the lock.

    def _ask(self, run: JudgedRun, call: Call, lets_repeats_run: bool) -> Intervention | None:
        if self.halt is not None:
            return self.halt
        is_excused = lets_repeats_run and run.loop is None and _looks_only_at_calls(run.policy, call.tool)
        if self.mode != "warn" and not (is_excused and not run.detector.over_budget(call.tool, self._state.running)):
            refusal = run.refusal(call.unanswered, call.source, self._label, self._state.running)
            if refusal is not None:
                self._close_turn_if_over(run)
                return refusal
        self._let_through(run, call)
        return None

    def _let_through(self, run: JudgedRun, call: Call) -> None:
        self._open.setdefault(call.id, []).append(call)
        self._state.running += 1
        if self._state.running > _MOST_OPEN_CALLS:
            self._answer(run, next(iter(self._open.values()))[0], None)

    def _answer(self, run: JudgedRun, call: Call, step: ToolCall | None) -> Intervention | None:
        if call not in (calls := self._open.get(call.id, [])):
            return None
        calls.remove(call)
        if not calls:
            del self._open[call.id]
        self._state.running -= 1
        call.claim.finish()
        if step is None:
            return None
        was_halted, intervention = run.halted, run.add_result(step, call.source, self._label)
        self._close_turn_if_over(run)
        return intervention if was_halted else run.halt_if_due() or intervention

    def _close_turn_if_over(self, run: JudgedRun) -> None:
        if not (self.knows_turns or self._state.running or self._model_start):
            run.close_turn()

    @property
    def _label(self) -> int | None:
        return self._turn if self.knows_turns else None


def _looks_only_at_calls(policy: Policy, tool: str) -> bool:
    return not policy.balanced and policy.for_tool(tool).stagnation_threshold is None
