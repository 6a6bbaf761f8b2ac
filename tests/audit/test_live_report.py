"""The report that `serve` shows while runs are open, and what it holds in memory."""

import gc

from otel_loop_guard.config import Settings
from otel_loop_guard.report import html, strip, wording
from otel_loop_guard.report.collector import Collector
from otel_loop_guard.report.run_notes import RunNotes
from otel_loop_guard.runs.tracker import Tracker
from tests.support.traces import FAILING, SECRET, STUCK, Call, run, trace_id


def collect(traces, most_runs, ended, **options):
    """Judges the steps of each trace, and ends the first `ended` runs."""
    settings, collector = Settings(options), Collector(most_runs=most_runs)
    tracker = Tracker(settings, collector.on_event)
    for number, spans in enumerate(traces):
        *steps, root = (node for span in spans for node in tracker.read(span))
        for node in steps:
            node.parent = root
            tracker.add(node, now=0)
        if number < ended:
            tracker.finish(root, now=0)
    return collector, tracker


def fresh(count):
    return [Call(f"tool_{n}", {}, f"Result {n}") for n in range(count)]


def test_it_lists_open_runs_and_the_latest_to_end_and_counts_them_all():
    collector, tracker = collect([run(n, STUCK) for n in range(8)], most_runs=2, ended=5)
    before = collector.report()
    listed = [(trace_id(5), True), (trace_id(6), True), (trace_id(4), False), (trace_id(3), False)]
    assert [(found.trace_id, found.open) for found in before.findings.runs] == listed
    assert (before.findings.summary.looping_runs, before.findings.summary.wasted_calls) == (8, 32)
    assert wording.verdict(before).headline == "8 of 8 runs looped, 3 still looping"
    tracker.table.end_all()
    assert collector.report().findings.summary == before.findings.summary
    gc.collect()
    assert not [notes for notes in gc.get_objects() if type(notes) is RunNotes and notes.release.runs == 8]


def test_a_long_run_shows_the_stretch_around_its_first_loop():
    collector, _ = collect([run(1, fresh(300) + STUCK * 60)], most_runs=1, ended=0)
    [shown] = collector.report().strips
    assert (shown.total, shown.wasted, len(shown.marks)) == (600, 299, strip.LONGEST)
    flagged = [shown.first + at for at, marks in enumerate(shown.marks) if marks & strip.Mark.FLAGGED]
    assert flagged == [303]


def priced(spans, cost):
    for span in spans[:-1:2]:
        span.attributes["gen_ai.usage.cost"] = cost
    return spans


def test_cheap_runs_push_out_neither_the_costliest_that_has_ended_nor_the_costliest_that_is_open():
    costs = [60.0] + [0.001] * 20 + [0.001] * 9 + [5.0]
    traces = [priced(run(n, STUCK * (2 if n == 1 else 1)), cost) for n, cost in enumerate(costs)]
    collector, _ = collect(traces, most_runs=4, ended=21)
    listed = [found.trace_id for found in collector.report().findings.runs]
    assert listed == list(map(trace_id, [30, 21, 22, 23, 20, 19, 18, 17, 1, 0]))


def test_content_is_forgotten_in_the_costliest_runs_too():
    traces = [priced(run(n, FAILING), cost) for n, cost in enumerate([9.0, 0.1, 0.1])]
    collector, _ = collect(traces, most_runs=1, ended=3, include_content=True)
    assert SECRET.encode() in html.render(collector.report())
    collector.forget_content()
    assert len(collector.report().findings.runs) == 2
    assert SECRET.encode() not in html.render(collector.report())
