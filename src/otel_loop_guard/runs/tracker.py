"""Gives each record to its run, and ends runs with their spans. Every way in comes through here."""

from itertools import islice

from otel_loop_guard.dialects.facts import (
    AgentSpan,
    Call,
    Fact,
    Handoff,
    Ignored,
    ModelReply,
    ModelRequest,
    Pause,
    Prompt,
)
from otel_loop_guard.dialects.record import Record, clean_name
from otel_loop_guard.runs.blind_spots import BlindSpot
from otel_loop_guard.runs.calls.ledger import MCP_PREFIX, Ledger, with_best_content
from otel_loop_guard.runs.events import Listener, RecordSeen, Unseen
from otel_loop_guard.runs.judging.rounds import Delegation
from otel_loop_guard.runs.judging.waste import Price, reported_cost
from otel_loop_guard.runs.reader import RecordReader, take_input
from otel_loop_guard.runs.requests.delegations import as_delegation, delegate
from otel_loop_guard.runs.requests.ends import begins_request
from otel_loop_guard.runs.threads.finding import (
    plainly_follows,
    run_of_call,
    run_of_reply,
    run_of_second_span,
    runs_nearby,
)
from otel_loop_guard.runs.threads.open_runs import MOST_COMPARED, OpenRuns
from otel_loop_guard.runs.threads.traced_run import RunSettings, Shared, TracedRun
from otel_loop_guard.runs.tree.node import Moved, Node
from otel_loop_guard.runs.tree.place import AGENT, MISSING, TOOL, TOP, Place, place_of

STEPS = frozenset((Call, ModelReply, ModelRequest, Handoff, Prompt, Pause))
"""Records with these facts change a run. The others are only counted."""
_REASONS: dict[type[Fact], str | None] = {
    AgentSpan: "agent",
    ModelReply: "model",
    ModelRequest: "model",
    Ignored: "ignored",
    Handoff: "ignored",
    Pause: "ignored",
    Moved: None,
}


