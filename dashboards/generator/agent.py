"""One agent: why is it looping?"""

from grafana_foundation_sdk.builders import stat, table
from grafana_foundation_sdk.builders.dashboard import Dashboard, Row

from . import costs, links, panels, settings
from . import promql as q
from .layout import WORST, Column, linked, number, ranking
from .page import page, trace_source, variable
from .scope import AGENTS, GUARDS, SERVICES

_PURPOSE = (
    "The tools that an agent gets stuck on, and in what way. To read a loop, open its trace under **Stuck runs**, "
    "click a dot on **Loops per minute**, or follow **Search traces of** in the table of loops."
)


def dashboard() -> Dashboard:
    board = (
        page(links.AGENT_UID, "Why is this agent looping?", _PURPOSE)
        .with_variable(variable("service", GUARDS(q.TOOL_CALLS), q.SERVICE))
        .with_variable(variable("agent", SERVICES(q.TOOL_CALLS), q.AGENT))
        .with_variable(trace_source())
        .with_panel(panels.looping_share(AGENTS).span(4))
        .with_panel(panels.stagnation_rate(AGENTS).span(4))
        .with_panel(panels.looping_now(AGENTS).span(4))
        .with_panel(_oldest_loop().span(4))
        .with_panel(_loop_length().span(4))
        .with_panel(panels.calls_without_content(AGENTS).span(4))
        .with_panel(panels.trend(AGENTS))
        .with_panel(panels.loops_by_code(AGENTS))
        .with_panel(panels.stuck_runs(AGENTS))
        .with_row(Row("Where"))
        .with_panel(_loops())
        .with_panel(panels.worst(AGENTS, "Worst tools", q.TOOL))
        .with_panel(panels.loops_across_requests(AGENTS))
        .with_row(Row("Which release"))
        .with_panel(panels.releases(SERVICES, "Releases", q.SERVICE, q.ENVIRONMENT, q.VERSION))
        .with_panel(panels.releases(SERVICES, "Models", q.MODEL))
    )

    board.with_row(Row("What it costs"))
    for figure in costs.figures(AGENTS):
        board.with_panel(figure)

    board.with_row(Row("How it ends"))
    for panel in panels.endings(AGENTS):
        board.with_panel(panel)
    return board


def _oldest_loop() -> stat.Panel:
    return number(
        "Oldest open loop",
        "Time since the oldest loop that is still going was flagged. A crashed run's loop stays open until it expires.",
        q.aggregate("max", AGENTS(q.LOOP_AGE)),
        unit="s",
        tiers={"warning": settings.STUCK_SECONDS},
    )


def _loop_length() -> stat.Panel:
    return number(
        "Calls per loop",
        "The mean length of the loops that ended in this time range.",
        q.ratio(AGENTS.total(q.LOOP_LENGTH_SUM), AGENTS.total(q.LOOP_LENGTH_COUNT)),
    ).decimals(1)


def _loops() -> table.Panel:
    flagged = f"{AGENTS.total(q.LOOPS, q.SERVICE, q.TOOL, q.CODE)} > 0"
    panel = ranking(
        "Loops by tool and code",
        f"The {WORST} commonest kinds of loop. The search finds traces that the in-process plugin marked; "
        "`serve` cannot mark traces, so there use Stuck runs, or the dots on the graph above.",
        (q.SERVICE, q.TOOL, q.CODE, links.SERVICE_PATTERN),
        Column("Loops", links.with_service_pattern(flagged)),
    ).no_value("No loops")
    url = links.trace_search()
    return linked(panel, links.SERVICE_PATTERN, heading="Search traces of", title="Traces with this code", url=url)
