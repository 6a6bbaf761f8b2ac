"""Says whether a run that is over was a whole request, and reduces it to what its conversation compares."""

import msgspec

from otel_loop_guard.dialects.facts import AgentSpan
from otel_loop_guard.dialects.record import UNNAMED, clean_name
from otel_loop_guard.guard.content import UNKNOWN, parse
from otel_loop_guard.guard.entries import Entry
from otel_loop_guard.guard.likeness import says_why
from otel_loop_guard.runs.judging.waste import Source
from otel_loop_guard.runs.threads.traced_run import TracedRun
from otel_loop_guard.runs.tree.place import AGENT, TOOL, place_of


class Request(msgspec.Struct, frozen=True, array_like=True, gc=False):
    agent: str
    digest: int
    """This covers the agent, the task, the work, and the answer or the error."""
    failed: bool
    start: float
    seconds: float
    is_unread: bool = False
    """Its task or its answer was not recorded, so the digest covers only the agent and the work."""


def conversation_of(run: TracedRun) -> str | None:
    """A queue's message id stands in for a conversation id, since each delivery of a job has the same one.

    A scrubber leaves the same placeholder for every user's id, so that names no conversation.
    """
    if (name := run.info.conversation) is not None:
        return None if parse(name, 0) is UNKNOWN else name
    for node in (run.place.node or run.anchor).line():
        if message_id := node.look().message_id:
            return clean_name(message_id)
    return None


def is_whole_request(run: TracedRun) -> bool:
    """It is not if a team or a tool call around it takes it as a step, or if it still waits for an approval."""
    owner = run.place.node
    if run.place.owner is TOOL or run.handed_off or run.is_paused:
        return False
    if run.place.owner is not AGENT or owner is None:
        return True
    fact, around = owner.look(), place_of(owner).owner
    if type(fact) is AgentSpan and (fact.is_request or fact.in_team or fact.session):
        return fact.is_request and around is not TOOL
    return around is not AGENT and around is not TOOL


def counts_as_request(run: TracedRun) -> bool:
    """A chain of handoffs has a run for the chain and one for its last agent. Reports count only the last agent's."""
    return is_whole_request(run) and (run.place.owner is AGENT or not run.has_delegations or run.detector.total > 0)


def as_request(run: TracedRun) -> Request | None:
    """Gives `None` for a request that has nothing to compare, or whose own loop has been announced."""
    agent, last = run.info.agent or UNNAMED, run.last
    if run.loops or not run.work.is_known or run.policy.for_tool(agent).ignore:
        return None
    times = run.first_start / 1e9, (run.last_end - run.first_start) / 1e9
    work = hash((agent, run.work.gist()))
    unread = Request(agent, work, False, *times, is_unread=True) if run.work.calls else None
    error, failed_call = _raised_error(run), _failed_last_call(run)
    # A request that died has no answer, and its calls say well enough what it was trying to do.
    has_died = error is not None or (failed_call is not None and (last is None or not last.is_answer))
    if run.task_hidden or not (run.knows_task or run.has_delegations or (has_died and run.work.calls)):
        return unread
    if has_died:
        ending = error
    elif last is not None and last.answer is not None and last.answer.result is not None:
        ending = last.answer.result
    elif run.may_have_answered or (last is not None and (last.answer is not None or last.lacks_calls)):
        return unread  # Its answer may be new, or lie in the arguments of a call that nothing recorded.
    else:
        ending = None
    digest = hash((work, run.task, ending))
    failed = error is not None or failed_call is not None
    return Request(agent, digest, failed, *times)


def source_of(run: TracedRun) -> Source:
    span, work, failed_call = run.place.node or run.anchor, run.work, _failed_last_call(run)
    source = Source(span.trace_id, span.span_id, run.first_start, run.last_end, work.seconds, calls=work.calls)
    source.model_calls = work.model_calls
    source.excerpt = failed_call.source.excerpt if failed_call else run.anchor.excerpt
    return source


def _raised_error(run: TracedRun) -> int | None:
    """Gives a digest of the error with which the run's last model call, or else its own span, ended."""
    if run.last is not None and run.last.node.error is not None:
        return run.last.node.error
    return run.place.node.error if run.place.node is not None else None


def _failed_last_call(run: TracedRun) -> Entry | None:
    """A bare "Not found" is how a look-up says that there is nothing to do, and does not fail the request."""
    if not run.detector.total:
        return None
    call = run.detector.last
    finds_nothing = call.step.outcome is not None and call.outcome.size > 0 and not says_why(call, ())
    return call if (call.failed or call.step.failed) and not finds_nothing else None
