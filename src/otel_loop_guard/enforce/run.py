"""One enforced run, which is behind the decorator, the before and after pair, and every adapter.

An adapter says `model_called`, `before` and `after` each call, `end_turn`, and `end`. No method raises: after a fault
in the guard, the call goes through. A run that is let go of without `end` is ended then.
"""

import time
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from otel_loop_guard.dialects.facts import Usage
from otel_loop_guard.dialects.record import UNNAMED, clean_name
from otel_loop_guard.enforce.calls import Call, Request, source_now, tool_name
from otel_loop_guard.enforce.enforcement import Enforcement, current_span
from otel_loop_guard.enforce.gathered import GatheredCalls
from otel_loop_guard.enforce.judged_run import JudgedRun
from otel_loop_guard.enforce.modes import Intervention, suggestion
from otel_loop_guard.guard.decision import Decision
from otel_loop_guard.guard.options import Policy
from otel_loop_guard.guard.snapshots import Snapshots
from otel_loop_guard.guard.steps import ToolCall
from otel_loop_guard.runs.calls.claims import ANSWER, HANDOFF, Claim
from otel_loop_guard.runs.judging.run import RunInfo
from otel_loop_guard.telemetry.delivery import delivering

T = TypeVar("T")

_MOST_OPEN_CALLS = 4096


