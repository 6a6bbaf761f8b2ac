"""One run of one agent: its detectors, its loops as episodes, and what they wasted."""

import time
from collections.abc import Hashable
from typing import Literal

import msgspec

from otel_loop_guard.dialects.facts import Usage
from otel_loop_guard.dialects.record import Resource
from otel_loop_guard.guard.decision import Code, Decision, Phase
from otel_loop_guard.guard.detector import Detector
from otel_loop_guard.guard.explain import decide, pattern
from otel_loop_guard.guard.findings import Finding
from otel_loop_guard.guard.options import Policy
from otel_loop_guard.guard.steps import ToolCall
from otel_loop_guard.runs import blind_spots
from otel_loop_guard.runs.events import (
    BudgetSpent,
    CallJudged,
    Decisions,
    Listener,
    LoopEnded,
    LoopStarted,
    RoundJudged,
    RunEnded,
    Wasted,
)
from otel_loop_guard.runs.judging.rounds import Delegation, Work
from otel_loop_guard.runs.judging.waste import Loop, Price, Source, Waste, reported_cost
from otel_loop_guard.runs.turns import Turns

Outcome = Literal["clean", "unchecked", "recovered", "stuck", "halted"]

_BOTH_OK: Decisions = (("before", None), ("after", None))


class RunInfo(msgspec.Struct, gc=False):
    """Whose run it is. What is unknown at first is filled in when a record tells it."""

    key: Hashable
    resource: Resource
    agent: str | None = None
    trace_id: int = 0
    span_id: int = 0
    sampled: bool = True
    model: str | None = None
    conversation: str | None = None
    user: str | None = None

    def fill_in(self, other: "RunInfo") -> None:
        """Takes what is missing from another view of the same run. The labels of its counts so far stay as they are."""
        self.model = self.model or other.model
        self.conversation = self.conversation or other.conversation
        self.user = self.user or other.user
        if self.resource.service == other.resource.service:
            self.resource = other.resource
        if not self.trace_id:
            self.trace_id, self.span_id, self.sampled = other.trace_id, other.span_id, other.sampled


