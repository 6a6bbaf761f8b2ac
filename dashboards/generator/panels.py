"""Panels that more than one dashboard shows, each for its own scope."""

from grafana_foundation_sdk.builders import stat, table, timeseries

from . import links, settings
from . import promql as q
from .layout import PERCENT, WORST, Column, counts_on_the_right, graph, legend, linked, number, percentage, ranking
from .scope import STEP, Scope


def looping_share(scope: Scope) -> stat.Panel:
    return percentage(
        "Runs that loop",
        "Of the runs that could be checked and ended in this time range, the share that looped. "
        "A conversation whose requests repeat counts as one run.",
        scope.share(q.LOOPED_RUNS, q.CHECKED_RUNS),
        Column("Of runs", scope.total(q.CHECKED_RUNS)),
        tiers=settings.LOOPING_RUNS_TIERS,
    )


def stagnation_rate(scope: Scope) -> stat.Panel:
    return percentage(
        "Stagnation rate",
        "Wasted calls over all tool calls in this time range. A wasted call is part of a loop and brought nothing new.",
        scope.share(q.WASTED_CALLS, q.TOOL_CALLS),
        Column("Of calls", scope.total(q.TOOL_CALLS)),
        tiers=settings.STAGNATION_TIERS,
    )


def looping_now(scope: Scope) -> stat.Panel:
    looping = q.aggregate("sum", scope(q.ACTIVE_RUNS).where(f'{q.LOOPING}="true"'))
    return number("Runs looping now", "Runs that are in a loop at the end of this time range.", looping)


def calls_without_content(scope: Scope) -> stat.Panel:
    # Zero only where there are calls: with no traffic at all, the panel must not look reassuring.
    none_hidden = f"0 * ({scope.total(q.TOOL_CALLS)} > 0)"
    return percentage(
        "Calls without content",
        "The share of tool calls with neither arguments nor a result on the span. Most loops among them go unseen.",
        f"{scope.share(q.CALLS_WITHOUT_CONTENT, q.TOOL_CALLS)}\nor\n{none_hidden}",
        Column("Of calls", scope.total(q.TOOL_CALLS)),
        tiers={"warning": settings.BLIND_SHARE_WITHOUT_CONTENT},
    )


def trend(scope: Scope) -> timeseries.Panel:
    wholes = {"Calls per minute": scope.per_minute(q.TOOL_CALLS), "Runs per minute": scope.per_minute(q.CHECKED_RUNS)}
    panel = graph(
        "Stagnation and looping runs",
        "Calls count as they are wasted, but a run counts only when it ends, so stagnation rises first.",
        {
            "Stagnation rate": scope.share(q.WASTED_CALLS, q.TOOL_CALLS, window=STEP),
            "Runs that loop": scope.share(q.LOOPED_RUNS, q.CHECKED_RUNS, window=STEP),
            **wholes,
        },
        unit=PERCENT,
    )
    return counts_on_the_right(panel, *wholes)


def loops_by_code(scope: Scope) -> timeseries.Panel:
    return graph(
        "Loops per minute, by code",
        "Each loop counts once, when it is flagged. With metrics sent over OTLP, a dot opens a loop's trace.",
        {legend(q.CODE): scope.per_minute(q.LOOPS, q.CODE)},
        exemplars=True,
    )


def worst(scope: Scope, title: str, *labels: str) -> table.Panel:
    wasted = f"{scope.total(q.WASTED_CALLS, *labels)} > 0"
    return ranking(
        title,
        f"The {WORST} with the most wasted calls in this time range.",
        labels,
        Column("Wasted calls", wasted),
        Column("Of calls", f"{scope.total(q.TOOL_CALLS, *labels)}\nand\n{wasted}"),
        Column("Stagnation rate", f"{scope.share(q.WASTED_CALLS, q.TOOL_CALLS, *labels)} > 0", PERCENT),
    ).no_value("No wasted calls")


