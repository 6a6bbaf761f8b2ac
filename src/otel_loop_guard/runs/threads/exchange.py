"""One model call of a run: what it was given, what it asked for, and which of those calls have been seen since."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from otel_loop_guard.dialects.facts import Call, ModelInput, ModelReply
from otel_loop_guard.runs.calls.sightings import Interval, id_of, pair_off
from otel_loop_guard.runs.tree.node import Node
from otel_loop_guard.runs.tree.place import is_nested

NO_INPUT = ModelInput()
_MOST_RECORDED = 256


class Exchange:
    __slots__ = (
        "answer",
        "asked",
        "follows_calls",
        "given",
        "guarded",
        "node",
        "recorded",
        "reply",
        "requested",
        "seen_at",
        "unanswered",
    )

    def __init__(self, node: Node, reply: ModelReply, given: ModelInput | None, previous: "Exchange | None") -> None:
        """`previous` is the run's last model call that may have asked for calls, if this one goes on from it."""
        self.node, self.reply = node, reply
        self.seen_at = Interval(node.recorder, node.start, node.end)
        self.requested, self.asked = reply.output.requested, reply.output.asked
        self.answer = node.step
        self.given = _without_content(given)
        self.recorded: list[tuple[Any, Any]] = []
        """These are the id and the tool of each call that has been seen since."""
        self.guarded = 0
        """An enforcer has been asked about this many calls since, which may have no records."""
        self.follows_calls = previous is not None and bool(previous.requested)
        self.unanswered = previous if previous is not None and previous.lacks_calls else None
        """Some calls of that model call are still missing. A second span of this one may show them in its input."""

    def is_same_model_call(self, node: Node, given: ModelInput | None) -> bool:
        """Takes a span that overlaps this one in time. It may be a wrapper's, a client's, or another loop's."""
        if is_nested(self.node, node):
            return True
        endings = {self.given.ending, given.ending if given else None}
        return node.recorder != self.node.recorder and (len(endings) == 1 or None in endings)

    def merge(self, node: Node, reply: ModelReply, given: ModelInput | None) -> None:
        """Takes in a second span of the same model call."""
        if reply.output.requested is not None:
            self.requested = max(reply.output.requested, self.requested or 0)
        self.asked = self.asked or reply.output.asked
        self.answer = self.answer or node.step
        if given is not None and _worth(given) > _worth(self.given):
            self.given = _without_content(given)

    def record(self, call_id: Any, tool: Any) -> None:
        if len(self.recorded) < _MOST_RECORDED:
            self.recorded.append((call_id, tool))

    @property
    def lacks_calls(self) -> bool:
        """The model asked for more calls than have been seen, or perhaps for some when none has."""
        if self.requested is None:
            return not (self.recorded or self.reply.failed)
        seen = len(self.recorded)
        return seen < self.requested and seen < _MOST_RECORDED

    @property
    def is_answer(self) -> bool:
        """As far as can be told, the model answered, and asked for no tool."""
        return not (self.requested or self.recorded or self.guarded or self.reply.failed)

    def unrecorded(self, calls: Sequence[Call]) -> list[Call]:
        """Takes the next input's calls. Each span stands for one: that with its id, else one of its tool, else any."""
        covered = pair_off(
            calls,
            self.recorded,
            lambda call, span: bool(call.call_id and call.call_id == span[0]),
            lambda call, span: bool(call.tool == span[1]),
            lambda call, span: True,
        )
        return [call for index, call in enumerate(calls) if index not in covered]

    def links(self) -> list[int | None]:
        """Gives the digests by which a later record may refer to it: its input's ending, and its calls' ids."""
        links = [id_of(call_id) for call_id, _ in self.asked[:_MOST_RECORDED] if call_id]
        return links if self.given.ending is None else [self.given.ending, *links]

    def asked_for(self, *call_ids: Any) -> bool | None:
        """Says whether the model asked for a call with one of these ids. It is `None` if either side has no ids."""
        has_ids = False
        for call_id, _ in self.asked:
            if call_id and call_id in call_ids:
                return True
            has_ids = has_ids or bool(call_id)
        return False if has_ids and any(call_ids) else None

    def had_input(self, given: ModelInput) -> bool:
        own = self.given
        return (own.ending, own.earlier_ending, own.size) == (given.ending, given.earlier_ending, given.size)

    def is_history_of(self, given: ModelInput) -> bool:
        """Says whether the input is this model call's own, with one more turn at its end.

        A model that repeats one call with one id gives every input the same ending, and only the size tells them apart.
        """
        own = self.given
        if own.ending is None or own.ending != given.earlier_ending:
            return False
        return given.ending != own.ending or given.size > own.size

    def is_answered_by(self, given: ModelInput) -> bool:
        """Says whether the input replies to this answer. A few-shot prompt ends the same way, but does not grow."""
        return given.follows_answer and (self.given.message is None or given.size > self.given.size)

    def is_other_step(self, reply: ModelReply) -> bool:
        """Says whether a graph has moved on to another step by the time of that model call."""
        own = self.reply
        return bool(own.graph_node) and (own.graph_step is None or own.graph_step != reply.graph_step)


def _worth(given: ModelInput) -> tuple[bool, ...]:
    """Of two spans of one model call, the input that shows more is kept, or else the one that says why it cannot."""
    return given.ending is not None, bool(given.task), bool(given.hint), given.unread


def _without_content(given: ModelInput | None) -> ModelInput:
    return NO_INPUT if given is None else replace(given, calls=()) if given.calls else given
