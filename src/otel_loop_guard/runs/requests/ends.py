"""Tells a model call that is for a new user message from one that goes on with the last. When unclear, it is new."""

from otel_loop_guard.dialects.facts import ModelInput, ModelReply
from otel_loop_guard.runs.threads.exchange import NO_INPUT, Exchange
from otel_loop_guard.runs.tree.node import Node

_QUICKEST_HUMAN = 10**9
"""A reply that comes within this many nanoseconds of an answer was written by a program."""


def begins_request(last: Exchange, node: Node, reply: ModelReply, given: ModelInput | None, by_hand: bool) -> bool:
    """`last` is the run's last model call. `by_hand` says that no agent's span holds the two together."""
    if reply.session:  # A coding agent logs each prompt.
        return False
    given = given or NO_INPUT
    is_new_message = given.message is not None and given.message != last.given.message
    graph_node = last.reply.graph_node
    if given.calls:  # The last message may have been answered by a call's result alone.
        return is_new_message and by_hand
    if last.requested:  # A hand-written loop need not show the model what its calls returned.
        return given.message is not None and by_hand
    if not last.is_answer:  # The program made the calls since, perhaps to prepare for its next message.
        return last.requested == 0 and is_new_message and (graph_node == reply.graph_node if graph_node else by_hand)
    return _begins_after_answer(last, node, reply, given, by_hand)


def _begins_after_answer(last: Exchange, node: Node, reply: ModelReply, given: ModelInput, by_hand: bool) -> bool:
    is_reply = given.follows_answer and given.message is not None
    if is_reply and given.message == last.given.message and last.is_answered_by(given):
        # The same complaint has been made about another answer, by a validator or by a person.
        return by_hand and node.start - last.node.end >= _QUICKEST_HUMAN
    if last.follows_calls and given.message is not None and not last.is_other_step(reply):
        return True  # One conversation made its calls and answered, and another begins: the next item, or sample.
    if graph_node := last.reply.graph_node:
        return is_reply and bool(graph_node == reply.graph_node)
    return is_reply or by_hand
