"""The guard itself: is it healthy, and can it see?"""

from grafana_foundation_sdk.builders import table
from grafana_foundation_sdk.builders.dashboard import Dashboard, Row

from . import links, panels
from . import promql as q
from .layout import PERCENT, WORST, Column, graph, legend, number, ranking
from .page import page
from .scope import GUARDS

_PURPOSE = (
    "Whether a quiet fleet dashboard can be believed. The guard must get spans, recognise tool calls among them, "
    "see their arguments and results, and have room to remember them."
)
_ANY = {"warning": 1}


def dashboard() -> Dashboard:
    reporting = q.aggregate("count", q.aggregate("group", GUARDS(q.SPANS), "job", "instance"))
    return (
        page(links.HEALTH_UID, "Is the detector healthy?", _PURPOSE)
        .with_panel(number("Guards reporting", "Processes with the plugin, and replicas of `serve`.", reporting))
        .with_panel(panels.calls_without_content(GUARDS))
        .with_panel(number("Evictions", "State dropped early because of a cap.", GUARDS.total(q.EVICTIONS), tiers=_ANY))
        .with_panel(number("Errors", "Failures that the guard contained.", GUARDS.total(q.ERRORS), tiers=_ANY))
        .with_row(Row("What it sees"))
        .with_panel(
            graph(
                "Spans per minute, by kind",
                "Every span seen. Many spans but no `tool` means that the instrumentation is not recognised.",
                {legend(q.REASON): GUARDS.per_minute(q.SPANS, q.REASON)},
            )
        )
        .with_panel(
            graph(
                "Tool calls per minute, by content",
                "Full: arguments and result. Partial: one of them. None: only errors and the budget can be judged.",
                {legend(q.CONTENT): GUARDS.per_minute(q.TOOL_CALLS, q.CONTENT)},
            )
        )
        .with_panel(_without_tool_calls())
        .with_panel(_least_covered())
        .with_panel(_unchecked().span(24))
        .with_row(Row("What it loses"))
        .with_panel(
            graph(
                "Evictions per minute, by kind",
                "State forgotten early, which can hide a loop. `series` means that names are counted as `_other`.",
                {legend(q.REASON): GUARDS.per_minute(q.EVICTIONS, q.REASON)},
            )
        )
        .with_panel(
            graph(
                "Errors per minute, by kind",
                "Failures in the guard, a callback or its telemetry; requests that were malformed or met an overload.",
                {legend(q.REASON): GUARDS.per_minute(q.ERRORS, q.REASON)},
            )
        )
    )


def _without_tool_calls() -> table.Panel:
    def records(reasons: str) -> str:
        return GUARDS.total(q.SERVICE_RECORDS.where(f'{q.REASON}=~"{reasons}"'), q.SERVICE)

    unchecked = f"{GUARDS.total(q.SERVICE_RECORDS, q.SERVICE)} > 0\nunless\n{records('tool')} > 0"
    of_agents = f"({records('agent|model')}\nand\n({unchecked}))\nor\n0 * ({unchecked})"
    return ranking(
        "Services with no tool calls",
        "No loop can be found in these. One that has agent or model spans probably lacks its tool instrumentation.",
        (q.SERVICE,),
        Column("Agent and model spans", of_agents),
        Column("All spans and events", unchecked),
    ).no_value("None")


def _least_covered() -> table.Panel:
    return _agents_by_part(
        "Agents with missing content",
        f"The {WORST} with the most tool calls that lack arguments, a result or both. Turn on content capture there. "
        "Content then goes to your backend, unless strip_content or the Collector's private.yaml takes it off.",
        part=("Calls", q.TOOL_CALLS.where(f'{q.CONTENT}!="full"')),
        whole=("Of calls", q.TOOL_CALLS),
    )


def _unchecked() -> table.Panel:
    return _agents_by_part(
        "Agents with unchecked runs",
        f"The {WORST} with the most runs in which no call had its arguments recorded. No share of looping runs, and "
        "no alert on one, counts those runs.",
        part=("Unchecked runs", q.UNCHECKED_RUNS),
        whole=("Of runs", q.RUNS),
    )


def _agents_by_part(title: str, about: str, part: tuple[str, q.Series], whole: tuple[str, q.Series]) -> table.Panel:
    """Ranks agents by a count, beside the total that it is a part of. Each comes with its column's heading."""
    labels = (q.SERVICE, q.AGENT)
    (part_heading, some), (whole_heading, total) = part, whole
    has_some = f"{GUARDS.total(some, *labels)} > 0"
    return ranking(
        title,
        about,
        labels,
        Column(part_heading, has_some),
        Column(whole_heading, f"{GUARDS.total(total, *labels)}\nand\n{has_some}"),
        Column("Share", f"{GUARDS.share(some, total, *labels)} > 0", PERCENT),
    ).no_value("None")
