"""Counts the blind spots of each service, and finds the services in which no tool call was seen at all."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from operator import itemgetter
from typing import Literal, NamedTuple

from otel_loop_guard.report.findings import Caveat
from otel_loop_guard.report.wording import count
from otel_loop_guard.runs.blind_spots import BlindSpot

_MOST_SERVICES = 1000
_MOST_NAMED = 50
_MOST_AGENTS = 10
_OTHER_SERVICES = "other services"

_INSTRUMENT = (
    "If there are tools, turn on your agent framework's OpenTelemetry instrumentation, and export whole traces. If you "
    """write tool spans yourself, name their attributes: --attributes '{tool="...", arguments="...", result="..."}'."""
)
_Kind = Literal["no_tool_calls", "no_arguments", "no_results", "late_spans"]
_KINDS: dict[str, _Kind] = {
    "arguments": "no_arguments",
    "results": "no_results",
    "calls": "no_tool_calls",
    "answers": "no_results",
    "owner": "late_spans",
}


class _NoCalls(NamedTuple):
    """A service has records, and no tool call among them. `seen` says what they were taken for."""

    seen: Literal["ignored", "model", "nothing"]

    def message(self, where: str, number: int) -> str:
        if self.seen == "ignored":
            return (
                f"No tool call was checked in {where}, since {count(number, 'record')} of handoffs, final answers or "
                "tools with the `ignore` option were left out. If there are other tools, check that they are traced."
            )
        noun = "record" if self.seen == "nothing" else "model call"
        return f"No tool call was recognised in {where}, among {count(number, noun)}. {_INSTRUMENT}"


class BlindSpots:
    def __init__(self) -> None:
        self._spots: defaultdict[BlindSpot, Counter[str]] = defaultdict(Counter)
        self._agents: defaultdict[BlindSpot | _NoCalls, set[str]] = defaultdict(set)
        self._records: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """This counts the records that are no tool calls, by what they were taken for and by service."""

    def record_seen(self, service: str, reason: str) -> None:
        _count(self._records[reason], service)

    def add(self, service: str, agent: str | None, spot: BlindSpot) -> None:
        _count(self._spots[spot], service)
        if agent and len(self._agents[spot]) <= _MOST_AGENTS:
            self._agents[spot].add(agent)

    def caveats(self, with_steps: Collection[str]) -> tuple[list[Caveat], list[str], set[str]]:
        """Gives a caveat for each service, the same folded for people, and the services whose calls are not recorded.

        `with_steps` names the services in which tool calls or rounds were judged.
        """
        caveats, folded, unrecorded = [], [], set()
        spots: list[tuple[_Kind, BlindSpot | _NoCalls, Counter[str]]] = [
            (_KINDS[spot.what], spot, services) for spot, services in sorted(self._spots.items(), key=itemgetter(0))
        ]
        spots += [("no_tool_calls", spot, services) for spot, services in self._without_calls(with_steps)]
        for kind, spot, services in sorted(spots, key=itemgetter(0)):
            ranked = sorted(services, key=lambda service: (-services[service], service))
            caveats += [Caveat(kind, spot.message(service, services[service])) for service in ranked]
            folded.append(spot.message(_names(ranked), services.total()) + _which_agents(self._agents[spot]))
            if kind == "no_tool_calls":
                unrecorded.update(ranked)
        return caveats, folded, unrecorded

    def _without_calls(self, with_steps: Collection[str]) -> Iterator[tuple[_NoCalls, Counter[str]]]:
        """A service that calls neither tools nor models is of no concern, unless that is true of all."""
        told = {*with_steps}
        told.update(*(services for spot, services in self._spots.items() if spot.what != "answers"))
        records = self._records
        for spot, services in (
            (_NoCalls("ignored"), records["ignored"]),
            (_NoCalls("model"), records["model"]),
            (_NoCalls("nothing"), records["other"] + records["agent"]),
        ):
            untold = Counter({service: number for service, number in services.items() if service not in told})
            if untold and (spot.seen != "nothing" or not told):
                yield spot, untold
                told.update(untold)


def _count(services: Counter[str], service: str) -> None:
    services[service if service in services or len(services) < _MOST_SERVICES else _OTHER_SERVICES] += 1


def _which_agents(agents: set[str]) -> str:
    if not agents:
        return ""
    more = " and more" if len(agents) > _MOST_AGENTS else ""
    return f" Agent{'s' if len(agents) > 1 else ''}: {', '.join(sorted(agents)[:_MOST_AGENTS])}{more}."


def _names(services: list[str]) -> str:
    if len(services) == 1:
        return services[0]
    more = f" and {len(services) - _MOST_NAMED:,} more" if services[_MOST_NAMED:] else ""
    return f"{len(services):,} services ({', '.join(services[:_MOST_NAMED])}{more})"
