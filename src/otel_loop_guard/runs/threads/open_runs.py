"""The open runs, and the ways to look one up: by its owner's span, its trace or session, or what it asked for."""

from collections.abc import Callable, Hashable, Iterable
from itertools import count, islice
from typing import TypeVar

from otel_loop_guard.dialects.facts import ModelReply
from otel_loop_guard.dialects.record import clean_name
from otel_loop_guard.runs.judging.run import Run, RunInfo
from otel_loop_guard.runs.requests.conversations import Conversations
from otel_loop_guard.runs.threads.traced_run import Shared, TracedRun
from otel_loop_guard.runs.tree.node import Key, Node
from otel_loop_guard.runs.tree.place import Place
from otel_loop_guard.runs.upkeep.table import RunTable

K = TypeVar("K")
Index = dict[K, dict[TracedRun, None]]
"""The runs under each key are in order, the latest last."""

MOST_COMPARED = 32
"""A step is compared with no more runs than this under one key, so that its cost does not grow with the load."""


class OpenRuns(RunTable[TracedRun]):
    def __init__(self, shared: Shared) -> None:
        super().__init__(shared.listener, shared.settings.max_runs, shared.settings.idle_timeout, TracedRun.end)
        self.under: Index[Key] = {}
        """A run that waits to be continued is under no span, and in no group."""
        self.groups: Index[int] = {}
        self._linked: Index[int] = {}
        self._shared = shared
        self._numbers = count()
        self.conversations = Conversations(shared)

    def enter(self, run: TracedRun | None, node: Node, place: Place, now: float) -> TracedRun:
        """Notes that the run has a step at this place, or opens one for the step.

        A run also expires by the times of its records, so that an old file gets the verdicts that it had live.
        """
        if run is not None and 0 < run.last_end < node.start - self.idle_timeout * 1e9 and not run.awaits_call:
            self.end(run.info.key)
            run = None
        if run is None:
            run = self._open(node, place, now)
        else:
            self.touch(run, now)
            run.learn(node, place)
            # A tool's span may lie under a wrapper that has not arrived, so only a model call moves an open run.
            if run.is_waiting or (run.place.key != place.key and type(node.fact) is ModelReply):
                run.resume(node, place)
                self.move(run, place)
            elif len(self.under[run.place.key]) > 1:
                self.move(run, run.place)  # It is now the latest there.
        run.last_end = node.end
        return run

    def move(self, run: TracedRun, place: Place) -> None:
        self.unplace(run)
        run.place = place
        self.under.setdefault(place.key, {})[run] = None
        self.groups.setdefault(place.key[0], {})[run] = None

    def unplace(self, run: TracedRun) -> None:
        _discard(self.under, run.place.key, run)
        _discard(self.groups, run.place.key[0], run)

    def index(self, run: TracedRun) -> None:
        """Lists the run anew after a model call, under the links by which its next step may refer to that."""
        self._unlink(run)
        if run.asking is not None:
            for link in run.asking.links():
                run.links.append(key := hash((run.info.resource.service, link)))
                self._linked.setdefault(key, {})[run] = None

    def linked_to(self, node: Node, link: int | None) -> Iterable[TracedRun]:
        return islice(reversed(self._linked.get(hash((node.resource.service, link)), ())), MOST_COMPARED)

    def remove(self, key: Hashable) -> TracedRun | None:
        if (run := super().remove(key)) is not None:
            self.unplace(run)
            self._unlink(run)
        return run

    def end(self, key: Hashable) -> None:
        if (run := self.runs.get(key)) is not None:
            last_active = self._slots[key].last_active
            super().end(key)
            self.conversations.add(run, last_active)

    def expire(self, now: float, is_busy: Callable[[TracedRun, float], bool] = lambda run, quiet: False) -> bool:
        return super().expire(now, is_busy) or self.conversations.repeating.expire(now)

    def end_all(self) -> None:
        super().end_all()
        self.conversations.repeating.end_all()

    def snapshot(self) -> list[Run]:
        return super().snapshot() + self.conversations.repeating.snapshot()

    def _unlink(self, run: TracedRun) -> None:
        for link in run.links:
            _discard(self._linked, link, run)
        run.links.clear()

    def _open(self, node: Node, place: Place, now: float) -> TracedRun:
        span_id = 0 if node.fact.session else place.key[1]
        agent = clean_name(place.agent)
        info = RunInfo(next(self._numbers), node.resource, agent, node.trace_id, span_id, node.sampled)
        run = TracedRun(info, self._shared, node, place)
        run.learn_conversation(node)
        self.add(run, now)
        self.move(run, place)
        return run


def _discard(index: Index[K], key: K, run: TracedRun) -> None:
    if (runs := index.get(key)) is not None:
        runs.pop(run, None)
        if not runs:
            del index[key]
