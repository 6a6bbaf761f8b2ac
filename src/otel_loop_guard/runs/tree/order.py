"""Puts records that arrived in any order back into the order in which they happened."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import attrgetter

from msgspec.structs import replace

from otel_loop_guard.dialects.facts import MODEL_CALLS, Call, Message, ModelInput, ModelReply, Prompt
from otel_loop_guard.dialects.genai_events import input_from
from otel_loop_guard.runs.tree.node import MOST_ANCESTORS, NOTHING, Key, Node

_EMPTY = -1, 0


def in_order(nodes: Iterable[Node]) -> Iterator[Node]:
    """Orders the nodes of one trace or session, which are already linked to their parents.

    A node comes when it ended, but never before its children, and after the model calls that began before it did.
    Nodes that tie keep their order.
    """
    others: list[Node] = []
    models: list[Node] = []
    # Each ancestor gets the latest end among the nodes within it, and its height above the one that ended then.
    within: dict[Key, tuple[int, int]] = {}
    around_models: set[Key] = set()
    for node in nodes:
        (models if type(node.fact) in MODEL_CALLS else others).append(node)
        above, latest = node.parent, (node.end, 1)
        while above is not None and within.get(above.key, _EMPTY) < latest and latest[1] < MOST_ANCESTORS:
            within[above.key] = latest
            above, latest = above.parent, (node.end, latest[1] + 1)
    for node in models:
        above = node.parent
        while above is not None and above.key not in around_models:
            around_models.add(above.key)
            above = above.parent
    if messages := [node for node in others if type(node.fact) is Message]:
        _give_to_spans(messages)
    ranked = [
        (*max(within.get(node.key, _EMPTY), (node.end, 0)), type(node.fact) is not Prompt, -node.start, number)
        for number, node in enumerate(others)
    ]
    ranked.sort()
    models.sort(key=_when_asked)
    models.reverse()
    for end, height, _, _, number in ranked:
        node = others[number]
        until = end if height or type(node.fact) is not Call or node.key in around_models else node.start
        while models and (models[-1].start < until or (models[-1].start == until and _may_tie(models[-1], node))):
            yield models.pop()
        yield node
    yield from reversed(models)


def _when_asked(model: Node) -> tuple[int, bool]:
    """A response's log gives its start only roughly, so its middle is what puts it after the log of its request.

    Of two spans of one model call that begin at once, the outer comes first.
    """
    is_response_log = model.is_log and type(model.fact) is ModelReply
    is_inner = model.parent is not None and type(model.parent.fact) is ModelReply
    return (model.start + model.end) // 2 if is_response_log else model.start, is_inner


def _may_tie(model: Node, node: Node) -> bool:
    """A model call that began as another record ended came first only if it took no time, or was that record's."""
    return type(node.fact) is not Prompt and (model.end == model.start or node.end > model.start)


def _give_to_spans(messages: Iterable[Node]) -> None:
    """Moves logged messages into the model spans around them, which then read like spans that hold their own."""
    inputs: defaultdict[Node, list[str]] = defaultdict(list)
    for node in sorted(messages, key=attrgetter("end")):
        span, message, node.fact = node.parent, node.fact, NOTHING
        if span is None or type(span.fact) is not ModelReply or type(message) is not Message:
            continue
        if type(span.input) is ModelInput and span.input.ending is not None:  # The span has the messages itself.
            continue
        span.hint = node.hint
        if message.written:
            inputs[span].append(message.written)
        if message.output.requested is not None:
            span.fact = replace(span.fact, output=message.output)
            span.step, span.excerpt = span.step or node.step, span.excerpt or node.excerpt
    for span, written in inputs.items():
        span.input = input_from(written)
