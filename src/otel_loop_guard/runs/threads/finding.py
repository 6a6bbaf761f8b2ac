"""Finds the open run that a step belongs to.

A call belongs to the model conversation that asked for it, so the evidence is taken in this order:

1. A history that goes on from an earlier one, and the ids of the calls that a model asked for.
2. The span tree: the latest run under the same owner that is not in a branch beside this one.

Where neither gives a run, the step opens one of its own. A missed loop is better than a false one.
"""

from itertools import islice

from otel_loop_guard.dialects.facts import Call, Handoff, ModelInput, ModelReply
from otel_loop_guard.dialects.record import clean_name
from otel_loop_guard.runs.calls.sightings import id_of
from otel_loop_guard.runs.reader import input_mentions
from otel_loop_guard.runs.threads.exchange import NO_INPUT, Exchange
from otel_loop_guard.runs.threads.open_runs import MOST_COMPARED, OpenRuns
from otel_loop_guard.runs.threads.traced_run import TracedRun
from otel_loop_guard.runs.tree.node import Node
from otel_loop_guard.runs.tree.place import AGENT, MISSING, Place, is_nested, side_by_side


def run_of_call(
    runs: OpenRuns, node: Node, call: Call | Handoff, place: Place, is_guarded: bool = False
) -> TracedRun | None:
    """A call that `is_guarded` is one that an enforcer is asked about, and that has yet to be made."""
    nearby = runs_nearby(runs, node, place)
    if len(nearby) == 1 and place.owner is AGENT:
        return nearby[0]
    # An id such as `call_0` is in many conversations at once, so a run that has a span of its own elsewhere is left be.
    askers = [
        run
        for run in runs.linked_to(node, id_of(call.call_id))
        if run.place.key == place.key
        or ((run.is_waiting or run.place.key[0] == node.key[0]) and _may_go_on(run, node, place))
    ]
    return max((*nearby, *askers), key=lambda run: _fit(run, node, call, run in nearby, is_guarded), default=None)


def _fit(run: TracedRun, node: Node, call: Call | Handoff, is_nearby: bool, is_guarded: bool) -> tuple[bool | int, ...]:
    """With no id to go by, a call goes to the nearest run whose model has most recently asked for that tool."""
    asking, is_sibling = run.asking, run.anchor.parent_id == node.parent_id
    has_id = asking is not None and bool(asking.asked_for(call.call_id))
    if asking is None or not asking.lacks_calls:
        return has_id, is_nearby, is_sibling
    names_tool = any(tool == call.tool for _, tool in asking.asked)
    asked_at = asking.node.end if asking.node.end <= node.start else 0
    awaits_it = is_guarded and asking.guarded < (asking.requested or 1)
    return has_id, is_nearby, is_sibling, names_tool, awaits_it, asked_at


def plainly_follows(node: Node, reply: ModelReply, place: Place, nearby: list[TracedRun]) -> bool:
    """Says whether a model call's input can go unread, as most do.

    That is so if an agent has one run, spans have recorded all that its model asked for, and the input shows it.
    """
    if place.owner is not AGENT or len(nearby) != 1 or reply.output.requested is None:
        return False
    [run] = nearby
    if (last := run.last) is None or not last.requested or last.lacks_calls or run.parts is not None:
        return False
    call_id = last.asked[0][0] if last.asked else None
    return type(call_id) is not str or input_mentions(node, call_id)


def run_of_second_span(
    runs: OpenRuns, node: Node, given: ModelInput | None, nearby: list[TracedRun]
) -> TracedRun | None:
    """Gives the run whose last model call this span records again, as a wrapper's or a client's span does.

    LiteLLM writes its inner span after the outer one has ended, and by then the run may be under neither.
    """
    around = [run for run in runs.linked_to(node, given.ending) if is_nested(run.anchor, node)] if given else []
    for run in nearby + around:
        last = run.last
        if last is not None and run.turns.overlaps_model(node.start, node.end) and last.is_same_model_call(node, given):
            return run
    return None


def run_of_reply(
    runs: OpenRuns, node: Node, reply: ModelReply, place: Place, given: ModelInput | None, nearby: list[TracedRun]
) -> TracedRun | None:
    if given is not None and given.calls:
        if related := _related(runs, node, place, given, nearby):
            return _continued(related, node, given)
    elif given is not None:
        for run in nearby:
            if run.last is not None and run.last.is_history_of(given):
                return run
    nearest = _nearest(nearby, node)
    return None if nearest is None or _is_other_thread(nearest, node, reply, given) else nearest


