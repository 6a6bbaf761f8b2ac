"""Feeds each ended span to its run. The processor, `serve` and `audit` all come through here."""

from collections.abc import Callable

from otel_loop_guard.dialects.reading import Kind
from otel_loop_guard.guard.call import Call
from otel_loop_guard.guard.options import Policy
from otel_loop_guard.runs.lineage import Node, Place, SpanKey, locate
from otel_loop_guard.runs.run import Observer, Run, Source
from otel_loop_guard.runs.table import RunTable
from otel_loop_guard.runs.twins import Twins


class Tracker:
    """Not thread-safe. `now` is seconds on any clock, and serves only to expire idle runs."""

    def __init__(
        self,
        policy: Policy,
        observer: Observer,
        max_runs: int,
        idle_timeout: float,
        counted_elsewhere: Callable[[Node], bool] | None = None,
    ) -> None:
        self.table: RunTable[Run] = RunTable(observer, max_runs, idle_timeout, self._forget)
        self._policy = policy
        self._observer = observer
        self._idle_nanoseconds = idle_timeout * 1e9
        self._counted_elsewhere = counted_elsewhere
        self._traces: dict[int, tuple[set[SpanKey], Twins]] = {}

    def add_model(self, node: Node, now: float) -> None:
        self._observer.span_seen("model")
        place = locate(node)
        assert isinstance(place, Place)
        run = self._run(place, node, now)
        if run.turns.model_began(node.start):
            run.close_turn()
        run.turns.model_ended(node.start, node.end, node.facts.tokens)
        self.table.touch(place.run, run, now)

    def add_call(self, node: Node, now: float, model_start: int | None = None, sampled: bool = True) -> None:
        """`model_start` is for a model call that is known to have begun, and whose span has not ended."""
        facts = node.facts
        if node.inner.kind is Kind.TOOL and _content(node.inner.call) > _content(facts.call):
            facts = node.inner
        call = facts.call
        assert call is not None
        place = locate(node)
        if isinstance(place, Node):
            place.inner = facts
            self._observer.span_seen("duplicate")
            return

        run = self._run(place, node, now)
        if self._traces[node.key[0]][1].is_second(facts, call, node.start, node.end):
            self._observer.span_seen("duplicate")
            return
        self._observer.span_seen("tool")
        run.sampled = sampled
        turns = run.turns
        if (model_start := model_start or place.model_start) is not None:
            turns.model_began(model_start)
        if turns.begins_turn(node.start):
            run.close_turn()
        elsewhere = self._counted_elsewhere is not None and self._counted_elsewhere(node)
        seconds = max(0, node.end - node.start) / 1e9
        source = Source(node.key[1], node.end, seconds, turns.bill, facts.excerpt, elsewhere)
        run.observe(call, turns.waited(node.start, node.end, call.failed), source, facts.switch)
        self.table.touch(place.run, run, now)

    def runs_of(self, trace_id: int) -> list[SpanKey]:
        return sorted(self._traces[trace_id][0]) if trace_id in self._traces else []

    def _run(self, place: Place, node: Node, now: float) -> Run:
        run = self.table.runs.get(place.run)
        # Expiry by span time gives an old file the verdicts that it would have had live.
        if run is not None and node.end - run.last_end > self._idle_nanoseconds:
            self.table.end(place.run)
            run = None
        if run is None:
            run = Run(self._policy, self._observer, node.service, *place.run)
            self.table.add(place.run, run, now)
            if (trace := self._traces.get(run.trace_id)) is None:
                trace = self._traces[run.trace_id] = set(), Twins(node.facts.source)
            trace[0].add(place.run)
        if node.end > run.last_end:
            run.last_end = node.end
        if run.agent is None:
            run.agent = place.agent
        return run

    def _forget(self, run: Run) -> None:
        runs, _ = self._traces[run.trace_id]
        runs.remove((run.trace_id, run.span_id))
        if not runs:
            del self._traces[run.trace_id]


def _content(call: Call | None) -> int:
    return 0 if call is None else 2 * (call.key is not None) + (call.result is not None)
