"""Gives a run that has ended to the team or graph around it, which judges it as one step."""

from otel_loop_guard.dialects.facts import AgentSpan
from otel_loop_guard.dialects.record import UNNAMED, clean_name
from otel_loop_guard.runs.blind_spots import BlindSpot
from otel_loop_guard.runs.calls.claims import HANDOFF
from otel_loop_guard.runs.events import Unseen
from otel_loop_guard.runs.judging.rounds import Delegation
from otel_loop_guard.runs.judging.waste import Source
from otel_loop_guard.runs.reader import session_run
from otel_loop_guard.runs.threads.open_runs import OpenRuns
from otel_loop_guard.runs.threads.traced_run import TracedRun
from otel_loop_guard.runs.tree.node import Node
from otel_loop_guard.runs.tree.place import AGENT, MISSING, TOOL, TOP, Place, place_of, side_by_side

_TURNS_BEFORE_WARNING = 6  # Fewer would hardly be a loop.


def as_delegation(run: TracedRun, owner: Node) -> Delegation:
    """Gives the run, which has ended, as its request sees it."""
    work, last, fact, hint = run.work, run.last, owner.fact, run.unread_hint
    if run.loops:
        work.add(None)  # Its loop has been announced, and is not to be announced again at the level above.
    elif not run.is_whole:
        work.add(None)  # The agent may have made progress in another conversation.
    elif last is not None and run.task_hidden and not run.handed_off:
        work.add(None)  # It may have been asked something new.
        hint = last.node.hint
    elif last is not None and last.answer is not None:
        work.add(last.answer)
        hint = last.node.hint if last.answer.unknown else hint
    elif run.may_have_answered:
        work.add(None)  # It may have answered something new.
        hint = last.node.hint if last else hint
    agent = (type(fact) is not AgentSpan and clean_name(fact.graph_node)) or run.info.agent or UNNAMED
    source = Source(owner.trace_id, owner.span_id, owner.start, owner.end, work.seconds, calls=work.calls)
    source.model_calls = work.model_calls
    if last is not None and not run.handed_off:  # Otherwise the excerpt is a handoff's arguments, and no result.
        source.excerpt = last.node.excerpt
    if (claims := run.shared.ledger.claims) is not None:
        source.enforced = claims.take_round(HANDOFF + agent, owner, run.info)
    return Delegation(agent, run.task, work, source, run.handed_off, hint, run.request_source)


def delegate(
    runs: OpenRuns, node: Node, delegation: Delegation, now: float, is_late: bool = False
) -> Delegation | None:
    """Gives an ended run to the agent, team or graph around its span, or returns it if that span is missing.

    Under any other span each run is a request of its own, unless it hands off. Under a tool span it is judged as the
    call that it is. `is_late` says that it was returned before.
    """
    fact, place = node.fact, place_of(node)
    if fact.session and place.owner is TOP:
        place = Place(session_run(node.resource, fact), TOP, None)
    if place.owner is TOOL or place.key == node.key:
        return None
    around = reversed(runs.under.get(place.key, ()))
    request = next(
        (run for run in around if place.owner is AGENT or fact.session or not side_by_side(run.anchor, node)), None
    )
    if place.owner is AGENT or (type(fact) is AgentSpan and fact.in_team) or fact.session or delegation.handed_off:
        team = Place(place.key, place.owner, place.node, place.node and place.node.look().agent)
        _judge(runs.enter(request, node, team, now), delegation, place, is_late)
    elif request is not None and request.has_delegations:
        request.forget_rounds()
    elif place.owner is MISSING:
        return delegation
    return None


def _judge(request: TracedRun, delegation: Delegation, place: Place, is_late: bool) -> None:
    unseen = BlindSpot("answers", hint=delegation.content_hint) if delegation.content_hint else None
    if is_late and request.detector.total:
        # The team has made calls of its own, and it is too late to tell which of its runs those came between.
        delegation.work.add(None)
        unseen = BlindSpot("owner")
    if delegation.as_request is not None and delegation.as_request.in_loop:
        delegation.work.add(None)  # Its conversation announced the loop before the team's span had arrived.
    request.enforced |= delegation.source.enforced
    # The runs that one execution of a graph's node starts are one turn, as when it samples an agent five times.
    request.add_delegation(delegation, place.graph_node)
    if unseen is not None:
        request.unread_answers, request.unread_hint = request.unread_answers + 1, unseen.hint
        if request.unread_answers == _TURNS_BEFORE_WARNING:
            request.listener(Unseen(request, unseen))