class Tracker:
    """Only one thread at a time may use a tracker, but any may call `read` and `count`.

    `now` is seconds on any clock, and serves to expire idle runs.
    """

    def __init__(self, settings: RunSettings, listener: Listener, price: Price = reported_cost) -> None:
        self.shared = Shared(settings, RecordReader(settings), Ledger(), listener, price)
        self.table = OpenRuns(self.shared)

    def reconfigure(self, settings: RunSettings, price: Price = reported_cost) -> None:
        """Open runs go on with their old thresholds, unless their preset changes how calls are digested."""
        self.shared.settings, self.shared.reader, self.shared.price = settings, RecordReader(settings), price
        self.table.max_runs, self.table.idle_timeout = settings.max_runs, settings.idle_timeout
        for run in list(self.table.runs.values()):
            if settings.policy_for(run.info.resource.service, run.info.agent).balanced != run.policy.balanced:
                self.table.end(run.info.key)

    def read(self, record: Record) -> list[Node]:
        """Gives the nodes of a record that will be added once those around it have come."""
        if record.name.startswith(MCP_PREFIX):
            self.shared.ledger.expect_server(record.resource.service, record.name)
        return self.shared.reader.nodes(record)

    def count(self, node: Node) -> None:
        """Counts a record that is no tool call under what it was taken for. A call is counted when it is judged."""
        if reason := _REASONS.get(type(node.fact), "other"):
            self.shared.listener(RecordSeen(node.resource.service, reason))

    def add(self, node: Node, now: float, model_start: int | None = None) -> None:
        """Takes in a record that has ended. `model_start` is for a model call whose span is still open beside it."""
        fact, runs = node.fact, self.table
        if type(fact) is Call:
            self._add_call(node if node.inner is None else with_best_content(node, node.inner), now, model_start)
            return
        self.count(node)
        if type(fact) is ModelReply:
            self._add_reply(node, fact, now)
        elif type(fact) is Handoff:
            place = place_of(node)
            runs.enter(run_of_call(runs, node, fact, place), node, place, now).add_handoff(node, fact)
        elif type(fact) is ModelRequest:
            self._latest_run(node, now).add_request(node, take_input(node))
        elif type(fact) is AgentSpan and node.is_log:
            self._latest_run(node, now)  # An agent's log record opens its run, since no span will come to name that.
        elif type(fact) is Prompt:
            for run in list(runs.groups.get(node.key[0], ())):
                runs.end(run.info.key)
        elif type(fact) is Pause:
            for above in node.line():
                for run in islice(reversed(runs.under.get(above.parent_key, ())), MOST_COMPARED):
                    run.is_paused = True

    def finish(self, node: Node, now: float) -> Delegation | None:
        """Is told that a span and all within it have ended, and with them any run that it owns.

        It returns the run as a delegation if a missing ancestor keeps that from being judged yet.
        """
        fact, owned = node.fact, list(self.table.under.get(node.key, ()))
        for run in owned:
            if run.info.agent is None and run.place.owner is not TOP and type(fact) is not Call:
                is_graph = run.place.owner is AGENT and type(fact) is not AgentSpan
                run.info.agent = clean_name(fact.agent or ((node.safe_name or node.name) if is_graph else None))
            run.learn_conversation(node)
            run.is_paused |= type(fact) is AgentSpan and fact.paused
            self._leave(run, is_alone=len(owned) == 1)
            if run.is_waiting and run.knows_task and not run.was_resumed and node.error is not None:
                self.table.conversations.add(run, now)  # A job that died in its first turn is unlikely to go on.
        if not owned or owned[-1].is_waiting or type(fact) is Call or (type(fact) is AgentSpan and fact.is_request):
            return None
        if not (node.parent_id or fact.session):
            return None
        owned[-1].is_whole &= len(owned) == 1
        return delegate(self.table, node, as_delegation(owned[-1], node), now)

    def finish_group(self, group: int) -> None:
        """Is told that no more records of a trace or session will come, not even the spans that are missing."""
        for run in list(self.table.groups.get(group, ())):
            self._leave(run, is_alone=len(self.table.under[run.place.key]) == 1)

    def arrived(self, node: Node) -> None:
        """Is told of a span that has come late, and moves the runs for which it stood in to their real owner."""
        for run in list(self.table.under.get(node.key, ())):
            *_, top = run.anchor.line()
            if top.parent_key == node.key:
                top.parent = node
            if run.place.node is not None or run.has_delegations:
                continue
            place = place_of(run.anchor)
            others = [other for other in runs_nearby(self.table, run.anchor, place) if other is not run]
            self.table.move(run, place)
            run.learn(run.anchor, place)
            is_servers_view = place.owner is TOOL and type(call := run.anchor.fact) is Call and call.mcp
            if (
                (run.is_guess and place.owner is AGENT)
                or is_servers_view
                or (others and _may_be_one_run(others[0], run))
            ):
                self.shared.listener(Unseen(run, BlindSpot("owner")))

    def _add_call(self, node: Node, now: float, model_start: int | None) -> None:
        call, place = node.fact, place_of(node)
        assert type(call) is Call
        run = run_of_call(self.table, node, call, place)
        # If a model within the outer call asked for this one, it is a sub-agent's, whatever the two have in common.
        is_asked_for = run is not None and run.place.key == place.key and run.asking is not None
        if not is_asked_for and self.shared.ledger.is_inner(node, call, place):
            self.shared.listener(RecordSeen(node.resource.service, "duplicate"))
            return
        run = self.table.enter(run, node, place, now)
        if model_start := model_start or place.model_start:
            run.turns.model_began(model_start)
        run.add_tool_record(node, call)
        self.table.set_spare(run, False)

    def _add_reply(self, node: Node, reply: ModelReply, now: float) -> None:
        """A model call's input may show another loop, calls that no span recorded, or a new user message."""
        runs, place = self.table, place_of(node)
        nearby = runs_nearby(runs, node, place)
        if plainly_follows(node, reply, place, nearby):
            node.input = None
        given = take_input(node)
        if (run := run_of_second_span(runs, node, given, nearby)) is not None:
            runs.touch(run, now)
            run.learn(node, place)
            run.add_second_span(node, reply, given)
        else:
            run = runs.enter(run_of_reply(runs, node, reply, place, given, nearby), node, place, now)
            if (hint := run.unread_calls_hint()) and not self._has_tool_spans(node):
                self.shared.listener(Unseen(run, BlindSpot("calls", hint=hint)))
            run.end_turn(node, given)
            if (last := run.last) is not None and begins_request(last, node, reply, given, place.is_by_hand):
                is_guess = place.owner is MISSING and not begins_request(last, node, reply, given, by_hand=False)
                is_guess &= run.detector.total > 0 or bool(given and given.follows_answer)  # Else nothing is lost.
                awaits_results = bool(last.requested) and not (given and given.calls)
                run = self._next_run(run, node, place, now, is_guess, awaits_results)
            run.add_reply(node, reply, given)
        runs.index(run)
        runs.set_spare(run, run.is_spare)
        if reply.ends_run:
            runs.end(run.info.key)

    def _next_run(
        self, earlier: TracedRun, node: Node, place: Place, now: float, is_guess: bool, awaits_results: bool
    ) -> TracedRun:
        """The earlier run stays open if its model has yet to see its results, as it may be a loop beside this one."""
        if awaits_results:
            self.table.set_spare(earlier, earlier.replies == 1 and not earlier.was_resumed)
        else:
            self.table.end(earlier.info.key)
        run = self.table.enter(None, node, place, now)
        run.is_guess = earlier.is_guess or is_guess
        run.is_whole = False
        return run

    def _latest_run(self, node: Node, now: float) -> TracedRun:
        place = place_of(node)
        return self.table.enter(next(iter(runs_nearby(self.table, node, place)), None), node, place, now)

    def _has_tool_spans(self, node: Node) -> bool:
        """A client's model spans may lack their messages while a framework's spans in the trace record the calls."""
        return any(run.has_spans for run in islice(reversed(self.table.groups.get(node.key[0], ())), MOST_COMPARED))

    def _leave(self, run: TracedRun, is_alone: bool) -> None:
        """Ends a run whose span has ended, unless a record under another span may go on with it.

        That may be after a human's approval, or where each model call of a loop is a trace of its own, as in a gateway.
        """
        asking = run.asking
        is_one_step = run.place.is_by_hand and is_alone and run.replies <= 1
        if asking is not None and (run.is_paused or (is_one_step and asking.given.ending is not None)):
            run.is_waiting = True
            self.table.unplace(run)
            self.table.set_spare(run, run.is_spare)
        else:
            self.table.end(run.info.key)


def _may_be_one_run(earlier: TracedRun, later: TracedRun) -> bool:
    """Both have made calls, and neither an answer nor a history shows that the later one is another conversation."""
    is_over = earlier.last is not None and earlier.last.is_answer
    has_history = later.last is not None and later.last.given.ending is not None
    return bool(earlier.detector.total and later.detector.total) and not (is_over or has_history)
