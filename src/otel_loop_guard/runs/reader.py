"""Asks the dialects about a record, and reduces the content that they find to digests."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, Protocol

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from otel_loop_guard.dialects import DIALECTS, mapped
from otel_loop_guard.dialects.facts import (
    MODEL_CALLS,
    AgentSpan,
    Call,
    Dialect,
    Fact,
    Handoff,
    Ignored,
    Message,
    ModelInput,
    ModelReply,
    ModelRequest,
)
from otel_loop_guard.dialects.record import UNNAMED, Record, Resource, clean_name
from otel_loop_guard.dialects.values import event
from otel_loop_guard.guard.content import HIDDEN, UNKNOWN, Unknown, canonical, parse
from otel_loop_guard.guard.digests import recorded_call
from otel_loop_guard.guard.options import Policy
from otel_loop_guard.runs.judging.rounds import gist_of, words_step
from otel_loop_guard.runs.tree.node import Excerpt, Key, Moved, Node

LONGEST_EXCERPT = 1000
_LONGEST_RECORD = 7 * 24 * 3600 * 10**9
"""A record that seems to have taken longer than this has a wrong time."""
_FINAL_ANSWER = "final_answer"
_TRACEBACK = "Traceback (most recent call last)"
_ANY_ERROR = ("tool_error", "_OTHER")
"""The conventions give these types to failures of every kind."""


class ReaderSettings(Protocol):
    attributes: mapped.AttributeNames | None
    include_content: bool
    by_agent: bool
    """Some options are for single agents, so a call cannot be digested until its agent is known."""

    @property
    def policy_for(self) -> Callable[[str, str | None], Policy]: ...


class RecordReader:
    """A reader remembers nothing of the records that it has read, so any thread may use it."""

    def __init__(self, settings: ReaderSettings) -> None:
        self._settings = settings
        dialects = (mapped.dialect(settings.attributes), *DIALECTS) if settings.attributes else DIALECTS
        self._markers = frozenset(marker for dialect in dialects for marker in dialect.markers)
        self.scopes = frozenset(scope for dialect in dialects for scope in dialect.scopes)
        self._events = frozenset(name for dialect in dialects for name in dialect.events)
        self._dialects_for = lru_cache(maxsize=256)(partial(_dialects_for, dialects))

    def read(self, record: Record) -> tuple[Fact, Dialect] | None:
        """Gives the fact of the first dialect that knows the record."""
        if not record.is_log:
            dialects = self._dialects_for(self._markers.intersection(record.attributes), record.scope)
        else:
            dialects = self._dialects_for(record.name, record.scope) if record.name in self._events else []
        for dialect in dialects:
            if (fact := dialect.read(record)) is not None:
                return fact, dialect
        return None

    def nodes(self, record: Record, own: Node | None = None) -> list[Node]:
        """Gives a span's own node, and a second one if its fact goes to a session. An unknown log record gives none.

        `own` is the span's node if it has one already, in which case the nodes are about to be judged.
        """
        nodes = [] if record.is_log else [own or _span_node(record)]
        if (found := self.read(record)) is None:
            return nodes
        fact, dialect = found
        if record.is_log or (fact.session and type(fact) is not AgentSpan):
            for left in nodes:
                left.fact = Moved()
            nodes.append(_node_outside_the_tree(record, fact))
        node = nodes[-1]
        node.fact, node.hint = fact, fact.hint or dialect.content_hint
        node.recorder = hash((record.scope, dialect.name))
        if fact.seconds is not None or not 0 < record.start <= record.end <= record.start + _LONGEST_RECORD:
            node.start, node.end = _times(record, fact)
        if record.error is not None and type(fact) is not Call:
            node.error = _error_digest(record)
        if type(fact) is Call:
            self._take_call(node, fact, record)
        elif isinstance(fact, MODEL_CALLS):
            self._take_model_call(node, fact, record, is_live=own is not None)
        elif type(fact) is Handoff:
            self._digest_words(node, None, fact.note, record)
        elif type(fact) is Message:
            self._digest_words(node, None, fact.output.answer, record)
        return nodes

    def digest(self, node: Node, call: Call, agent: Any, cut_at: int | None = None) -> None:
        """Sets the node's step and drops its content. A call that is not to be judged gets no step."""
        settings, tool = self._settings, clean_name(call.tool) or UNNAMED
        policy = settings.policy_for(node.resource.service, clean_name(agent) if settings.by_agent else None)
        options = policy.for_tool(tool)
        if options.ignore or (tool == _FINAL_ANSWER and not call.failed):
            node.fact = Ignored()
            return
        node.fact = call.without_content()
        if call.waits and options.wait is None:
            options = dataclasses.replace(options, wait=True)
        node.step = recorded_call(policy, options, call.args, call.result, call.failed, cut_at=cut_at)
        if settings.include_content:
            node.excerpt = Excerpt(excerpt(call.args), excerpt(call.result))

    def _take_call(self, node: Node, call: Call, record: Record) -> None:
        if call.partial:  # Another record may hold what its status message only stands in for.
            return
        if call.failed or record.error is not None:
            node.fact = call = replace(call, failed=True, result=_error_text(record, call))
        if call.agent or not self._settings.by_agent:
            self.digest(node, call, call.agent, record.cut_at)

    def _take_model_call(self, node: Node, fact: ModelReply | ModelRequest, record: Record, is_live: bool) -> None:
        """A live node is judged at once, so its input can stay in the record until it proves to be needed."""
        if fact.read_input is not None:
            node.input = record if is_live else fact.read_input(record)
        if type(fact) is ModelReply:
            if record.error is not None:
                node.fact = replace(fact, failed=True)
            self._digest_words(node, fact.model, fact.output.answer, record)
        if not is_live and isinstance(node.fact, MODEL_CALLS):
            node.fact = replace(node.fact, read_input=None)  # `audit` stores nodes, and a function cannot be stored.

    def _digest_words(self, node: Node, model: Any, words: Any, record: Record) -> None:
        """Digests a model's answer, or what an agent passes on with a handoff."""
        if words is UNKNOWN:
            return
        node.fact = node.fact.without_content()
        policy = self._settings.policy_for(node.resource.service, None)
        node.step = words_step(policy, clean_name(model) or "model", "{}", words, record.cut_at)
        # The words of a handoff, or of a model that asks for one, are its arguments and not a result.
        fact = node.fact
        if self._settings.include_content and isinstance(fact, ModelReply | Message) and not fact.output.asked:
            node.excerpt = Excerpt(None, excerpt(words))


