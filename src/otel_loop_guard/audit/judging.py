"""Runs recorded spans through the same tracker as live ones, and collects what it reports."""

import sys
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field

from otel_loop_guard.audit.findings import Findings, FoundLoop, FoundRun
from otel_loop_guard.audit.store import TraceStore
from otel_loop_guard.config import Settings
from otel_loop_guard.guard.call import Call
from otel_loop_guard.otlp.span import RecordedSpan, to_node
from otel_loop_guard.runs.assembly import replay
from otel_loop_guard.runs.facts import UNNAMED
from otel_loop_guard.runs.run import Loop, Observer, Run, Source
from otel_loop_guard.runs.tracker import Tracker


def judge(spans: Iterable[RecordedSpan], settings: Settings, all_runs: bool) -> Findings:
    collector = _Collector(all_runs)
    tracker = Tracker(settings.policy, collector, sys.maxsize, settings.idle_timeout)
    with closing(TraceStore()) as store:
        for span in spans:
            store.add(to_node(span, settings.reader))
        for nodes in store.traces():
            collector.findings.summary.traces += 1
            collector.findings.summary.spans += len(nodes)
            replay(nodes, tracker, collector, now=0)
            tracker.table.end_all()
    return collector.findings


@dataclass(slots=True)
class _Note:
    calls_without_content: int = 0
    loops: list[Loop] = field(default_factory=list)


class _Collector(Observer):
    def __init__(self, all_runs: bool) -> None:
        self.findings = Findings()
        self._all_runs = all_runs

    def called(self, run: Run, call: Call, source: Source, switch: str) -> None:
        if run.note is None:
            run.note = _Note()
        run.note.calls_without_content += call.key is None

    def loop_began(self, run: Run, loop: Loop) -> None:
        run.note.loops.append(loop)

    def run_ended(self, run: Run) -> None:
        note: _Note = run.note
        totals = self.findings.summary
        totals.runs += 1
        totals.tool_calls += run.rules.total
        totals.looping_runs += bool(run.loops)
        totals.calls_without_content += note.calls_without_content
        totals.loops += run.loops
        totals.wasted_calls += run.waste.calls
        totals.wasted_seconds += run.waste.seconds
        totals.wasted_tokens += run.waste.tokens
        if run.loops or run.budget_spent or self._all_runs:
            self.findings.runs.append(
                FoundRun(
                    trace_id=f"{run.trace_id:032x}",
                    service=run.service,
                    agent=run.agent or UNNAMED,
                    tool_calls=run.rules.total,
                    calls_without_content=note.calls_without_content,
                    outcome=run.outcome,
                    budget_exhausted=run.budget_spent,
                    loops=[_found(loop) for loop in note.loops],
                )
            )


def _found(loop: Loop) -> FoundLoop:
    decision, excerpt = loop.decision, loop.source.excerpt
    return FoundLoop(
        code=decision.code,
        tool=decision.tool,
        span_id=decision.span_id or "",
        calls=loop.calls,
        reason=decision.reason or "",
        suggestion=decision.suggestion_detail or "",
        pattern=loop.pattern,
        time_unix_nano=loop.source.end,
        wasted_calls=loop.waste.calls,
        wasted_seconds=round(loop.waste.seconds, 3),
        wasted_tokens=loop.waste.tokens,
        arguments=excerpt.arguments if excerpt else None,
        result=excerpt.result if excerpt else None,
    )
