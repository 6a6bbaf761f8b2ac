"""Puts spans that arrive in any order back into the order in which they happened."""

from collections.abc import Iterable
from operator import attrgetter

from otel_loop_guard.dialects.reading import Kind
from otel_loop_guard.runs.lineage import Node
from otel_loop_guard.runs.run import Observer
from otel_loop_guard.runs.tracker import Tracker

_TOOL, _MODEL = Kind.TOOL, Kind.MODEL
_REASONS = {kind: kind.name.lower() for kind in Kind}


def replay(ready: Iterable[Node], tracker: Tracker, observer: Observer, now: float) -> None:
    """Feeds spans of one trace, already linked to their parents, to the tracker.

    Calls go in the order in which they ended, each after the model calls that began before it did.
    """
    calls, models = [], []
    for node in ready:
        if (kind := node.facts.kind) is _TOOL:
            calls.append(node)
        elif kind is _MODEL:
            models.append(node)
        else:
            observer.span_seen(_REASONS[kind])
    calls.sort(key=lambda node: (node.end, -node.start, node.key))  # on a tie, the inner span first
    models.sort(key=attrgetter("start", "key"), reverse=True)
    for call in calls:
        while models and models[-1].start <= call.start:
            tracker.add_model(models.pop(), now)
        tracker.add_call(call, now)
    while models:
        tracker.add_model(models.pop(), now)