class EnforcedRun:
    """With `knows_turns`, an adapter calls `end_turn`. Without it, calls that are made together count as one turn.

    The history of its calls is a `JudgedRun` in the enforcer's table. If the table drops that as idle, the next call
    starts a new history.
    """

    def __init__(self, enforcement: Enforcement, agent: str | None = None, knows_turns: bool = True) -> None:
        self.agent, self.mode, self.contained = agent, enforcement.mode, enforcement.contained
        self.knows_turns = knows_turns
        self.snapshots = Snapshots()
        self.halt: Intervention | None = None
        """Once this is set it stays set, also after the run has expired or ended."""
        self.loop: Decision | None = None
        """This is the decision that flagged the loop that is going on."""
        self.running = 0
        """This many calls have been let through and have not come back. Meanwhile the run is not idle."""
        self.advice: str | None = None
        """Advice for the model's next input. A handoff or a screenshot has no text that it could be added to."""
        self.requested: set[Hashable] = set()
        """These are the ids of the calls that the model last asked for."""
        self.named_turn: Hashable = None
        """This is the last `turn` that a hand-written loop gave."""
        self.handed_off = False
        self.last_active = time.monotonic()
        self.model_start = self._start = self._turn = 0
        self._enforcement = enforcement
        self._open: dict[Hashable, list[Call]] = {}
        self._expected: dict[Hashable, Request] = {}
        self._gathered = GatheredCalls()
        self._words = ""
        self._is_reported = True
        self._identity: tuple[RunInfo, Policy] | None = None
        self._key = weakref.ref(self, enforcement.end)
        hash(self._key)  # A weak reference can be hashed after its object has gone only if it was before.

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
        self.model_start, self._words, self._start = start, words, self._start or start
        self._do(JudgedRun.model_called, start, end or time.time_ns(), clean_name(model), usage)

    def used_hosted_tool(self) -> None:
        """Says that the model's provider ran a tool itself, such as a web search. That may have been progress."""
        self._do(JudgedRun.add_unseen_step)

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
        self,
        call_id: Hashable,
        tool: str,
        args: Any,
        at: float | None = None,
        lets_repeats_run: bool = False,
        may_be_gathered: bool = False,
    ) -> Intervention | None:
        """If this gives an intervention, the call is not to be made.

        With `lets_repeats_run`, the `repeats` preset trips only once the third call has come back.
        """
        call = None
        with self.contained:
            if (call := self._call((call_id, tool, args), at)) is None:
                return None
            self._enforcement.claim(call.claim)
        refusal = self.halt or (self._do(self._ask, call, lets_repeats_run, may_be_gathered) if call else None)
        if refusal is not None:
            self._expected.pop(call_id, None)
            if call is not None:
                call.claim.finish()
        return refusal

    def begin(self, call_id: Hashable, tool: str, args: Any, at: float | None = None) -> None:
        """This takes the place of `before` for a call that it is too late to stop."""
        with self.contained:
            if (call := self._call((call_id, tool, args), at)) is not None:
                if self._is_reported:
                    self._enforcement.claim(call.claim)
                self._do(self._let_through, call)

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
        return self._do(self._answer, call, step)

    def withdraw(self, call_id: Hashable) -> None:
        """This is for a call that is not to be judged, such as one that was put off for a person's approval."""
        self._expected.pop(call_id, None)
        for call in self._open.get(call_id, [])[:1]:
            self._do(self._answer, call, None)

    def answer_rejected(self) -> Intervention | None:
        """Says that the model's last answer was sent back to it."""
        source = source_now()
        source.start = self.model_start
        self._enforcement.claim(Claim(ANSWER, source, self._identify()[0], finished=True))
        return self._do(JudgedRun.add_rejected_answer, self._words, source)

    def hand_off(self, to: str, request: "EnforcedRun", shared: object = None) -> None:
        """Ends the run, and has it judged among the others of its request that passed the work on.

        `shared` is whatever else the next agent is given. Any change in that is progress.
        """
        with self.contained:
            self.handed_off, source = True, source_now()
            (info := request._identify()[0]).fill_in(self._identify()[0])
            self._enforcement.claim(Claim(HANDOFF + (clean_name(self.agent) or UNNAMED), source, info, finished=True))
            source.start = self._start or source.end
            said = [to, self._words, [args for _, _, args in self._expected.values()], self.snapshots.digest(shared)]
            if (ended := self._do(JudgedRun.as_delegation, self.snapshots.of_result(said), source)) is not None:
                request.advice = suggestion(request._do(JudgedRun.add_handoff, ended))
        self.end()

    def take_advice(self) -> str | None:
        advice, self.advice = self.advice, None
        return advice

    def close_turn(self) -> None:
        """Has the calls so far judged as a whole turn, though others may still be open."""
        if self._key in self._enforcement.table.runs:
            self._do(JudgedRun.close_turn)

    def end_turn(self) -> Intervention | None:
        """Says that all the calls of a turn are back, and gives the halt, if the run is halted."""
        self._withdraw_all()
        self.close_turn()
        self._turn += 1
        return self.halt

    def end(self) -> None:
        self._withdraw_all()
        self._enforcement.end(self._key)

    @contextmanager
    def unreported(self) -> Iterator[None]:
        """For replaying the calls of a restored checkpoint, which were counted and reported when they were made."""
        self._is_reported = False
        try:
            yield
        finally:
            self._is_reported = True

    def _withdraw_all(self) -> None:
        for call in [call for calls in [*self._open.values()] for call in calls]:
            self._do(self._answer, call, None)

    def _call(self, request: Request, at: float | None) -> Call | None:
        """A tool call made by `on_warn` or `on_decision` is not judged, since it would call the callback again."""
        info, policy = self._identify()
        if delivering.now or policy.for_tool(tool_name(request[1])).ignore:
            return None
        return Call(policy, self.snapshots, info, request, at)

    def _identify(self) -> tuple[RunInfo, Policy]:
        """The service and the trace are not looked up until the run has something to judge."""
        if self._identity is None:
            resource, agent = self._enforcement.resource(), clean_name(self.agent)
            span = current_span().get_span_context()
            info = RunInfo(self._key, resource, agent, span.trace_id, span.span_id, span.trace_flags.sampled)
            self._identity = info, self._enforcement.settings.policy_for(resource.service, agent)
        return self._identity

    def _do(self, work: Callable[..., T], *args: Any) -> T | None:
        """Gives the work the `JudgedRun`, under the lock. After a fault, the result is `None`."""
        with self.contained:
            return self._enforcement.do(self._work_on_run, *self._identify(), work, args)
        return None

    # The rest is called under the lock.

    def _work_on_run(self, info: RunInfo, policy: Policy, work: Callable[..., T], args: tuple[Any, ...]) -> T:
        table = self._enforcement.table
        if not isinstance(run := table.runs.get(self._key), JudgedRun):
            self._enforcement.add(run := JudgedRun(info, policy, self._enforcement))
        run.set_reported(self._is_reported)
        try:
            result = work(run, *args)
            self.halt, self.loop = self.halt or run.halt_if_due(), run.loop.decision if run.loop else None
            return result
        finally:
            run.set_reported(True)
            self.last_active = time.monotonic()
            table.touch(run, self.last_active)

    def _ask(self, run: JudgedRun, call: Call, lets_repeats_run: bool, may_be_gathered: bool) -> Intervention | None:
        if may_be_gathered and (batch_start := self._gathered.join(call.source.start)) is not None:
            call.source.start = batch_start
        elif may_be_gathered and self._is_between_turns:
            run.close_turn()
        if (halt := self.halt or run.halt_if_due()) is not None:
            return halt
        is_excused = lets_repeats_run and run.loop is None and _looks_only_at_calls(run.policy, call.tool)
        if self.mode != "warn" and not (is_excused and not run.detector.over_budget(call.tool, self.running)):
            refusal = run.refusal(call.unanswered, call.source, self._label, self.running)
            if refusal is not None:
                self._close_turn_if_over(run)
                return refusal
        self._let_through(run, call)
        return None

    def _let_through(self, run: JudgedRun, call: Call) -> None:
        self._open.setdefault(call.id, []).append(call)
        self.running += 1
        if self.running > _MOST_OPEN_CALLS:
            self._answer(run, next(iter(self._open.values()))[0], None)

    def _answer(self, run: JudgedRun, call: Call, step: ToolCall | None) -> Intervention | None:
        if call not in (calls := self._open.get(call.id, [])):
            return None
        calls.remove(call)
        if not calls:
            del self._open[call.id]
        self.running -= 1
        call.claim.finish()
        if step is None:
            return None
        was_halted, intervention = run.halted, run.add_result(step, call.source, self._label)
        self._close_turn_if_over(run)
        return intervention if was_halted else run.halt_if_due() or intervention

    def _close_turn_if_over(self, run: JudgedRun) -> None:
        if self._is_between_turns and not self._gathered.tasks:
            run.close_turn()

    @property
    def _is_between_turns(self) -> bool:
        """No call is under way, and neither an adapter nor a model's span will say when the next turn begins."""
        return not (self.knows_turns or self.running or self.model_start)

    @property
    def _label(self) -> int | None:
        return self._turn if self.knows_turns else None


def _looks_only_at_calls(policy: Policy, tool: str) -> bool:
    return not policy.balanced and policy.for_tool(tool).stagnation_threshold is None
