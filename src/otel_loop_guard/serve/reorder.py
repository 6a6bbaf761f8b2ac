"""Holds records that come over the network until those around them have had time to arrive.

A record is due a fixed time after it arrives. It is then judged together with every waiting record of its trace or
session that happened before it, so a run is told in order however its records came.
"""

import heapq
import math
from collections import OrderedDict, deque
from collections.abc import Iterable
from itertools import filterfalse

from otel_loop_guard.dialects.facts import MODEL_CALLS, Call, Message, ModelInput
from otel_loop_guard.guard.content import UNKNOWN, canonical
from otel_loop_guard.runs.events import Evicted, Listener, RecordSeen
from otel_loop_guard.runs.judging.rounds import Delegation
from otel_loop_guard.runs.requests.delegations import delegate
from otel_loop_guard.runs.threads.traced_run import TracedRun
from otel_loop_guard.runs.tracker import STEPS, Tracker
from otel_loop_guard.runs.tree.node import Key, Node
from otel_loop_guard.runs.tree.order import in_order
from otel_loop_guard.serve.lone_turns import lone_turns

_WEIGHT_PER_RUN = 50
_LEAST_CAPACITY = 10_000
_HEADROOM = 1.2  # This leaves room for the requests that were admitted just before the buffer filled up.
_BYTES_PER_WEIGHT = 1000
_DECODED_BYTES_PER_BYTE = 6  # Lists and dicts take about this many times the memory of their JSON text.
_LINGER_SECONDS = 120
"""The spans of a quiet trace with no root are kept this long, for the sake of late children.

If some of them wait for an ancestor, they are kept for as long as a run would be.
"""
_MOST_DELEGATIONS = 256
_MOST_EARLY_MESSAGES = 4096


class _Group:
    """The records of one trace or session."""

    __slots__ = ("delegations", "due", "expires", "has_root", "held", "nodes", "orphans", "waiting", "weight")

    def __init__(self) -> None:
        self.nodes: dict[int, Node] = {}
        self.orphans: dict[int, list[Node]] = {}
        """These nodes are listed under the id of the parent that they lack."""
        self.has_root = False
        self.waiting: list[tuple[float, Node, int]] = []
        """Each waiting node comes with the time when it is due and its weight, in order of arrival."""
        self.held: list[Node] = []
        """These nodes are due, and wait for an ancestor."""
        self.delegations: list[tuple[Node, Delegation]] = []
        """These runs have ended, and wait to learn whether the span above them is a team."""
        self.due = self.expires = -math.inf
        self.weight = 0

    def link(self, node: Node) -> None:
        """Joins a node to its parent and its children, as far as they have come."""
        self.nodes[node.key[1]] = node
        for child in self.orphans.pop(node.key[1], ()):
            child.parent = node
        if not node.parent_id:
            self.has_root = True
        elif (parent := self.nodes.get(node.parent_id)) is None:
            self.orphans.setdefault(node.parent_id, []).append(node)
        else:
            node.parent = parent