def take_input(node: Node) -> ModelInput | None:
    """Takes the end of a model call's input out of its node."""
    given, fact, node.input = node.input, node.fact, None
    if not isinstance(given, Record):
        return given
    return fact.read_input(given) if isinstance(fact, MODEL_CALLS) and fact.read_input else None


def input_mentions(node: Node, call_id: str) -> bool:
    """Says whether a model call's input has a call of this id. For a live node, that saves decoding the history."""
    if not isinstance(given := node.input, Record):
        return given is not None and any(call.call_id == call_id for call in given.calls)
    for value in given.attributes.values():  # noqa: SIM110
        if type(value) is str and call_id in value:
            return True
    return False


def session_run(resource: Resource, fact: Fact) -> Key:
    """Gives the key that stands for the span of a run in a session."""
    return _id(resource.service, fact.session), _id(fact.run)


def excerpt(content: Any) -> str | None:
    if isinstance(content, Unknown):
        return None
    start = content[:LONGEST_EXCERPT] if type(content) is str else content
    return canonical(start).decode("utf-8", "replace")[:LONGEST_EXCERPT]


def _dialects_for(dialects: Sequence[Dialect], marks: frozenset[str] | str, scope: str) -> list[Dialect]:
    """`marks` are a span's attributes that are markers, or the name of a log record."""
    if isinstance(marks, str):
        return [dialect for dialect in dialects if marks in dialect.events]
    return [dialect for dialect in dialects if scope in dialect.scopes or not marks.isdisjoint(dialect.markers)]


def _span_node(record: Record) -> Node:
    trace_id, span_id, name = record.trace_id, record.span_id, clean_name(record.name) or ""
    place = (trace_id, span_id), record.parent_id, record.remote, name, None
    return Node(*place, record.start, record.end, record.resource, trace_id, span_id)


def _node_outside_the_tree(record: Record, fact: Fact) -> Node:
    """Its id is a digest of what it says, so that a record that is sent twice gives the same one.

    In a session, its parent is an id that stands for its run.
    """
    said = replace(fact, read_input=None) if isinstance(fact, MODEL_CALLS) else fact
    node, node_id = _span_node(record), _id(record.span_id, record.end, record.name, said)
    node.is_log = record.is_log
    if fact.session:
        group, node.parent_id = session_run(record.resource, fact)
        node.key = group, node_id
    else:
        node.key, node.parent_id = (record.trace_id or node_id, node_id), record.span_id
    return node


def _id(*values: Any) -> int:
    return xxh3_64_intdigest(ascii(values).encode()) or 1


def _times(record: Record, fact: Fact) -> tuple[int, int]:
    """If only one of the times makes sense, the record is taken to have lasted no time."""
    start, end = record.start, record.end
    if fact.seconds is not None and 0 <= fact.seconds * 1e9 <= min(end, _LONGEST_RECORD):
        taken = int(fact.seconds * 1e9)
        start, end = (end - taken, end) if record.is_log else (start, min(end, start + taken))
    if start <= 0:
        return max(end, 0), max(end, 0)
    return (start, end) if 0 <= end - start <= _LONGEST_RECORD else (start, start)


def _error_digest(record: Record) -> int:
    """Times and ids are left out, so that a retry's error equals the last."""
    return gist_of(_error_text(record, Call()))


def _error_text(record: Record, call: Call) -> Any:
    """Gives the result, else the exception's message, else the status message, else the type of the error."""
    if call.result not in ("", None) and parse(call.result) is not UNKNOWN:
        return call.result
    exception = event(record, "exception")
    if (message := exception.get("exception.message")) and type(message) is str:
        return message
    if status := (record.error or "").partition(_TRACEBACK)[0]:
        return status
    error_type = record.attributes.get("error.type") or exception.get("exception.type")
    if error_type in _ANY_ERROR and call.result != "":
        return UNKNOWN if call.args is UNKNOWN else HIDDEN
    return str(error_type) if error_type else UNKNOWN if record.is_log else ""
