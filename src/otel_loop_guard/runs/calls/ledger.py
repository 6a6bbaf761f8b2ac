"""The ledger of recent sightings, which says whether a record's call has been counted already.

A call may be recorded by one span within another, by two spans side by side, by a span and a model's message, in
several parts, or by a span and an enforcer. Whichever record comes first counts, so the order of arrival changes no
count.
"""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

import msgspec
from msgspec.structs import replace

from otel_loop_guard.dialects.facts import Call
from otel_loop_guard.dialects.record import clean_name
from otel_loop_guard.runs.calls.claims import Claims
from otel_loop_guard.runs.calls.parts import WaitingCalls, completed, have_same_arguments
from otel_loop_guard.runs.calls.sightings import LOG, SPAN, Sighting, id_of, same_call, sighting_of
from otel_loop_guard.runs.tree.node import Node
from otel_loop_guard.runs.tree.place import TOOL, Place

MCP_PREFIX = "mcp__"
_SIGHTINGS_KEPT = 4096
"""At least this many are remembered, and at most twice as many."""
_MOST_UNDER_ONE_KEY = 64  # The two records of a call end at about the same time, so only a batch needs more than one.
_MOST_NAMES = 10_000


class _Entry(msgspec.Struct, eq=False):
    sighting: Sighting
    recorders: tuple[int, ...]
    """These instrumentations have recorded the call. If one of them records it again, that is a new call."""
    owner: Hashable = None
    """This stands for the agent in whose run the call was first seen."""
    part: tuple[WaitingCalls, int] | None = None
    """A call that comes in parts waits there, under the record with this id."""