def runs_nearby(runs: OpenRuns, node: Node, place: Place) -> list[TracedRun]:
    """Gives the runs that the tree allows for a step, the most recently active first.

    An agent's own spans overlap freely, as when it streams, so branches keep runs apart only outside an agent.
    """
    under = runs.under.get(place.key, ())
    here = [*islice(reversed(under), MOST_COMPARED)] if len(under) > 1 else [*under]
    return here if place.owner is AGENT else [run for run in here if not side_by_side(run.anchor, node)]


def _nearest(nearby: list[TracedRun], node: Node) -> TracedRun | None:
    """Gives the latest run that has a sibling of this span, or else the latest run."""
    for run in nearby:
        if run.anchor.parent_id == node.parent_id:
            return run
    return nearby[0] if nearby else None


def _related(
    runs: OpenRuns, node: Node, place: Place, given: ModelInput, nearby: list[TracedRun]
) -> list[tuple[TracedRun, Exchange]]:
    """Gives the runs whose last model call had this input or the one before it. Only the nearest in the tree count."""
    call_ids = [call.call_id for call in given.calls]
    links = id_of(call_ids[0]), given.earlier_ending, given.ending
    here, elsewhere = [], []
    for run in dict.fromkeys(run for link in links for run in runs.linked_to(node, link)):
        if (asking := run.asking) is None:
            continue
        has_history = asking.is_history_of(given) or asking.had_input(given)
        if run.place.key == place.key:
            if has_history or asking.asked_for(*call_ids):
                here.append((run, asking))
        elif asking.node.recorder == node.recorder and _may_go_on(run, node, place):
            has_only_ids = asking.given.ending is None and asking.asked_for(*call_ids)
            if has_history or has_only_ids:
                elsewhere.append((run, asking))
    return [(run, asking) for run, asking in here if run in nearby] or here or elsewhere


def _continued(related: list[tuple[TracedRun, Exchange]], node: Node, given: ModelInput) -> TracedRun | None:
    """An input that was sent before is a retry if that call failed. Otherwise it begins a branch of its own.

    Users who got one cached reply also send one input, and then each has a model call that asked for its calls.
    """
    call_ids = [call.call_id for call in given.calls]
    resent = [run for run, asking in related if asking.had_input(given)]
    for run, asking in related:
        if run in resent and asking.reply.failed:
            return run
    ranked = {
        run: (bool(asking.asked_for(*call_ids)), asking.is_history_of(given), asking.given.size, run.detector.total)
        for run, asking in related
        if not resent or (run not in resent and asking.asked_for(*call_ids))
    }
    return max(ranked, key=ranked.__getitem__, default=None)


def _may_go_on(run: TracedRun, node: Node, place: Place) -> bool:
    """Says whether a run can go on under another span than its last. An agent's run ends with the agent's span."""
    if run.handed_off:
        return False
    if run.is_waiting and run.is_paused:
        agent, conversation = clean_name(place.agent), clean_name(node.fact.conversation)
        return agent in (None, run.info.agent) and conversation in (None, run.info.conversation)
    if run.place.key[0] == place.key[0] and MISSING in (run.place.owner, place.owner):
        return True
    return run.place.is_by_hand and place.is_by_hand


def _is_other_thread(run: TracedRun, node: Node, reply: ModelReply, given: ModelInput | None) -> bool:
    """Says whether a model call that no history ties to the run shows itself to be of another conversation."""
    asking, last = run.asking, run.last
    may_differ = run.anchor.parent_id != node.parent_id and (run.place.owner is not AGENT or run.awaits_call)
    if may_differ and last is not None and (given or NO_INPUT).has_messages != last.given.has_messages:
        return True  # These are two pieces of code, of which only one records its messages.
    if given is not None and given.calls:
        if asking is None:  # The run's conversation is over, and this one is in the middle of its own.
            return last is not None
        return asking.asked_for(*(call.call_id for call in given.calls)) is False
    if asking is None or not (asking.requested and reply.output.requested) or asking.is_other_step(reply):
        return False
    is_at_once = node.start < asking.node.end
    return is_at_once or (asking.lacks_calls and given is not None and given.message is not None)
