"""Loops grouped by agent, tool and pattern, worst first."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from otel_loop_guard.audit.findings import FoundLoop, FoundRun
from otel_loop_guard.guard.decision import Code


class Cost(NamedTuple):
    """Greater is worse. Calls come first, since every trace has them."""

    calls: int
    tokens: int
    seconds: float


class Offender(NamedTuple):
    service: str
    agent: str
    code: Code
    cost: Cost
    loops: list[tuple[FoundRun, FoundLoop]]
    """Worst first."""

    @property
    def worst(self) -> FoundLoop:
        return self.loops[0][1]

    @property
    def runs(self) -> list[FoundRun]:
        return list({id(run): run for run, _ in self.loops}.values())


def cost(loops: Sequence[FoundLoop]) -> Cost:
    return Cost(
        sum(loop.wasted_calls for loop in loops),
        sum(loop.wasted_tokens for loop in loops),
        sum(loop.wasted_seconds for loop in loops),
    )


def offenders(runs: Iterable[FoundRun]) -> list[Offender]:
    groups: defaultdict[tuple[str, str, Code, frozenset[str]], list[tuple[FoundRun, FoundLoop]]] = defaultdict(list)
    for run in runs:
        for loop in run.loops:
            # A cycle is the same cycle wherever it was entered.
            tools = frozenset(loop.pattern.replace(" -> ", ", ").split(", "))
            groups[run.service, run.agent, loop.code, tools].append((run, loop))
    found = []
    for (service, agent, code, _), loops in groups.items():
        loops.sort(key=lambda pair: cost([pair[1]]), reverse=True)
        found.append(Offender(service, agent, code, cost([loop for _, loop in loops]), loops))
    return sorted(found, key=lambda offender: offender.cost, reverse=True)
