"""Places a call that an enforcer is asked about, before it is made and so before any record tells of it."""

from typing import NamedTuple

from msgspec.structs import replace

from otel_loop_guard.dialects.facts import Call
from otel_loop_guard.runs.calls.sightings import same_call, sighting_of
from otel_loop_guard.runs.threads.finding import run_of_call, runs_nearby
from otel_loop_guard.runs.threads.open_runs import OpenRuns
from otel_loop_guard.runs.threads.traced_run import TracedRun
from otel_loop_guard.runs.tree.node import Node
from otel_loop_guard.runs.tree.place import TOOL, TOP, Place, place_of


class PlacedCall(NamedTuple):
    node: Node
    place: Place
    run: TracedRun | None
    is_unasked: bool
    """No model asked for the call: it is within another tool's, or the model's span lists only other calls."""


def place_guarded_call(runs: OpenRuns, current: Node, tool: str, now_ns: int, since: int) -> PlacedCall:
    """`current` is the current span. What began before `since` says nothing of who asked for the call."""
    node, call, place, has_span = _as_call(current, tool, now_ns)
    run = run_of_call(runs, node, call, place, is_guarded=True)
    asking = run.asking if run is not None else None
    if asking is not None and asking.node.start >= since and asking.asked:
        # Outside an agent, a call whose id the model did not give may be another loop's, whose model went unseen.
        is_stray = place.is_by_hand and asking.asked_for(call.call_id) is False
        is_unasked = is_stray or not (has_span or any(name == tool for _, name in asking.asked))
    else:
        is_in_tool = place.owner is TOOL and place.node is not None and place.node.start >= since
        is_unasked = is_in_tool and not (asking is not None and (has_span or asking.requested is None))
    if asking is not None and not is_unasked:
        asking.guarded += 1
    if place.is_by_hand and (run is None or run.last is None) and node.parent_id:
        # With no agent or model span, a trace may hold many user messages. The span around the call holds only one.
        place = Place(node.parent_key, TOP, node.parent)
        run = next((other for other in runs_nearby(runs, node, place) if other.last is None), None)
    return PlacedCall(node, place, run, is_unasked)


def _as_call(current: Node, tool: str, now_ns: int) -> tuple[Node, Call, Place, bool]:
    """Gives the call as the outermost span that records it, if any does, and else as a child of the current span."""
    seen = current.look()
    call = seen if type(seen) is Call and seen.tool in (None, tool) else Call(tool, graph_node=seen.graph_node)
    key = (current.key[0], 0)
    node = current if call is seen else Node(key, current.key[1], False, tool, current, now_ns, fact=call)
    place, has_span = place_of(node), call is seen
    while place.owner is TOOL and (outer := place.node) and type(around := outer.look()) is Call:
        if not same_call(sighting_of(outer, around), sighting_of(node, call), nested=True):
            break
        node, call, place, has_span = outer, around, place_of(outer), True
    call = replace(call, tool=tool)
    ended = Node(node.key, node.parent_id, node.remote, node.name, node.parent, node.start, now_ns, fact=call)
    ended.resource, ended.trace_id, ended.sampled = current.resource, current.trace_id, current.sampled
    return ended, call, place, has_span
