"""Listens to run events, and makes a report of them."""

import copy
import heapq
from collections import Counter
from weakref import WeakKeyDictionary

from otel_loop_guard.dialects.record import Resource
from otel_loop_guard.report.blind_spots import BlindSpots
from otel_loop_guard.report.ended_runs import EndedRuns, Listed
from otel_loop_guard.report.findings import Findings, LoopDetail, Totals
from otel_loop_guard.report.model import Release, Report, Waste, waste_of
from otel_loop_guard.report.requests import RecentTraces
from otel_loop_guard.report.run_notes import LoopNotes, RunNotes
from otel_loop_guard.report.strip import LEAD_IN, LONGEST
from otel_loop_guard.runs import events
from otel_loop_guard.runs.judging.run import Run
from otel_loop_guard.runs.judging.waste import Source
from otel_loop_guard.runs.threads.traced_run import TracedRun

_MOST_RELEASES = 1000
_OTHER_RELEASES = Resource("other services")
_MOST_LOOPS_OF_A_LIVE_RUN = 20


class Collector:
    """Lists the runs that looped or went over their budget, or with `all_runs` every run.

    With `most_runs` the report is a live one, whose memory is bounded: it lists that many open runs, that many of
    the latest to end, and the worst that ended before those. Its totals still count everything.
    """

    def __init__(self, *, all_runs: bool = False, strips: bool = True, most_runs: int | None = None) -> None:
        self._all_runs, self._strips, self._most_runs = all_runs, strips, most_runs
        self._notes: WeakKeyDictionary[Run, RunNotes] = WeakKeyDictionary()
        """A run with no tool call and no loop ends without an event, and its notes go when it does."""
        self._open: dict[Run, RunNotes] = {}
        self._ended = EndedRuns(most_runs)
        self._traces = RecentTraces()
        self._releases: dict[Resource, Release] = {}
        self._blind_spots = BlindSpots()
        self._known_less_unknown: Counter[tuple[Resource, str | None]] = Counter()
        """For each agent, its calls with arguments minus its calls without. At 0 or less, it is unchecked."""
        self._records = 0
        self._period: tuple[int, int] | None = None

    def on_event(self, event: events.RunEvent) -> None:
        if type(event) is events.RecordSeen:
            self._records += 1
            self._blind_spots.record_seen(event.service, event.reason)
        elif type(event) is events.CallJudged:
            self._call_judged(event)
        elif type(event) is events.RoundJudged:
            self._round_judged(event)
        elif type(event) is events.Wasted:
            self._wasted(event)
        elif type(event) is events.LoopStarted:
            self._loop_started(event)
        elif type(event) is events.LoopEnded:
            notes = self._notes_of(event.run)
            notes.release.waste += waste_of([notes.found_loop(event.loop)])
        elif type(event) is events.Unseen:
            self._blind_spots.add(event.run.info.resource.service, event.run.info.agent, event.blind_spot)
        elif type(event) is events.RunEnded:
            self._run_ended(event.run)

    def report(self, trace_url: str | None = None) -> Report:
        """The report shares nothing with the collector that later events change."""
        releases = {resource: copy.copy(release) for resource, release in self._releases.items()}
        for run, notes in self._open.items():
            if run.loop:
                releases[notes.release.resource].waste += waste_of([notes.found_loop(run.loop)])
        rows = [release for release in releases.values() if release.runs or release.rounds]
        caveats, folded, unrecorded = self._blind_spots.caveats({r.resource.service for r in rows if r.has_steps})
        listed = self._listed()
        return Report(
            findings=Findings(1, self._totals(rows), [run for run, _ in listed], caveats),
            strips=[strip for _, strip in listed if strip],
            releases=rows + [Release(Resource(name)) for name in unrecorded - {row.resource.service for row in rows}],
            period=self._period,
            warnings=folded,
            is_blind=bool(unrecorded) or not rows or any(lead <= 0 for lead in self._known_less_unknown.values()),
            trace_url=trace_url,
            is_live=self._most_runs is not None,
            still_looping=sum(run.loop is not None for run in self._open),
            complete_since=self._ended.complete_since,
        )

    def forget_content(self) -> None:
        """Takes the arguments and results off the loops of the runs that have ended."""
        for found, _ in self._ended.in_order():
            for loop in found.loops:
                loop.arguments = loop.result = None
                loop.detail = LoopDetail(loop.detail.wasted_rounds)

    def _notes_of(self, run: Run) -> RunNotes:
        if (notes := self._notes.get(run)) is None:
            resource = run.info.resource
            if self._most_runs and resource not in self._releases and len(self._releases) >= _MOST_RELEASES:
                resource = _OTHER_RELEASES
            release = self._releases.setdefault(resource, Release(resource))
            trace = self._traces.find(release, run.place.key[0]) if isinstance(run, TracedRun) else None
            notes = self._notes[run] = RunNotes(release, trace, LEAD_IN if self._most_runs else LONGEST)
            notes.count_request(run)
        return notes

    def _call_judged(self, event: events.CallJudged) -> None:
        notes, call = self._notes_of(event.run), event.call
        notes.count_run()
        if self._strips:
            notes.calls.add(call, event.source)
        if call.failed or event.run.detector.last.failed:
            notes.last_failure = event.source
        notes.release.tool_calls += 1
        self._records += 1
        self._note_time(event.source)
        if event.blind_spot is not None:
            notes.release.without_arguments += call.key is None
            notes.release.without_results += call.key is not None
            self._blind_spots.add(event.run.info.resource.service, event.run.info.agent, event.blind_spot)

    def _round_judged(self, event: events.RoundJudged) -> None:
        notes = self._notes_of(event.run)
        notes.rounds.add(event.step, event.source)
        if event.step.level == "request" and event.source.trace_id and not event.source.calls:
            # A request with no tool call has not been counted yet, unless it was a team's.
            self._traces.find(notes.release, event.source.trace_id)
        notes.release.rounds += event.step.result is not None and event.step.level != "request"
        self._note_time(event.source)

    def _loop_started(self, event: events.LoopStarted) -> None:
        notes = self._open[event.run] = self._notes_of(event.run)
        notes.count_run()
        notes.release.loops += 1
        notes.release.looping_runs += not notes.loops
        if notes.trace is not None:
            notes.trace.add(looping_runs=not notes.loops)
        notes.loops[event.loop] = LoopNotes()
        notes.steps_of(event.loop).loop_began()
        if self._most_runs and len(notes.loops) > _MOST_LOOPS_OF_A_LIVE_RUN:
            del notes.loops[list(notes.loops)[1]]

    def _wasted(self, event: events.Wasted) -> None:
        notes = self._notes_of(event.run)
        notes.waste(event.loop, event.tool, event.source)
        if event.loop.decision.level == "request":
            notes.release.looping_requests = min(notes.release.looping_requests + 1, notes.release.requests)

    def _run_ended(self, run: Run) -> None:
        notes = self._notes_of(run)
        notes.count_request(run)
        del self._notes[run]
        self._open.pop(run, None)
        if not self._most_runs and (calls := run.detector.total):
            self._known_less_unknown[run.info.resource, run.info.agent] += calls - 2 * run.calls_without_arguments
        if notes.loops or run.budget_spent or self._all_runs:
            self._ended.add(Listed(notes.found(run), notes.strip() if self._strips else None))

    def _note_time(self, source: Source) -> None:
        if (time := source.end) and not (self._period and self._period[0] <= time <= self._period[1]):
            first, last = self._period or (time, time)
            self._period = min(first, time), max(last, time)

    def _listed(self) -> list[Listed]:
        """A live report begins with the costliest runs that are looping, and goes on to the latest to end."""
        ended = self._ended.in_order()
        if self._most_runs is None:
            return ended
        listed = []
        for run in heapq.nlargest(self._most_runs, self._open, key=_urgency):
            found = self._open[run].found(run)
            found.open = True
            listed.append(Listed(found, self._open[run].strip()))
        for found, _ in ended:
            found.open = False
        return listed + ended[::-1]

    def _totals(self, releases: list[Release]) -> Totals:
        waste = sum((release.waste for release in releases), Waste())
        return Totals(
            runs=sum(release.runs for release in releases),
            tool_calls=sum(release.tool_calls for release in releases),
            looping_runs=sum(release.looping_runs for release in releases),
            calls_without_content=sum(release.without_arguments for release in releases),
            spans=self._records,
            loops=sum(release.loops for release in releases),
            wasted_calls=waste.calls,
            wasted_seconds=round(waste.seconds, 3),
            wasted_tokens=waste.tokens,
            wasted_model_seconds=round(waste.model_seconds, 3),
            wasted_cost=None if waste.unpriced else round(waste.dollars, 12),
        )


def _urgency(run: Run) -> tuple[bool, float, int, int]:
    return run.loop is not None, run.waste.known_cost or 0.0, run.waste.calls, run.waste.tokens
