"""Ranks what a report lists: loops grouped by agent, tool and pattern, and releases."""

from collections import defaultdict
from typing import NamedTuple

from otel_loop_guard.guard.decision import Code
from otel_loop_guard.report.findings import FoundLoop, FoundRun
from otel_loop_guard.report.model import Rank, Release, Report, Waste, waste_of


class Offender(NamedTuple):
    key: str
    """It stays the same from one live report to the next."""
    service: str
    agent: str
    code: Code
    waste: Waste
    loops: list[tuple[FoundRun, FoundLoop]]
    """The worst comes first."""

    @property
    def worst(self) -> FoundLoop:
        return self.loops[0][1]

    @property
    def runs(self) -> list[FoundRun]:
        return list({id(run): run for run, _ in self.loops}.values())


def offenders(report: Report) -> list[Offender]:
    groups: defaultdict[str, list[tuple[FoundRun, FoundLoop]]] = defaultdict(list)
    for run in report.findings.runs:
        for loop in run.loops:
            # A cycle is the same cycle wherever it was entered.
            tools = sorted(set(loop.pattern.replace(" -> ", ", ").split(", ")))
            groups[ascii((run.service, run.agent, loop.code.value, loop.level, tools))].append((run, loop))
    found, order = [], report.order
    for key, loops in groups.items():
        loops.sort(key=lambda pair: waste_of([pair[1]]).rank(order), reverse=True)
        run, worst = loops[0]
        found.append(Offender(key, run.service, run.agent, worst.code, waste_of(loop for _, loop in loops), loops))
    return sorted(found, key=lambda offender: offender.waste.rank(order), reverse=True)


def releases(report: Report) -> list[Release]:
    """The worst service comes first, with its releases together. A table of one unnamed release is left out."""
    if len(report.releases) == 1 and not report.releases[0].resource.version:
        return []
    order = report.order

    def rank(release: Release) -> Rank:
        """Without `--sort`, the share that looped ranks first. A bad release that is an hour old has wasted little."""
        is_unchecked = not release.has_steps or release.without_arguments > 0
        return 0 if report.sort else release.looping_share, *release.waste.rank(order), release.loops, is_unchecked

    by_service: defaultdict[str, list[Release]] = defaultdict(list)
    for release in sorted(sorted(report.releases, key=_names), key=rank, reverse=True):
        by_service[release.resource.service].append(release)
    return [release for group in by_service.values() for release in group]


def _names(release: Release) -> tuple[str, str, str]:
    resource = release.resource
    return resource.service, resource.version or "", resource.environment or ""
