"""Holds spans that come over the network until those around them have had time to arrive."""

from collections import OrderedDict, deque

from otel_loop_guard.dialects.reading import Kind
from otel_loop_guard.runs.assembly import replay
from otel_loop_guard.runs.lineage import Node
from otel_loop_guard.runs.run import Observer
from otel_loop_guard.runs.tracker import Tracker

_SPANS_PER_RUN = 25
_FEWEST_SPANS = 10_000
_LINGER_SECONDS = 120
"""How long the spans of a quiet trace are kept, for the sake of late children."""


class _Trace:
    __slots__ = ("nodes", "orphans", "touched", "waiting")

    def __init__(self) -> None:
        self.nodes: dict[int, Node] = {}
        self.orphans: dict[int, list[Node]] = {}
        self.waiting: list[tuple[float, Node]] = []
        self.touched = 0.0


class Settling:
    """Not thread-safe. `now` is seconds on a clock that never goes back."""

    def __init__(self, tracker: Tracker, observer: Observer, seconds: float, max_runs: int) -> None:
        self._tracker = tracker
        self._observer = observer
        self._seconds = seconds
        self._capacity = max(max_runs * _SPANS_PER_RUN, _FEWEST_SPANS)
        self._traces: OrderedDict[int, _Trace] = OrderedDict()
        self._due: deque[tuple[float, int]] = deque()
        self._held = self._waiting = 0
        # A sender may retry long after a trace is forgotten, so calls are remembered apart, in two generations.
        self._seen: set[int] = set()
        self._seen_earlier: set[int] = set()

    @property
    def full(self) -> bool:
        """Senders should wait: more spans would have to be judged before they have settled."""
        return self._waiting >= self._capacity

    def add(self, nodes: list[Node], now: float) -> None:
        due = now + self._seconds
        for node in nodes:
            trace_id, span_id = node.key
            if (trace := self._traces.get(trace_id)) is None:
                trace = self._traces[trace_id] = _Trace()
            if trace.touched != due:
                trace.touched = due
                self._traces.move_to_end(trace_id)
                self._due.append((due, trace_id))
            if span_id in trace.nodes or (node.facts.kind is not Kind.OTHER and self._was_seen(node)):
                self._observer.span_seen("duplicate")
                continue
            self._link(trace, node)
            trace.waiting.append((due, node))
            self._held += 1
            self._waiting += 1
        while self._held > 1.2 * self._capacity:
            self._forget_oldest(now)

    def release(self, now: float) -> None:
        """Judges what has settled, and expires what is idle."""
        while self._due and self._due[0][0] <= now:
            trace_id = self._due.popleft()[1]
            if (trace := self._traces.get(trace_id)) is not None:
                self._judge(trace_id, trace, now, now)
        while self._traces and next(iter(self._traces.values())).touched + _LINGER_SECONDS < now:
            self._forget_oldest(now)
        self._tracker.table.expire(now)

    def release_all(self, now: float) -> None:
        for trace_id, trace in self._traces.items():
            self._judge(trace_id, trace, float("inf"), now)
        self._tracker.table.end_all()

    def _was_seen(self, node: Node) -> bool:
        key = hash(node.key)
        if key in self._seen or key in self._seen_earlier:
            return True
        if len(self._seen) >= self._capacity:
            self._seen_earlier, self._seen = self._seen, set()
        self._seen.add(key)
        return False

    def _link(self, trace: _Trace, node: Node) -> None:
        if node.parent_id:
            node.parent = trace.nodes.get(node.parent_id)
            if node.parent is None:
                trace.orphans.setdefault(node.parent_id, []).append(node)
        trace.nodes[node.key[1]] = node
        for child in trace.orphans.pop(node.key[1], ()):
            child.parent = node
        node.owns = node.key in self._tracker.table.runs

    def _judge(self, trace_id: int, trace: _Trace, until: float, now: float) -> None:
        horizon = max([node.end for due, node in trace.waiting if due <= until], default=None)
        if horizon is None:
            return
        # What arrived later but happened earlier goes now too, to keep the order.
        ready, waiting = [], []
        for entry in trace.waiting:
            node = entry[1]
            if node.end <= horizon or (node.facts.kind is Kind.MODEL and node.start <= horizon):
                ready.append(node)
            else:
                waiting.append(entry)
        trace.waiting = waiting
        self._waiting -= len(ready)
        replay(ready, self._tracker, self._observer, now)
        if not waiting:
            for span_id in trace.nodes.keys() & self._tracker.traces.get(trace_id, {}).keys():
                self._tracker.table.end((trace_id, span_id))

    def _forget_oldest(self, now: float) -> None:
        trace_id, trace = self._traces.popitem(last=False)
        self._held -= len(trace.nodes)
        if trace.waiting:
            self._observer.evicted("spans")
            self._judge(trace_id, trace, float("inf"), now)
