"""What a report keeps of a run while it is open, and what it makes of that."""

from otel_loop_guard.dialects.record import UNNAMED
from otel_loop_guard.report.findings import FoundLoop, FoundRun
from otel_loop_guard.report.model import Release
from otel_loop_guard.report.strip import Strip, StripMaker
from otel_loop_guard.runs.judging.run import Run
from otel_loop_guard.runs.judging.waste import Loop


class RunNotes:
    __slots__ = ("calls", "is_counted", "loops", "release", "rounds")

    def __init__(self, release: Release, most_before_loop: int, round_unit: str) -> None:
        self.release = release
        self.calls = StripMaker("call", most_before_loop)
        self.rounds = StripMaker(round_unit, most_before_loop)
        self.loops: list[Loop] = []
        self.is_counted = False

    def count_run(self) -> None:
        """A run counts from its first tool call or loop."""
        self.release.runs += not self.is_counted
        self.is_counted = True

    def steps_of(self, loop: Loop) -> StripMaker:
        return self.calls if loop.decision.level == "tool" else self.rounds

    def strip(self) -> Strip:
        """The strip shows the steps at the level of the run's first loop."""
        steps = self.steps_of(self.loops[0]) if self.loops else self.calls
        return steps.strip({loop.source for loop in self.loops})

    def found(self, run: Run) -> FoundRun:
        info = run.info
        return FoundRun(
            trace_id=f"{info.trace_id:032x}" if info.trace_id else None,
            service=info.resource.service,
            agent=info.agent or UNNAMED,
            version=info.resource.version,
            environment=info.resource.environment,
            model=info.model,
            conversation_id=info.conversation,
            user_id=info.user,
            tool_calls=run.detector.total,
            calls_without_content=run.calls_without_arguments,
            outcome=run.outcome,
            budget_exhausted=run.budget_spent,
            loops=list(map(found_loop, self.loops)),
        )


def found_loop(loop: Loop) -> FoundLoop:
    decision, excerpt, waste = loop.decision, loop.source.excerpt, loop.waste
    return FoundLoop(
        code=decision.code,
        tool=decision.tool,
        span_id=decision.span_id or "",
        calls=loop.calls,
        reason=decision.reason or "",
        suggestion=decision.suggestion_detail or "",
        pattern=loop.pattern,
        time_unix_nano=loop.source.end,
        evidence=decision.evidence or "exact",
        level=decision.level or "tool",
        wasted_calls=waste.calls,
        wasted_seconds=round(waste.seconds, 3),
        wasted_tokens=waste.tokens,
        wasted_model_seconds=round(waste.model_seconds, 3),
        wasted_cost=None if waste.cost is None else round(waste.cost, 12),
        arguments=excerpt.arguments if excerpt else None,
        result=excerpt.result if excerpt else None,
    )