def stuck_runs(scope: Scope) -> table.Panel:
    labels = (q.SERVICE, q.AGENT, q.TOOL, q.TRACE_ID)
    # The Collector shows a loop's series for minutes after it ends, so the agent's own gauge must agree.
    going = f"{scope(q.STUCK_AGE)}\nand on (job, instance, {q.SERVICE}, {q.AGENT})\n{scope(q.LOOP_AGE)} > 60"
    panel = ranking(
        "Stuck runs",
        f"The {WORST} oldest loops that have gone on for over a minute, at the end of this time range. "
        "A trace opens in the data source chosen under Traces, if sampling has kept it. "
        "Where the tool has the agent's own name, whole requests repeat.",
        labels,
        Column("Looping for", q.aggregate("max", going, *labels), "s"),
    ).no_value("No run is stuck")
    return linked(panel, q.TRACE_ID, title="Open the trace", url=links.trace_by_id()).span(24).height(6)


def loops_across_requests(scope: Scope) -> table.Panel:
    """No metric has a label for the level. Such a loop is known by having its agent's name in place of a tool's."""
    labels = (q.SERVICE, q.AGENT)

    def of_requests(counter: q.Series) -> str:
        by_tool = scope.total(counter, *labels, q.TOOL)
        agent_as_tool = f'label_replace({scope.total(counter, *labels)}, "{q.TOOL}", "$1", "{q.AGENT}", "(.*)")'
        return q.aggregate("sum", f"{by_tool} > 0\nand\n{agent_as_tool}", *labels)

    loops, wasted = of_requests(q.LOOPS), of_requests(q.WASTED_CALLS)
    return (
        ranking(
            "Loops across requests",
            "Agents that are given the same request again and again, as by a queue's retries or another bot. Each run "
            "looks clean by itself. A loop on a tool or a team member with the agent's own name is counted here too.",
            labels,
            Column("Loops", f"{loops}\nor\n0 * {wasted}"),
            Column("Wasted calls", f"{wasted}\nor\n0 * {loops}"),
        )
        .no_value("No request repeats")
        .span(24)
        .height(6)
    )


def releases(scope: Scope, title: str, *labels: str) -> table.Panel:
    """Rows that never looped are kept, because they are what a bad release or model is compared with."""
    runs = f"{scope.total(q.RELEASE_RUNS.where(q.CHECKED), *labels)} > 0"
    looped = scope.total(q.RELEASE_RUNS.where(q.LOOPED), *labels)
    looped = f"{looped} > 0\nor\n0 * ({runs})"
    return ranking(
        title,
        f"The {WORST} with the most runs that looped and ended in this time range, over all agents of the service.",
        labels,
        Column("Runs that looped", looped),
        Column("Of runs", runs),
        Column("Share", f"({looped})\n/\n({runs})", PERCENT),
    ).no_value("No run has ended")


def endings(scope: Scope) -> list[stat.Panel | timeseries.Panel]:
    return [
        percentage(
            "Recovery",
            "Of the runs that looped and ended, the share that made progress again.",
            scope.share(q.RUNS.where(f'{q.OUTCOME}="recovered"'), q.LOOPED_RUNS),
            Column("Of runs that looped", scope.total(q.LOOPED_RUNS)),
        )
        .span(4)
        .height(8),
        percentage(
            "Unchecked runs",
            "The share of ended runs in which no call had its arguments recorded. They are left out of Runs that loop, "
            "Releases and Models.",
            f"{scope.share(q.UNCHECKED_RUNS, q.RUNS)}\nor\n0 * ({scope.total(q.RUNS)} > 0)",
            Column("Of runs", scope.total(q.RUNS)),
            tiers={"warning": settings.BLIND_SHARE_WITHOUT_CONTENT},
        )
        .span(4)
        .height(8),
        graph(
            "Runs per minute, by outcome",
            "Clean: never looped. Unchecked: no call had its arguments recorded. Recovered: looped, then made "
            "progress. Stuck: ended in a loop. Halted: was stopped.",
            {legend(q.OUTCOME): scope.per_minute(q.RUNS, q.OUTCOME)},
        ).span(8),
        graph(
            "Enforcements per minute, by action",
            "Warnings, blocked calls and halted runs. Empty unless an application uses an enforcer.",
            {legend(q.ACTION): scope.per_minute(q.ENFORCEMENTS, q.ACTION)},
        )
        .no_value("No enforcement")
        .span(8),
    ]
