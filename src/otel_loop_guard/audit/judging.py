"""Runs saved records through the same tracker as live ones."""

from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from typing import NamedTuple

from otel_loop_guard.audit import formats
from otel_loop_guard.audit.store import NodeStore
from otel_loop_guard.config import Settings
from otel_loop_guard.dialects.facts import Call
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.runs.events import Listener
from otel_loop_guard.runs.reader import session_run
from otel_loop_guard.runs.tracker import Tracker
from otel_loop_guard.runs.tree.node import Moved, Node
from otel_loop_guard.runs.tree.order import in_order
from otel_loop_guard.telemetry import prices


class Extent(NamedTuple):
    records: int
    traces: int


def judge(
    records: Iterable[Record],
    settings: Settings,
    listener: Listener,
    *,
    on_unreadable: Callable[[str], None],
    on_judged: Callable[[int, int], None],
) -> Extent:
    """`on_unreadable` is told why the latest record was left out, and `on_judged` how many are done, of how many."""
    judged = traces = 0
    tracker = Tracker(settings, listener, partial(prices.price, settings.prices))
    with closing(NodeStore()) as store:
        for record in records:
            try:
                nodes = tracker.read(record)
            except MemoryError:
                raise
            except Exception as error:
                on_unreadable(f"a span's attributes could not be read ({type(error).__name__})")
                continue
            for node in nodes:
                if type(node.fact) is Call and (hint := formats.content_hint(record)):
                    node.hint = hint
                store.add(node, record.end, len(record.attributes))
        for nodes in store.groups():
            traces += len({node.trace_id for node in nodes if node.key[0] == node.trace_id})
            judged += sum(type(node.fact) is not Moved for node in nodes)
            tracker.table.max_runs = settings.max_runs + len(nodes)  # Only runs that wait for a later trace are capped.
            _judge_group(tracker, nodes)
            on_judged(judged, store.added)
        tracker.table.end_all()
    return Extent(judged, traces)


def _judge_group(tracker: Tracker, nodes: list[Node]) -> None:
    """The records' own times serve as the clock, so a run waits for its next trace as long as it would have live."""
    now = min(node.start for node in nodes) / 1e9
    while tracker.table.expire(now):
        pass
    for node in in_order(nodes):
        tracker.add(node, node.end / 1e9)
        if node.key in tracker.table.under:
            tracker.finish(node, node.end / 1e9)
    for group in {node.key[0] for node in nodes} | {
        session_run(n.resource, n.fact)[0] for n in nodes if n.fact.session
    }:
        tracker.finish_group(group)
