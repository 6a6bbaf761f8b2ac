"""A report: the findings, and what else the forms for people show."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, get_args

import msgspec

from otel_loop_guard.dialects.record import Resource
from otel_loop_guard.report.findings import Findings, FoundLoop
from otel_loop_guard.report.strip import Strip

Order = Literal["money", "calls", "tokens", "time"]
ORDERS: tuple[Order, ...] = get_args(Order)
Rank = tuple[float, ...]


class Waste(msgspec.Struct, frozen=True):
    calls: int = 0
    dollars: float = 0.0
    """This is the cost of the loops whose cost is known, and `unpriced` counts the others."""
    tokens: int = 0
    seconds: float = 0.0
    model_seconds: float = 0.0
    unpriced: int = 0
    rounds: int = 0
    """These steps had no tool call in them."""

    def measures(self) -> dict[Order, float]:
        time = self.seconds + self.model_seconds
        return {"money": self.dollars, "calls": self.calls + self.rounds, "tokens": self.tokens, "time": time}

    def rank(self, order: Order) -> Rank:
        """Greater is worse. The other measures break a tie, such as that between loops whose cost is unknown."""
        measures = self.measures()
        return measures[order], *measures.values()

    def __add__(self, other: "Waste") -> "Waste":
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return Waste(*(ours + theirs for ours, theirs in pairs))


def waste_of(loops: Iterable[FoundLoop]) -> Waste:
    return sum(map(_waste, loops), Waste())


def _waste(loop: FoundLoop) -> Waste:
    cost, seconds = loop.wasted_cost, (loop.wasted_seconds, loop.wasted_model_seconds)
    return Waste(loop.wasted_calls, cost or 0.0, loop.wasted_tokens, *seconds, cost is None, loop.detail.wasted_rounds)


class Release(msgspec.Struct):
    """What one version of a service did in one environment."""

    resource: Resource
    runs: int = 0
    looping_runs: int = 0
    requests: int = 0
    looping_requests: int = 0
    loops: int = 0
    tool_calls: int = 0
    rounds: int = 0
    """This many answers of models and runs of agents were compared by their content."""
    without_arguments: int = 0
    without_results: int = 0
    waste: Waste = Waste()

    @property
    def looping_share(self) -> float:
        return self.looping_requests / self.requests if self.requests else 0

    @property
    def has_steps(self) -> bool:
        return bool(self.tool_calls or self.rounds or self.loops)


@dataclass
class Reception:
    """Where `serve` listens, and what has come of the telemetry that it was sent."""

    http_url: str
    grpc_address: str
    needs_token: bool
    settle_seconds: float
    received: int
    waiting: int
    left_out: dict[str, int]
    """This counts the records that could not be read, by cause."""
    refused: dict[str, int]
    """This counts whole exports, by cause. Their records were never read, and so cannot be counted."""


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
    complete_since: int = 0
    """A live report lists every loop that was flagged after this time, and only the worst of those before."""
    reception: Reception | None = None
    sort: Order | None = None
    """The user asked for this order."""

    @property
    def order(self) -> Order:
        return self.sort or ("money" if self.waste.dollars else "calls")

    @property
    def unit(self) -> str:
        """Shares are of requests. Where each run is a request of its own, they are called runs."""
        are_alike = all((r.runs, r.looping_runs) == (r.requests, r.looping_requests) for r in self.releases)
        return "run" if are_alike else "request"

    @property
    def waste(self) -> Waste:
        return sum((release.waste for release in self.releases), Waste())

    def link(self, trace_id: str | None) -> str | None:
        return self.trace_url.replace("{trace_id}", trace_id) if self.trace_url and trace_id else None
