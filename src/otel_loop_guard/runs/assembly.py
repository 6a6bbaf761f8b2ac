"""Puts spans that arrive in any order back into the order in which they happened."""

from collections.abc import Iterable

from otel_loop_guard.dialects.reading import Kind
from otel_loop_guard.runs.lineage import Node
from otel_loop_guard.runs.run import Observer
from otel_loop_guard.runs.tracker import Tracker


def replay(ready: Iterable[Node], tracker: Tracker, observer: Observer, now: float) -> None:
    """Feeds spans of one trace, already linked to their parents, to the tracker.

    Calls go in the order in which they ended, each after the model calls that began before it did.
    """
    calls, models = [], []
    for node in ready:
        if node.facts.kind is Kind.TOOL:
            calls.append(node)
        elif node.facts.kind is Kind.MODEL:
            models.append(node)
        else:
            observer.span_seen(node.facts.kind.name.lower())
    calls.sort(key=lambda node: (node.end, -node.start, node.key))  # on a tie, the inner span first
    models.sort(key=lambda node: (node.start, node.key), reverse=True)
    for call in calls:
        while models and models[-1].start <= call.start:
            tracker.add_model(models.pop(), now)
        tracker.add_call(call, now)
    while models:
        tracker.add_model(models.pop(), now)
