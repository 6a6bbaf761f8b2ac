"""Applies a mode to the loops of one run. Everything here is done under the lock."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from otel_loop_guard.dialects.facts import Usage
from otel_loop_guard.dialects.record import UNNAMED
from otel_loop_guard.enforce.enforcement import Enforcement
from otel_loop_guard.enforce.modes import Intervention
from otel_loop_guard.guard.decision import Decision, Phase
from otel_loop_guard.guard.findings import Finding
from otel_loop_guard.guard.options import Policy
from otel_loop_guard.guard.steps import ToolCall
from otel_loop_guard.runs.events import RunEvent
from otel_loop_guard.runs.judging.rounds import Delegation, words_step
from otel_loop_guard.runs.judging.run import Run, RunInfo
from otel_loop_guard.runs.judging.waste import Loop, Source

_STRIKES_TO_HALT_ON_LIKENESS = 1
"""A healthy run may repeat itself in other words for a while, so such a loop must go on after it is reported."""


class JudgedRun(Run):
    def __init__(self, info: RunInfo, policy: Policy, enforcement: Enforcement) -> None:
        super().__init__(info, policy, enforcement.on_event, enforcement.reporter.price)
        self.halt: Intervention | None = None
        self._enforcement = enforcement
        self._over_budget: Decision | None = None
        self._strikes = 0
        self._has_struck = False
        """The current turn has already been a strike."""

    def set_reported(self, reported: bool) -> None:
        self.listener = self._enforcement.on_event if reported else _ignore

    def refusal(self, call: ToolCall, source: Source, turn: Hashable, running: int) -> Intervention | None:
        """Says why a call is not to be made. `running` calls have been let through and have not come back.

        A refused call is recorded with an unknown result, so that it is never taken for progress.
        """
        if (finding := self.detector.over_budget(call.tool, running)) is not None:
            self.spend_budget(finding, source)
            return self.halt_if_due()
        at = self.turns.clock(source.start) if source.at is None else source.at
        if (finding := self.detector.before(call, at)) is None:
            return None
        source.end = source.start
        self._record(call, source, turn)
        return self.halt_if_due() or self._suggest(finding, call.tool, "before", source)

    def add_result(self, call: ToolCall, source: Source, turn: Hashable) -> Intervention | None:
        was_halted, finding = self.halted, self._record(call, source, turn)
        if self.halt_if_due() is not None:
            return None if was_halted else self.halt
        return None if finding is None else self._suggest(finding, call.tool, "after", source)

    def model_called(self, start: int, end: int, model: str | None, usage: Usage | None) -> None:
        self.info.model = model or self.info.model
        self.add_model_call(start or end, end, model, usage)

    def add_unseen_step(self) -> None:
        self.add_work(None)
        self.close_turn()
        self.detector.after_unseen()
        self._follow(None)

    def add_rejected_answer(self, words: str, source: Source) -> Intervention | None:
        known = self.loop
        self.add_answer(self._said(words), None, None, source)
        return self._after_round(known, source)

    def as_delegation(self, words: Any, source: Source) -> Delegation:
        """A loop among the run's own calls has been announced, and is not to be announced again."""
        work = self.work
        work.add(None if self.loops else self._said(words))
        source.seconds, source.calls, source.model_calls = work.seconds, work.calls, work.model_calls
        return Delegation(self.info.agent or UNNAMED, None, work, source, True)

    def add_handoff(self, ended: Delegation) -> Intervention | None:
        known = self.loop
        self.add_delegation(ended)
        return self._after_round(known, ended.source)

    def spend_budget(self, finding: Finding, source: Source) -> Decision:
        self._over_budget = super().spend_budget(finding, source)
        return self._over_budget

    def halt_if_due(self) -> Intervention | None:
        mode, decision = self._enforcement.mode, self._over_budget
        if self.loop and self._strikes >= self._strikes_to_halt(self.loop):
            decision = decision or self.loop.decision
        if decision is not None and mode != "warn" and not self.halted:
            self.halt, self.halted = self._counted(Intervention("halt", decision)), True
        return self.halt

    def _strikes_to_halt(self, loop: Loop) -> int:
        if self._enforcement.mode != "halt":
            return self._enforcement.settings.max_blocks + 1
        return _STRIKES_TO_HALT_ON_LIKENESS if loop.decision.evidence == "similar" else 0

    def _record(self, call: ToolCall, source: Source, turn: Hashable) -> Finding | None:
        """Gives what the rules found, if the call went on with a loop that was already known."""
        if self.turns.begins_turn(source, turn):
            self.close_turn()
            self._has_struck = False
        known, finding = self.loop, self.judge(call, source)
        self._strike(known, finding is not None)
        return finding if known is not None else None

    def _said(self, words: Any) -> ToolCall:
        return words_step(self.policy, self.info.model or "model", "{}", words)

    def _after_round(self, known: Loop | None, source: Source) -> Intervention | None:
        self._has_struck = False
        self._strike(known, source.in_loop)
        if self.halt_if_due() is not None or self.loop is None:
            return self.halt
        return self._intervene(self.loop.decision) if source.in_loop else None

    def _strike(self, known: Loop | None, is_stale: bool) -> None:
        if known is None or known is not self.loop:
            self._strikes = 0
        elif is_stale and not self._has_struck:
            self._strikes, self._has_struck = self._strikes + 1, True

    def _suggest(self, finding: Finding, tool: str, phase: Phase, source: Source) -> Intervention:
        """Each call of a loop gets the same advice. "3 times", then "4 times" would look like progress to `serve`."""
        decision = self.decision(finding, tool, phase, source)
        if self.loop is not None:
            decision = replace(decision, suggestion_detail=self.loop.decision.suggestion_detail)
        return self._intervene(decision)

    def _intervene(self, decision: Decision) -> Intervention:
        if self._enforcement.mode == "warn":
            return Intervention("warn", decision)
        return self._counted(Intervention("block", decision))

    def _counted(self, intervention: Intervention) -> Intervention:
        if self.listener is not _ignore:
            self._enforcement.reporter.enforced(self, intervention.action, intervention.decision)
        return intervention


def _ignore(event: RunEvent) -> None:
    pass
