"""When two records are of one call."""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from typing import Any, TypeVar

import msgspec

from otel_loop_guard.dialects.facts import Call
from otel_loop_guard.dialects.record import clean_name
from otel_loop_guard.runs.tree.node import Node

T = TypeVar("T")
U = TypeVar("U")


class Origin(Enum):
    SPAN = auto()
    LOG = auto()
    MESSAGE = auto()
    """The call was read from the input of the next model call."""


SPAN, LOG, MESSAGE = Origin


class Interval(msgspec.Struct, frozen=True, gc=False):
    """When one instrumentation saw a model call."""

    recorder: int
    start: int
    end: int


class Sighting(msgspec.Struct, frozen=True, gc=False):
    """What one record shows of a call."""

    origin: Origin
    recorder: int
    """A digest of the instrumentation. Each records a call once, so two sightings with one recorder are two calls."""
    tool: str | None
    call_id: int | None
    start: int
    end: int
    """A span that is still open ends at 0."""
    key: int | None = None
    """This is the digest of the tool and its arguments, if they are known."""
    asked_by: Interval | None = None
    mcp: bool = False
    own_trace: bool = False
    is_part: bool = False
    turn: int | None = None


def sighting_of(node: Node, call: Call, asked_by: Interval | None = None) -> Sighting:
    """This is for a span that records a whole call."""
    tool, key = (node.step.tool, node.step.key) if node.step else (clean_name(call.tool), None)
    recorder = node.recorder + node.remote  # One library may record a call in both its client and its server.
    call_id = id_of(call.call_id)
    return Sighting(SPAN, recorder, tool, call_id, node.start, node.end, key, asked_by, call.mcp, call.own_trace)


def id_of(value: Any) -> int | None:
    """An id may be of any type and length, so only its digest is kept."""
    return hash(str(value)) if value else None


def same_call(one: Sighting, other: Sighting, nested: bool = False) -> bool:
    """`nested` says that the span of `other` lies within that of `one`. The first test that applies decides."""
    have_ids = one.call_id is not None and other.call_id is not None
    if one.is_part:
        # A coding agent writes its logs and its spans at different moments, so their times prove nothing.
        if have_ids:
            return one.call_id == other.call_id
        return one.turn is not None and (one.turn, one.tool) == (other.turn, other.tool) and one.origin != other.origin
    if nested and other.mcp and (one.tool is None or _serves(other, one)):
        return True
    if not (one.tool == other.tool or _serves(one, other)) or not (nested or _overlap(one, other)):
        return False
    asked, also_asked = one.asked_by, other.asked_by
    if asked and also_asked and asked.recorder == also_asked.recorder and asked != also_asked:
        return False  # Two replies asked for them, as in conversations side by side that both have a `call_0`.
    if have_ids:
        return one.call_id == other.call_id
    if nested:
        return one.recorder != other.recorder
    if MESSAGE in (one.origin, other.origin) and asked and also_asked:
        # A framework may rewrite the arguments. Its model span and its client's still show that one reply asked.
        return _overlap(asked, also_asked)
    return one.key is None or other.key is None or one.key == other.key


def _serves(server: Sighting, client: Sighting) -> bool:
    """MCP clients put the server's name before the tool's."""
    return server.mcp and (client.tool or "").endswith(server.tool or "")


def _overlap(one: Sighting | Interval, other: Sighting | Interval) -> bool:
    return one.start < other.end and other.start < one.end


def pair_off(lefts: Sequence[T], rights: Iterable[U], *tests: Callable[[T, U], bool]) -> dict[int, U]:
    """Pairs the items of two lists by the first test, those left over by the second, and so on.

    It gives the partners by the index of the left item.
    """
    partners: dict[int, U] = {}
    free = list(rights)
    for belong_together in tests:
        for index, left in enumerate(lefts):
            if index in partners:
                continue
            at = next((at for at, right in enumerate(free) if belong_together(left, right)), None)
            if at is not None:
                partners[index] = free.pop(at)
    return partners