class Run:
    __slots__ = (
        "__weakref__",
        "_price",
        "_round",
        "_round_end",
        "_round_turn",
        "_rounds",
        "budget_spent",
        "calls_without_arguments",
        "detector",
        "enforced",
        "halted",
        "has_delegations",
        "info",
        "listener",
        "loop",
        "loops",
        "policy",
        "turns",
        "waste",
        "work",
    )

    def __init__(self, info: RunInfo, policy: Policy, listener: Listener, price: Price = reported_cost) -> None:
        self.info = info
        self.policy = policy
        self.listener = listener
        self.detector = Detector(policy)
        self.turns = Turns()
        self.work = Work()
        """This is all that the run has done, by which its request will judge it."""
        self.loop: Loop | None = None
        self.loops = 0
        self.waste = Waste()
        self.budget_spent = self.halted = False
        self.enforced = False
        """An enforcer has seen calls of this run too, and counts it."""
        self.has_delegations = False
        self.calls_without_arguments = 0
        self._price = price
        self._rounds: Detector | None = None
        self._round = self.work
        """This is what the run has done since its last round."""
        self._round_end = 0
        self._round_turn: Hashable = None

    @property
    def outcome(self) -> Outcome:
        if self.halted:
            return "halted"
        if self.loops:
            return "stuck" if self.loop else "recovered"
        return "unchecked" if 0 < self.calls_without_arguments == self.detector.total else "clean"

    @property
    def has_rounds(self) -> bool:
        return self._rounds is not None

    def add_model_call(self, start: int, end: int, model: str | None, usage: Usage | None) -> None:
        if self.turns.model_began(start, end):
            self.close_turn()
        if (model_call := self.turns.model_ended(start, end, model, usage)) is not None:
            self.work.add_model_call(model_call)
            if self._round is not self.work:
                self._round.add_model_call(model_call)

    def add_call(self, call: ToolCall, source: Source, turn: Hashable = None, content_hint: str = "") -> Finding | None:
        """Places a call that has been made in its turn, and judges it."""
        if self.turns.begins_turn(source, turn):
            self.close_turn()
        return self.judge(call, source, content_hint)

    def judge(self, call: ToolCall, source: Source, content_hint: str = "") -> Finding | None:
        """Asks both questions about a call of the current turn, and returns the answer to the second."""
        detector = self.detector
        before = detector.before(call, source.at)
        over_budget = detector.over_budget(call.tool) if detector.total == self.policy.max_calls else None
        after = detector.after(call, source.at, source, source.seconds)
        self.add_work(call, 1, source.seconds)
        decisions = self._announce(before, after, over_budget, source) if before or after or over_budget else _BOTH_OK
        unseen = None
        if unknown := detector.last.step.unknown:
            self.calls_without_arguments += call.key is None
            unseen = blind_spots.of_call(call, unknown, content_hint) if content_hint else None
        self.listener(CallJudged(self, call, source, decisions, unseen))
        if after or self.loop:
            self._follow(after)
        return after

    def add_work(self, part: ToolCall | None, calls: int = 0, seconds: float = 0.0) -> None:
        """Notes something that the run did or said. `None` stands for something unknown."""
        self.work.add(part, calls, seconds)
        if self._round is not self.work:
            self._round.add(part, calls, seconds)

    def add_answer(self, answer: ToolCall | None, agent: str | None, task: int | None, source: Source) -> None:
        """Judges a model's answer after which the run went on, with the work that led to it.

        `agent` names the part of the run that spoke, such as a graph's node.
        """
        self.add_work(answer)
        work = self._round
        source.calls, source.seconds, source.model_calls = work.calls, work.seconds, work.model_calls[:]
        if answer and (agent or work.calls or not self.policy.balanced):
            answer = work.as_step(self.policy, agent or self.info.agent or answer.tool, task)
        self._add_round(answer if work.is_known else None, source)

    def add_delegation(self, ended: Delegation, turn: Hashable = None) -> None:
        """Judges a run that has ended within this one. Whatever this run did since its last round is part of it.

        Runs that overlap in time are one turn, as are those that have the same `turn`.
        """
        work, own, self.has_delegations = ended.work, self._round, True
        if own.digest or not own.is_known:
            work.add(own.as_step(self.policy, ended.agent, None))
        step = work.as_step(self.policy, ended.agent, ended.task)
        self.work.add(step, work.calls, work.seconds)
        for model_call in work.model_calls:
            self.work.add_model_call(model_call)
            self.info.model = self.info.model or model_call.model
        self._add_round(step, ended.source, turn)

    def judge_round(
        self, step: ToolCall, source: Source, begins_turn: bool = True, at: float | None = None, seconds: float = 0.0
    ) -> None:
        """Judges a step above the level of tools. `at` and `seconds` are given where its pace matters."""
        if self._rounds is None:
            self._rounds = Detector(self.policy)
        if begins_turn:
            self._follow(self._rounds.close_turn())
        finding = self._rounds.after(step, at, source, seconds)
        self.listener(RoundJudged(self, step, source, self._rounds.last))
        self._follow(finding)

    def forget_rounds(self) -> None:
        self._rounds, self._round = None, Work()
        self._follow(None)

    def spend_budget(self, finding: Finding, source: Source) -> Decision:
        decision = self.decision(finding, finding.tool, "before", source)
        if not self.budget_spent:
            self.budget_spent = True
            self.listener(BudgetSpent(self, decision, source))
        return decision

    def close_turn(self) -> None:
        if (finding := self.detector.close_turn()) is not None:
            self._blame(finding)

    def end(self) -> None:
        for detector in filter(None, (self.detector, self._rounds)):
            if (finding := detector.conclude()) is not None:
                self._blame(finding)
        self._follow(None)
        if self.loop is not None:
            self.listener(LoopEnded(self, self.loop))
        if self.detector.total or self.loops:
            self.listener(RunEnded(self))

    def decision(self, finding: Finding | None, tool: str, phase: Phase, source: Source) -> Decision:
        trace_id = source.trace_id or self.info.trace_id
        ids = f"{trace_id:032x}" if trace_id else None, f"{source.span_id:016x}" if source.span_id else None
        return decide(finding, tool, phase, *ids, self.info.agent, self.info.resource.service, self.info.conversation)

    def _announce(
        self, before: Finding | None, after: Finding | None, over_budget: Finding | None, source: Source
    ) -> Decisions:
        """Gives those of a call's two decisions that neither a loop's start nor the budget's end tells of."""
        # A repeated call is known for one before it is made, so its loop begins in that phase.
        is_repeat = after is not None and after.code is Code.REPEATED_CALL
        starts = after if self.loop is None else None
        if starts and is_repeat:
            self._start_loop(starts, "before")
        decisions: list[tuple[Phase, Finding | None]] = []
        if over_budget:
            self.spend_budget(over_budget, source)
        elif not (starts and is_repeat):
            decisions.append(("before", before))
        if is_repeat or not starts:
            decisions.append(("after", None if is_repeat else after))
        return decisions

    def _add_round(self, step: ToolCall | None, source: Source, turn: Hashable = None) -> None:
        """A loop is announced at one level, so rounds are not judged while the run's own calls loop."""
        if step is None or self.detector.looping:
            self.forget_rounds()
            return
        is_later = not source.start or source.start >= self._round_end
        begins_turn = is_later and (turn is None or turn != self._round_turn)
        self._round, self._round_end, self._round_turn = Work(), source.end, turn
        self.judge_round(step, source, begins_turn)

    def _follow(self, finding: Finding | None) -> None:
        if finding is not None:
            self._blame(finding)
        if (loop := self.loop) and not (self.detector.looping or (self._rounds and self._rounds.looping)):
            self.loop = None
            self.listener(LoopEnded(self, loop))

    def _start_loop(self, finding: Finding, phase: Phase) -> Loop:
        source: Source = finding.steps[-1].source
        enforced = any(step.source.enforced for step in finding.steps if step.source)
        decision = self.decision(finding, finding.tool, phase, source)
        self.loop = Loop(decision, pattern(finding), source, enforced, time.monotonic())
        self.loops += 1
        if source.trace_id and not self.info.span_id:  # A session is best found by the trace in which it looped.
            self.info.trace_id = source.trace_id
        self.listener(LoopStarted(self, self.loop))
        return self.loop

    def _blame(self, finding: Finding) -> None:
        """Begins a loop or adds to the one that is going on, and counts each of its steps once."""
        loop = self.loop or self._start_loop(finding, "after")
        for step in finding.steps:
            step.source = source = step.source or Source()
            if not source.in_loop:
                source.in_loop = True
                loop.calls += 1
                if step.stale:
                    self._waste(loop, step.tool, source)

    def _waste(self, loop: Loop, tool: str, source: Source) -> None:
        unpaid = source.model_calls or []
        priced = [(call, call.cost(self._price)) for call in unpaid]
        unpaid.clear()
        loop.waste.add(source, priced)
        self.waste.add(source, priced)
        self.listener(Wasted(self, loop, tool, source, priced))
