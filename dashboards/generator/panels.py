"""Panels that more than one dashboard shows, each for its own scope."""

from grafana_foundation_sdk.builders import stat, table, timeseries

from . import promql as q
from . import settings
from .layout import WORST, Column, graph, legend, number, ranking
from .scope import STEP, Scope


def looping_share(scope: Scope) -> stat.Panel:
    return number(
        "Runs that loop",
        "Of the runs that called a tool and ended in this time range, the share that was not clean.",
        scope.share(q.LOOPED_RUNS, q.RUNS),
        unit="percentunit",
        tiers=settings.LOOPING_RUNS_TIERS,
    )


def stagnation_rate(scope: Scope) -> stat.Panel:
    return number(
        "Stagnation rate",
        "Wasted calls over all tool calls in this time range. A wasted call is part of a loop and brought nothing new.",
        scope.share(q.WASTED_CALLS, q.TOOL_CALLS),
        unit="percentunit",
        tiers=settings.STAGNATION_TIERS,
    )


def looping_now(scope: Scope) -> stat.Panel:
    looping = q.aggregate("sum", scope(q.ACTIVE_RUNS).where(f'{q.LOOPING}="true"'))
    return number("Runs looping now", "Runs that are in a loop at the end of this time range.", looping)


def calls_without_content(scope: Scope) -> stat.Panel:
    # Zero only where there are calls: with no traffic at all, the panel must not look reassuring.
    none_hidden = f"0 * ({scope.total(q.TOOL_CALLS)} > 0)"
    return number(
        "Calls without content",
        "The share of tool calls with neither arguments nor a result on the span. Most loops among them go unseen.",
        f"{scope.share(q.CALLS_WITHOUT_CONTENT, q.TOOL_CALLS)}\nor\n{none_hidden}",
        unit="percentunit",
        tiers={"warning": settings.BLIND_SHARE_WITHOUT_CONTENT},
    )


def trend(scope: Scope) -> timeseries.Panel:
    return graph(
        "Stagnation and looping runs",
        "Calls count as they are wasted, but a run counts only when it ends, so stagnation rises first.",
        {
            "Stagnation rate": scope.share(q.WASTED_CALLS, q.TOOL_CALLS, window=STEP),
            "Runs that loop": scope.share(q.LOOPED_RUNS, q.RUNS, window=STEP),
        },
        unit="percentunit",
    )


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
        Column("Stagnation rate", f"{scope.share(q.WASTED_CALLS, q.TOOL_CALLS, *labels)} > 0", "percentunit"),
    ).no_value("No wasted calls")


def cost(scope: Scope) -> list[stat.Panel]:
    return [
        number("Loops", "Loops flagged in this time range.", scope.total(q.LOOPS)),
        number(
            "Wasted calls",
            "Calls of a loop that brought nothing new, those that led up to the flag included.",
            scope.total(q.WASTED_CALLS),
        ),
        number("Wasted time", "Time spent on wasted calls, over all runs.", scope.total(q.WASTED_SECONDS), unit="s"),
        number(
            "Wasted tokens",
            "Model tokens spent on wasted calls. Zero if the model spans report no usage.",
            scope.total(q.WASTED_TOKENS),
        ),
    ]


def endings(scope: Scope) -> list[stat.Panel | timeseries.Panel]:
    return [
        number(
            "Recovery",
            "Of the runs that looped and ended, the share that made progress again.",
            scope.share(q.RUNS.where(f'{q.OUTCOME}="recovered"'), q.LOOPED_RUNS),
            unit="percentunit",
        )
        .span(4)
        .height(8),
        graph(
            "Runs per minute, by outcome",
            "Clean: never looped. Recovered: looped, then made progress. Stuck: ended in a loop. Halted: was stopped.",
            {legend(q.OUTCOME): scope.per_minute(q.RUNS, q.OUTCOME)},
        ).span(10),
        graph(
            "Enforcements per minute, by action",
            "Warnings, blocked calls and halted runs. Empty unless an application uses an enforcer.",
            {legend(q.ACTION): scope.per_minute(q.ENFORCEMENTS, q.ACTION)},
        )
        .no_value("No enforcement")
        .span(10),
    ]
