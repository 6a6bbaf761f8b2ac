"""Puts together a call whose parts are in different records, as those of coding agents are.

A tool call may have a log record, one or more spans, and a result that shows only in the model's next input. The log
says best which run made the call and what its arguments were, so the spans add to it. Without a log they stand alone.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from otel_loop_guard.dialects.facts import Call
from otel_loop_guard.guard.content import HIDDEN, UNKNOWN, Unknown
from otel_loop_guard.runs.calls.sightings import pair_off
from otel_loop_guard.runs.tree.node import Node

_MOST_WAITING = 64
_MOST_TURNS = 3


class WaitingCalls:
    """The calls of a run that wait for their other parts until their turn is over."""

    __slots__ = ("calls",)

    def __init__(self) -> None:
        self.calls: dict[Node, Call] = {}
        """Each call is listed under the record that speaks for it, with all that is known of it so far."""

    @property
    def full(self) -> bool:
        """Where no model call is recorded, nothing else says that the waiting calls' turns are over."""
        return len(self.calls) >= _MOST_WAITING or len({str(call.turn) for call in self.calls.values()}) > _MOST_TURNS

    def take(self, answered: Sequence[Call]) -> list[tuple[Node, Call]]:
        """Gives up the waiting calls, completed from the calls at the end of the model's next input."""
        nodes = sorted(self.calls, key=lambda node: (node.end, node.key))
        calls = [self.calls.pop(node) for node in nodes]
        for index, answer in pair_off(calls, answered, have_same_arguments, _have_same_id, _may_have_same_id).items():
            calls[index] = completed(calls[index], answer)
        return list(zip(nodes, map(_with_unrecorded_error_hidden, calls), strict=True))


def completed(call: Call, other: Call) -> Call:
    # A record that hides the arguments may hide the tool too, as Claude Code's do behind the name `mcp_tool`.
    asked = other if type(call.args) is Unknown and other.args is not UNKNOWN else call
    return replace(
        call,
        tool=asked.tool,
        args=asked.args,
        result=other.result if type(call.result) is Unknown and other.result is not UNKNOWN else call.result,
        failed=call.failed or other.failed,
        waits=call.waits or other.waits,
        call_id=call.call_id or other.call_id,
        turn=call.turn or other.turn,
        agent=call.agent or other.agent,
    )


def have_same_arguments(one: Call, other: Call) -> bool:
    return type(one.args) is not Unknown and (one.tool, one.args) == (other.tool, other.args)


def _have_same_id(one: Call, other: Call) -> bool:
    return bool(one.call_id and one.call_id == other.call_id)


def _may_have_same_id(one: Call, other: Call) -> bool:
    return one.tool == other.tool and not (one.call_id and other.call_id)


def _with_unrecorded_error_hidden(call: Call) -> Call:
    """A failed command's output was not recorded. It may have differed each time, so such failures must not match."""
    is_unrecorded = call.failed and call.result is UNKNOWN and call.args is not UNKNOWN
    return replace(call, result=HIDDEN) if is_unrecorded else call
