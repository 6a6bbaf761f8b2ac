"""A run that is learnt of from records. It turns their nodes into the run's steps."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Protocol

from otel_loop_guard.dialects.facts import Call, Handoff, ModelInput, ModelReply
from otel_loop_guard.dialects.record import clean_name
from otel_loop_guard.runs.blind_spots import BlindSpot
from otel_loop_guard.runs.calls.claims import ANSWER
from otel_loop_guard.runs.calls.ledger import Ledger
from otel_loop_guard.runs.calls.parts import WaitingCalls
from otel_loop_guard.runs.calls.sightings import MESSAGE, Sighting, id_of, sighting_of
from otel_loop_guard.runs.events import Listener, RecordSeen, Unseen
from otel_loop_guard.runs.judging.run import Run, RunInfo
from otel_loop_guard.runs.judging.waste import Price, Source
from otel_loop_guard.runs.reader import ReaderSettings, RecordReader
from otel_loop_guard.runs.threads.exchange import Exchange
from otel_loop_guard.runs.tree.node import Node
from otel_loop_guard.runs.tree.place import AGENT, MISSING, Place


class RunSettings(ReaderSettings, Protocol):
    max_runs: int
    idle_timeout: float


@dataclass(slots=True)
class Shared:
    """What all the runs of one tracker have in common."""

    settings: RunSettings
    reader: RecordReader
    ledger: Ledger
    listener: Listener
    price: Price
    later: Callable[[Callable[[], object]], object] = lambda work: work()
    """This is given work that calls out of the package, to do once no lock is held."""


class TracedRun(Run):
    __slots__ = (
        "anchor",
        "answers_enforced",
        "asked_at",
        "asking",
        "enforcers",
        "first_start",
        "handed_off",
        "has_spans",
        "is_guess",
        "is_paused",
        "is_waiting",
        "is_whole",
        "knows_task",
        "last",
        "last_end",
        "links",
        "parts",
        "place",
        "replies",
        "request_source",
        "shared",
        "slowest",
        "task",
        "task_hidden",
        "unread_answers",
        "unread_hint",
        "was_resumed",
    )

    def __init__(self, info: RunInfo, shared: Shared, node: Node, place: Place) -> None:
        policy = shared.settings.policy_for(info.resource.service, info.agent)
        super().__init__(info, policy, shared.listener, shared.price)
        self.shared = shared

        # These say where the run is.
        self.place = place
        self.anchor = node
        """This is its last model call, or else the record that opened it or brought it to this trace."""
        self.first_start, self.last_end = node.start, 0
        self.links: list[int] = []
        self.is_paused = False
        self.is_waiting = False
        """Its span has ended, or its loop has been left, and a later record may yet continue it."""
        self.was_resumed = False
        self.is_guess = False
        """It was split from the run before it only because their owner's span had not arrived."""

        # These say how far its conversation with the model has come.
        self.last: Exchange | None = None
        self.asking: Exchange | None = None
        """This is the last model call that may have asked for calls, until another goes on from it."""
        self.replies = 0
        """It has had this many model calls in its present trace."""
        self.parts: WaitingCalls | None = None
        self.asked_at = 0
        """A request to the model was logged at this time, and its response has not come yet."""
        self.has_spans = self.handed_off = False
        self.slowest = 0.0
        """Its slowest call took this many seconds."""

        # These are for the request that will judge it.
        self.is_whole = True
        """False if the agent's span also held other runs, so that this run is only part of what the agent did."""
        self.task: int | None = None
        self.task_hidden = self.knows_task = False
        self.request_source: Source | None = None
        """It is set once the run has been given to its conversation."""
        self.answers_enforced = False
        """An enforcer judges the answers that are sent back to this run's model."""
        self.enforcers: dict[Hashable, Any] = {}
        """Each enforcer that takes its runs from the spans keeps its own here, and `end` is called on that."""
        self.unread_answers = 0
        self.unread_hint = ""
        """This says how to record the answers of the agents within this run, if some are unknown."""

    @property
    def awaits_call(self) -> bool:
        """Its model has asked for a call, and none of its calls has a span to show that one is under way."""
        return self.asking is not None and bool(self.asking.requested) and not self.has_spans

    @property
    def may_have_answered(self) -> bool:
        """It did not end with a handoff, a run within it, or its model asking for a call."""
        return not (self.handed_off or self.has_delegations or (self.last is not None and self.last.requested))

    @property
    def is_spare(self) -> bool:
        """A chat that has made no tool call so far is evicted before any agent's run when the table is full."""
        if self.was_resumed or self.is_paused or self.has_rounds or self.enforcers:
            return False
        is_under_way = (
            self.last is not None and self.last.given.earlier_ending is not None and bool(self.last.requested)
        )
        return not (is_under_way or (self.detector.total and not self.is_waiting))

    def learn(self, node: Node, place: Place) -> None:
        """Fills in what was unknown when the run opened."""
        info, fact = self.info, node.fact
        if info.agent is None and place.agent:
            info.agent = clean_name(place.agent)
        if (fact.conversation and info.conversation is None) or (fact.user and info.user is None):
            self.learn_conversation(node)

    def learn_conversation(self, node: Node) -> None:
        """Fills in the conversation and the user from the node or its ancestors, if they tell them."""
        info = self.info
        for each in node.line():
            fact = each.look()
            if fact.conversation and info.conversation is None:
                info.conversation = clean_name(fact.conversation)
            if fact.user and info.user is None:
                info.user = clean_name(fact.user)

    def resume(self, node: Node, place: Place) -> None:
        """Notes that the run goes on under another span."""
        if place.key[0] != self.place.key[0]:
            self.replies = 0
        if not self.loops:  # A run is best found by the trace in which it looped.
            self.info.trace_id, self.info.span_id = node.trace_id, place.key[1]
        self.anchor, self.was_resumed, self.is_waiting, self.is_paused = node, True, False, False

    def add_tool_record(self, node: Node, call: Call) -> None:
        if call.partial and not self._hold(node, call):
            self.listener(RecordSeen(node.resource.service, "duplicate"))
            return
        self._note_recorded(call)
        if not call.partial:
            self._judge_record(node, call)

    def add_handoff(self, node: Node, handoff: Handoff) -> None:
        self.handed_off = True
        self._note_recorded(handoff)
        if node.step is not None:
            self.add_work(node.step)

    def add_request(self, node: Node, given: ModelInput | None) -> None:
        """Takes in a request to the model that is logged on its own."""
        self._judge_parts(given)
        self.asked_at = node.start

    def end_turn(self, node: Node, given: ModelInput | None) -> None:
        """Judges the calls that waited for this new model call: those in parts, and those that only its input shows."""
        last, claims = self.last, self.shared.ledger.claims
        if claims is not None and last is not None and claims.take_round(ANSWER, last.node, self.info):
            self.enforced = self.answers_enforced = True
        if self.parts is not None and not self.asked_at:
            self._judge_parts(given)
        if self.asking is not None and self.asking.lacks_calls and given is not None:
            self._judge_messages(self.asking, node, given)

    def add_second_span(self, node: Node, reply: ModelReply, given: ModelInput | None) -> None:
        if (last := self.last) is not None:
            last.merge(node, reply, given)
            if last.unanswered is not None and given is not None:
                self._judge_messages(last.unanswered, last.node, given)
            if last.requested or self.asking is last:
                self.asking = last if last.requested != 0 else None
        self._add_cost(node, reply, node.start)

    def add_reply(self, node: Node, reply: ModelReply, given: ModelInput | None) -> None:
        last = self.last
        if last is None:
            self.task_hidden = bool(given and given.is_hidden)
            self.knows_task = bool(given and given.task and not given.unread)
        else:
            last.unanswered = None
        if given and given.task and (last is None or last.is_answer):
            self.task = hash((self.task, given.task))
        if last is not None and last.is_answer and not reply.session:
            self._judge_answer(last, last.is_other_step(reply) or bool(given and last.is_answered_by(given)))
        # A model that sums a result up, say, is asked something of its own, and the run's calls are still awaited.
        is_aside = reply.output.requested == 0 and bool(given and given.message and not given.calls)
        self.last, self.anchor = Exchange(node, reply, given, None if is_aside else self.asking), node
        self.replies += 1
        if not (is_aside and self.asking and self.asking.requested):
            self.asking = None if reply.output.requested == 0 else self.last
        start, self.asked_at = min(self.asked_at, node.end) or node.start, 0
        self._add_cost(node, reply, start)

    def unread_calls_hint(self) -> str:
        """If the last input should have shown calls that no span recorded, and did not, this says how to record it."""
        last = self.last
        if last is None or last.unanswered is None or not (last.unanswered.requested and last.given.unread):
            return ""
        return (last.given.hint or last.node.hint) if last.unanswered.lacks_calls and not self.has_delegations else ""

    def end(self) -> None:
        self._judge_parts(None)
        asking = self.asking
        if self.place.is_by_hand and self.replies == 1 and asking and self.awaits_call and asking.given.hint:
            # Only its history could have tied this model call to the others of its loop.
            self.listener(Unseen(self, BlindSpot("calls", hint=asking.given.hint)))
        super().end()
        while self.enforcers:
            self.shared.later(self.enforcers.popitem()[1].end)

    def _note_recorded(self, call: Call | Handoff) -> None:
        self.has_spans = True
        if self.last is not None:
            self.last.record(call.call_id, call.tool)
        if self.asking is not None and self.asking is not self.last:
            self.asking.record(call.call_id, call.tool)

    def _add_cost(self, node: Node, reply: ModelReply, start: int) -> None:
        model = self.info.model if reply.model == self.info.model else clean_name(reply.model)
        if model and (reply.output.requested != 0 or self.info.model is None):
            self.info.model = model
        self.add_model_call(start, node.end, model, reply.usage)

    def _judge_record(self, node: Node, call: Call) -> None:
        if node.step is None:
            self.shared.reader.digest(node, call, self.info.agent)
        asking, turn = self.asking, call.turn
        if call.graph_node and (self.last is None or self.last.requested == 0):
            turn = call.graph_step  # The calls that a graph makes by itself in one step, as in a fan-out, are one turn.
        elif self.was_resumed and asking is not None and asking.asked_for(call.call_id):
            turn = asking.node.key  # So are those of one reply, however long a human took to approve each.
        # A span's clock may put it after the next model call. The ids then show that this one did not ask for it.
        is_asked = asking and asking.node.start <= node.start and asking.asked_for(call.call_id) is not False
        asked_by = asking.seen_at if asking and is_asked else None
        self._judge(node, None if call.partial else sighting_of(node, call, asked_by), turn)

    def _judge_messages(self, asking: Exchange, following: Node, given: ModelInput) -> None:
        """Judges the calls at the end of a model's input that the model before asked for, and that no span recorded.

        They were made between the two model calls.
        """
        turn = None if asking.recorded else following.key
        calls = asking.unrecorded(given.calls)
        asking.requested = asking.requested or len(calls) or asking.requested
        for call in calls:
            asking.record(call.call_id, call.tool)
            start, end = min(asking.node.end, following.start), following.start
            node = Node(following.key, 0, False, "", None, start, end, following.resource, following.trace_id)
            node.span_id, node.hint = following.span_id, following.hint
            self.shared.reader.digest(node, call, self.info.agent)
            if (step := node.step) is not None:
                recorder, during = hash((MESSAGE, asking.node.recorder)), (asking.node.start, following.end)
                seen = Sighting(MESSAGE, recorder, step.tool, id_of(call.call_id), *during, step.key, asking.seen_at)
                self._judge(node, seen, turn)

    def _judge(self, node: Node, seen: Sighting | None, turn: Hashable) -> None:
        ledger, step, place = self.shared.ledger, node.step, self.place
        owner = place.key if place.owner is AGENT or place.owner is MISSING else None
        if step is None or (seen is not None and ledger.is_counted(seen, node.resource.service, place.key[0], owner)):
            self.listener(RecordSeen(node.resource.service, "ignored" if step is None else "duplicate"))
            return
        source = Source(node.trace_id, node.span_id, node.start, node.end, (node.end - node.start) / 1e9, node.excerpt)
        if source.seconds > self.slowest:
            self.slowest = source.seconds
        if ledger.claims is not None and ledger.claims.take_call(step, node, self.info):
            source.enforced = self.enforced = True
        node.step = None  # The node may live on as the run's anchor, long after the detector has let go of the step.
        self.add_call(step, source, turn, node.hint)

    def _hold(self, node: Node, call: Call) -> bool:
        """Keeps a part of a call until its turn is over, and says whether the call is a new one."""
        self.parts = self.parts or WaitingCalls()
        if self.parts.full:
            self._judge_parts(None)
        return self.shared.ledger.add_part(node, call, self.parts)

    def _judge_parts(self, given: ModelInput | None) -> None:
        for node, call in self.parts.take(given.calls if given else ()) if self.parts else ():
            self._judge_record(node, call)

    def _judge_answer(self, exchange: Exchange, is_round: bool) -> None:
        """Judges an answer after which the run went on, as when a validator asks the model to try again.

        Any other repeated answer is no loop: one prompt may be sampled many times on purpose.
        """
        if not is_round:
            self.add_work(exchange.answer)
            if not self.has_delegations:  # A team's own model may choose who speaks next.
                self.forget_rounds()
            return
        node, given = exchange.node, exchange.given
        source = Source(node.trace_id, node.span_id, node.start, node.end, excerpt=node.excerpt)
        source.enforced = self.answers_enforced
        answer = None if given.is_hidden else exchange.answer
        self.add_answer(answer, clean_name(exchange.reply.graph_node), given.task or None, source)
