"""A report: the findings, and what else the forms for people show."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec

from otel_loop_guard.dialects.record import Resource
from otel_loop_guard.report.findings import Findings, FoundLoop
from otel_loop_guard.report.strip import Strip


class Waste(msgspec.Struct, frozen=True, order=True):
    """Greater is worse. Calls come first, since all telemetry has them."""

    calls: int = 0
    dollars: float = 0.0
    """This is the cost of the loops whose cost is known, and `unpriced` counts the others."""
    tokens: int = 0
    seconds: float = 0.0
    model_seconds: float = 0.0
    unpriced: int = 0

    def __add__(self, other: "Waste") -> "Waste":
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return Waste(*(ours + theirs for ours, theirs in pairs))


def waste_of(loops: Iterable[FoundLoop]) -> Waste:
    return sum(map(_waste, loops), Waste())


def _waste(loop: FoundLoop) -> Waste:
    cost, seconds = loop.wasted_cost, (loop.wasted_seconds, loop.wasted_model_seconds)
    return Waste(loop.wasted_calls, cost or 0.0, loop.wasted_tokens, *seconds, unpriced=cost is None)


class Release(msgspec.Struct):
    """What one version of a service did in one environment."""

    resource: Resource
    runs: int = 0
    looping_runs: int = 0
    loops: int = 0
    tool_calls: int = 0
    rounds: int = 0
    """This many answers of models and runs of agents were compared by their content."""
    without_arguments: int = 0
    without_results: int = 0
    waste: Waste = Waste()

    @property
    def has_steps(self) -> bool:
        return bool(self.tool_calls or self.rounds or self.loops)


@dataclass
class Report:
    findings: Findings = field(default_factory=Findings)
    strips: list[Strip] = field(default_factory=list)
    """There is one for each of the findings' runs, if they were asked for."""
    releases: list[Release] = field(default_factory=list)
    period: tuple[int, int] | None = None
    """The first and the last step ended at these times, in nanoseconds."""
    warnings: list[str] = field(default_factory=list)
    """These are the findings' warnings, with those that differ only in their service folded into one."""
    is_blind: bool = False
    """Some service or agent could not be checked."""
    trace_url: str | None = None
    is_live: bool = False
    still_looping: int = 0

    @property
    def waste(self) -> Waste:
        return sum((release.waste for release in self.releases), Waste())

    def link(self, trace_id: str | None) -> str | None:
        return self.trace_url.replace("{trace_id}", trace_id) if self.trace_url and trace_id else None