class _RecentSet:
    """Holds at least the latest `size` of its members, and at most twice as many."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._newer: set[int] = set()
        self._older: set[int] = set()

    def add(self, member: int) -> bool:
        """Says whether the member is new."""
        if member in self._newer or member in self._older:
            return False
        if len(self._newer) >= self._size:
            self._older, self._newer = self._newer, set()
        self._newer.add(member)
        return True


class ReorderBuffer:
    """Only one thread may use a buffer. `now` is seconds on a clock that never goes back."""

    def __init__(self, tracker: Tracker, listener: Listener, seconds: float, max_runs: int) -> None:
        self._tracker = tracker
        self._listener = listener
        self._seconds = seconds
        self._capacity = max(max_runs * _WEIGHT_PER_RUN, _LEAST_CAPACITY)
        self._groups: OrderedDict[int, _Group] = OrderedDict()
        """The group that has been quiet for longest comes first."""
        self._due: deque[tuple[float, int]] = deque()
        self._tops: dict[str, list[tuple[int, int]]] = {}
        """For each service, this is a heap of the end and the trace of each waiting span that has no parent there."""
        self._kept_weight = self._waiting_weight = 0
        self._steps = _RecentSet(max(self._capacity // 2, _LEAST_CAPACITY))
        """The keys of recent steps. A sender may retry a batch after its trace was dropped, and it must count once."""

    @property
    def full(self) -> bool:
        """Senders should wait, since more records would have to be judged before they have settled."""
        return self._waiting_weight >= self._capacity

    @property
    def waiting(self) -> int:
        """This many records have been taken, and not yet judged."""
        return sum(len(group.waiting) + len(group.held) for group in self._groups.values())

    def add(self, nodes: Iterable[Node], now: float) -> None:
        due, groups = now + self._seconds, self._groups
        for node in nodes:
            group_id, node_id = node.key
            group, is_step = groups.get(group_id), type(node.fact) in STEPS
            if (is_step and not self._steps.add(hash(node.key))) or (group and node_id in group.nodes):
                self._listener(RecordSeen(node.resource.service, "duplicate"))
                continue
            if group is None:
                group = groups[group_id] = _Group()
            if group.due != due or not group.waiting:
                group.due, group.expires = due, due + _LINGER_SECONDS
                groups.move_to_end(group_id)
                self._due.append((due, group_id))
            group.link(node)
            if node.key in self._tracker.table.under:
                self._tracker.arrived(node)
            if not node.is_log and (node.remote or not node.parent_id):
                heapq.heappush(self._tops.setdefault(node.resource.service, []), (node.end, group_id))
            weight = _weight(node) if is_step or node.is_log else 1
            group.waiting.append((due, node, weight))
            group.weight += weight
            self._kept_weight += weight
            self._waiting_weight += weight
        while self._kept_weight > _HEADROOM * self._capacity:
            self._forget_quietest(now)

    def release(self, now: float) -> None:
        """Judges what has settled, and expires what is idle."""
        while self._due and self._due[0][0] <= now:
            group_id = self._due.popleft()[1]
            if (group := self._groups.get(group_id)) is not None and group.waiting and group.waiting[0][0] <= now:
                latest = max((node for due, node, _ in group.waiting if due <= now), key=lambda node: node.end)
                self._judge_traces_before(latest, now)
                self._judge_up_to(group_id, latest.end, now)
        while self._groups and (quietest := next(iter(self._groups.items())))[1].expires < now:
            group_id, group = quietest
            if (group.held or group.delegations) and now < group.due + self._tracker.table.idle_timeout:
                group.expires = now + _LINGER_SECONDS
                self._groups.move_to_end(group_id)
            else:
                self._forget_quietest(now)
        while self._tracker.table.expire(now, _may_be_in_a_slow_call):
            pass

    def release_all(self, now: float) -> None:
        for group in sorted(self._groups.values(), key=lambda group: min(node.start for node in group.nodes.values())):
            self._judge(group, math.inf, now)
        self._tracker.table.end_all()

    def _judge_traces_before(self, settled: Node, now: float) -> None:
        """A run may go on from one trace of a service to the next, so those that ended earlier are judged first."""
        tops = self._tops.get(settled.resource.service, [])
        while tops and tops[0][0] <= settled.end:
            end, group_id = heapq.heappop(tops)
            self._judge_up_to(group_id, end, now)
        if not tops:
            self._tops.pop(settled.resource.service, None)

    def _judge_up_to(self, group_id: int, horizon: int, now: float) -> None:
        if (group := self._groups.get(group_id)) is not None and group.waiting:
            self._judge(group, horizon, now)
            if group.has_root and not (group.waiting or group.held):
                self._kept_weight -= self._groups.pop(group_id).weight

    def _judge(self, group: _Group, horizon: float, now: float) -> None:
        ready = [*group.held, *self._take_ready(group, horizon)]
        group.held = []
        if horizon < math.inf:
            ready, group.held = _without_early_messages(ready)
            if not group.has_root and (lone := lone_turns(ready, self._tracker.table.under)):
                group.held += lone
                ready = list(filterfalse(set(lone).__contains__, ready))
        tracker, earlier, group.delegations = self._tracker, group.delegations, []
        for node, delegation in earlier:
            if delegate(tracker.table, node, delegation, now, is_late=True):
                group.delegations.append((node, delegation))
        for node in in_order(ready):
            tracker.add(node, now)
            if node.key in tracker.table.under and (undecided := tracker.finish(node, now)):
                group.delegations = [*group.delegations[-_MOST_DELEGATIONS:], (node, undecided)]

    def _take_ready(self, group: _Group, horizon: float) -> list[Node]:
        """Takes the records that had happened by this time. A span waits for those within it."""
        waiting = group.waiting
        unready: set[Key] = set()
        for _, node, _ in waiting:
            above = node if (node.start if type(node.fact) in MODEL_CALLS else node.end) > horizon else None
            while above is not None and above.key not in unready:
                unready.add(above.key)
                above = above.parent
        ready = [entry for entry in waiting if entry[1].key not in unready] if unready else waiting
        group.waiting = [entry for entry in waiting if entry[1].key in unready] if unready else []
        self._waiting_weight -= sum([weight for _, _, weight in ready])
        return [node for _, node, _ in ready]

    def _forget_quietest(self, now: float) -> None:
        group = self._groups.popitem(last=False)[1]
        self._kept_weight -= group.weight
        if group.waiting:
            self._listener(Evicted("spans"))
        self._judge(group, math.inf, now)


def _without_early_messages(nodes: list[Node]) -> tuple[list[Node], list[Node]]:
    """Sets apart the messages whose span is not among the nodes. An input is logged long before its span ends."""
    if not (messages := [node for node in nodes if type(node.fact) is Message]):
        return nodes, []
    spans = {node.key[1] for node in nodes}
    early = [node for node in messages if node.parent_id not in spans][-_MOST_EARLY_MESSAGES:]
    keys = {node.key for node in early}
    return [node for node in nodes if node.key not in keys], early


def _may_be_in_a_slow_call(run: TracedRun, quiet: float) -> bool:
    """A span is not seen until it ends, so a run whose calls are slow is given time for another.

    Each wait shortens the allowance, so a run whose slowest call took 20 minutes ends after about an hour of quiet.
    """
    run.slowest -= quiet / 2
    return run.slowest > -quiet / 4


def _weight(node: Node) -> int:
    """A span with no step weighs 1. A step weighs 2, plus 1 for each KB of content that it still holds."""
    fact, calls = node.fact, node.input.calls if isinstance(node.input, ModelInput) else ()
    contents: list[object] = [fact.written] if type(fact) is Message else []
    for call in (fact, *calls) if type(fact) is Call else calls:
        contents += call.args, call.result
    if node.excerpt is not None:
        contents += node.excerpt.arguments, node.excerpt.result
    return 2 + sum(map(_bytes_held, contents)) // _BYTES_PER_WEIGHT


def _bytes_held(content: object) -> int:
    if isinstance(content, str | bytes):
        return len(content)
    return 0 if content is None or content is UNKNOWN else _DECODED_BYTES_PER_BYTE * len(canonical(content))