class Ledger:
    """Only one thread at a time may use a ledger, but any may call `expect_server`."""

    def __init__(self) -> None:
        self.claims: Claims | None = None
        self._newer: defaultdict[int, list[_Entry]] = defaultdict(list)
        self._older: dict[int, list[_Entry]] = {}
        self._added = 0
        self._muted: dict[Hashable, None] = {}
        self._own_servers: set[tuple[str, str | None]] = set()

    def expect_server(self, service: str, span_name: str) -> None:
        """Takes the name of an agent's span, `mcp__<server>__<tool>`, as soon as that is known.

        The Claude Agent SDK calls an MCP server in its own process through another process, which passes no trace
        context. The server's span is then alone in its trace, and only the service and the tool tie it to the agent's.
        """
        if len(self._own_servers) < _MOST_NAMES:
            self._own_servers.add((service, _without_server(span_name)))

    def is_inner(self, node: Node, call: Call, place: Place) -> bool:
        """Says whether a span around this one records its call. That span will count, with the better content."""
        if call.mcp and not node.parent_id:
            return (node.resource.service, clean_name(call.tool)) in self._own_servers
        outer = place.node
        if place.owner is not TOOL or outer is None or type(around := outer.look()) is not Call:
            return False
        if not same_call(sighting_of(outer, around), sighting_of(node, call), nested=True):
            return False
        outer.inner = node
        return True

    def is_counted(self, seen: Sighting, service: str, group: int, owner: Hashable) -> bool:
        """Enters a whole call of this trace, and says whether it has been, or will be, counted from another record.

        A framework's tracer may keep its spans out of the context, and its client's model spans are then in other
        traces. So a call is also looked for by its id, anywhere in its service. A tracer with traces of its own has no
        ids, so its calls and those of the others look for each other by their arguments.
        """
        if self._muted and (group, owner, seen.recorder, seen.tool) in self._muted:
            return True
        keys = [] if seen.call_id is None else [hash((service, seen.call_id))]
        keys.append(hash((group, seen.tool)))
        if seen.tool and (seen.mcp or seen.tool.startswith(MCP_PREFIX)):  # The server's span may have come first.
            keys.append(hash((service, _without_server(seen.tool))))
        for first in self._find(seen, [*keys, hash((service, seen.key, not seen.own_trace))]):
            first.recorders += (seen.recorder,)
            if first.sighting.origin is seen.origin is SPAN:
                self._mute_one(group, first, _Entry(seen, (), owner))
            return True
        if seen.key is not None:
            keys.append(hash((service, seen.key, seen.own_trace)))
        self._enter(_Entry(seen, (seen.recorder,), owner), keys)
        return False

    def add_part(self, node: Node, call: Call, waiting: WaitingCalls) -> bool:
        """Has a part of a call wait in its run or adds it to the first part, and says whether the call is new."""
        origin, session, turn = LOG if node.is_log else SPAN, node.key[0], id_of(call.turn)
        tool, call_id = clean_name(call.tool), id_of(call.call_id)
        seen = Sighting(origin, hash((origin, node.name)), tool, call_id, node.start, node.end, is_part=True, turn=turn)
        keys = [hash((session, call_id))] * (call_id is not None) + [hash((session, turn, tool))] * (turn is not None)
        if not (firsts := self._find(seen, keys)):
            waiting.calls[node] = call
            self._enter(_Entry(seen, (seen.recorder,), part=(waiting, node.key[1])), keys)
            return True
        first = max(reversed(firsts), key=lambda entry: _rank_as_first_part(entry, call))
        first.recorders += (seen.recorder,)
        if first.sighting.call_id is None and call_id is not None:  # A log with no id takes that of its span.
            first.sighting = replace(first.sighting, call_id=call_id)
            self._enter(first, keys[:1])
        if (held := _held(first)) is not None:
            holder, speaker, known = held
            del holder.calls[speaker]
            if node.is_log and not speaker.is_log:
                holder, speaker, known, node, call = waiting, node, call, speaker, known
            if not node.is_log:
                speaker = replace(speaker, trace_id=node.trace_id, span_id=node.span_id)
            holder.calls[speaker], first.part = completed(known, call), (holder, speaker.key[1])
        return False

    def _find(self, seen: Sighting, keys: list[int]) -> list[_Entry]:
        """Gives the entries that the sighting may be of, newest first."""
        return [
            entry
            for key in keys
            for entries in (self._newer.get(key), self._older.get(key))
            if entries
            for entry in reversed(entries[-_MOST_UNDER_ONE_KEY:])
            if seen.recorder not in entry.recorders and same_call(entry.sighting, seen)
        ]

    def _enter(self, entry: _Entry, keys: list[int]) -> None:
        if self._added >= _SIGHTINGS_KEPT:
            self._older, self._newer, self._added = self._newer, defaultdict(list), 0
        self._added += 1
        for key in keys:
            self._newer[key].append(entry)

    def _mute_one(self, group: int, first: _Entry, second: _Entry) -> None:
        """Ignores, from now on, one of two instrumentations that both record this tool of this agent.

        The two may put their spans in different runs, and the calls must stay in one whichever span ends first.
        """
        one, other = ((group, each.owner, each.sighting.recorder, each.sighting.tool) for each in (first, second))
        if one in self._muted:  # The pairs of a batch end in any order, and to mute both sides would hide every call.
            return
        if len(self._muted) >= _MOST_NAMES:
            del self._muted[next(iter(self._muted))]
        self._muted[one if _is_better(second.sighting, first.sighting) else other] = None


def with_best_content(outer: Node, inner: Node) -> Node:
    """Of two nested records of a call, gives the outer one, with the inner one's content if that has more."""

    def known(node: Node) -> Any:
        return (node.step.key is not None, node.step.result is not None) if node.step else ()

    if known(inner) <= known(outer):
        return outer
    return replace(outer, fact=inner.fact, hint=inner.hint, step=inner.step, excerpt=inner.excerpt, inner=None)


def _without_server(name: str) -> str | None:
    return clean_name(name.split("__", 2)[-1])


def _is_better(second: Sighting, first: Sighting) -> bool:
    """The second alone has the arguments; or the first is the span of a function within it, in a run of its own."""
    if (second.key is None) != (first.key is None):
        return first.key is None
    return first.call_id is None and second.start < first.start and second.end > first.end


def _held(entry: _Entry) -> tuple[WaitingCalls, Node, Call] | None:
    """Gives where the entry's call is waiting, unless it has been judged."""
    if entry.part is not None:
        holder, node_id = entry.part
        for node, call in holder.calls.items():
            if node.key[1] == node_id:
                return holder, node, call
    return None


def _rank_as_first_part(entry: _Entry, call: Call) -> tuple[bool, bool]:
    """The calls of a batch may have no ids, and then their arguments tell which parts belong together."""
    held = _held(entry)
    return held is not None, held is not None and have_same_arguments(held[2], call)
