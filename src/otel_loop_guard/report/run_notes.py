"""What a report keeps of a run while it is open, and what it makes of that."""

from dataclasses import dataclass

from otel_loop_guard.dialects.record import UNNAMED
from otel_loop_guard.report.findings import FailedCall, FoundLoop, FoundRun, LoopDetail
from otel_loop_guard.report.model import Release
from otel_loop_guard.report.requests import Trace
from otel_loop_guard.report.strip import Strip, StripMaker
from otel_loop_guard.runs.judging.run import Run
from otel_loop_guard.runs.judging.waste import Loop, Source
from otel_loop_guard.runs.requests.whole import counts_as_request
from otel_loop_guard.runs.threads.traced_run import TracedRun


@dataclass(slots=True)
class LoopNotes:
    wasted_rounds: int = 0
    failed_call: tuple[str, Source] | None = None
    """This is the tool and the source of its first wasted call that failed."""


class RunNotes:
    __slots__ = ("_is_request", "calls", "is_counted", "last_failure", "loops", "release", "rounds", "trace")

    def __init__(self, release: Release, trace: Trace | None, most_before_loop: int) -> None:
        """A conversation has no `trace`, since each of its steps is a request."""
        self.release, self.trace = release, trace
        self.calls = StripMaker("call", most_before_loop)
        self.rounds = StripMaker("round" if trace else "request", most_before_loop)
        self.loops: dict[Loop, LoopNotes] = {}
        self.last_failure: Source | None = None
        self.is_counted = self._is_request = False

    def count_request(self, run: Run) -> None:
        """It is called again when the run ends, since only then is it known whether the run handed off."""
        if self.trace is not None and isinstance(run, TracedRun):
            was_request, self._is_request = self._is_request, counts_as_request(run)
            self.trace.add(whole_runs=self._is_request - was_request)

    def waste(self, loop: Loop, tool: str, source: Source) -> None:
        self.steps_of(loop).waste(source)
        noted = self.loops[loop]
        noted.wasted_rounds += not source.calls
        if source is self.last_failure and noted.failed_call is None:
            noted.failed_call = tool, source

    def count_run(self) -> None:
        """A run counts from its first tool call or loop."""
        self.release.runs += not self.is_counted
        self.is_counted = True

    def steps_of(self, loop: Loop) -> StripMaker:
        return self.calls if loop.decision.level == "tool" else self.rounds

    def strip(self) -> Strip:
        """The strip shows the steps at the level of the run's first loop."""
        steps = self.steps_of(next(iter(self.loops))) if self.loops else self.calls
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
            loops=list(map(self.found_loop, self.loops)),
        )

    def found_loop(self, loop: Loop) -> FoundLoop:
        decision, excerpt, waste = loop.decision, loop.source.excerpt, loop.waste
        noted, failed_call = self.loops[loop], None
        if noted.failed_call is not None:
            tool, source = noted.failed_call
            failed_call = FailedCall(tool, source.excerpt.arguments, source.excerpt.result) if source.excerpt else None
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
            detail=LoopDetail(noted.wasted_rounds, failed_call),
        )
