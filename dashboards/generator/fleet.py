"""The fleet: which agents are looping?"""

from grafana_foundation_sdk.builders.dashboard import Dashboard, Row

from . import costs, links, panels
from . import promql as q
from .layout import linked
from .page import page, trace_source, variable
from .scope import GUARDS, SERVICES

_PURPOSE = (
    "How much of the fleet's work goes round in circles, and where. Click a name in a table to see why. "
    "If **Calls without content** or **Unchecked runs** is high, the other figures are too low."
)


def dashboard() -> Dashboard:
    board = (
        page(links.FLEET_UID, "Which agents are looping?", _PURPOSE)
        .with_variable(variable("service", GUARDS(q.TOOL_CALLS), q.SERVICE))
        .with_variable(trace_source())
        .with_panel(panels.looping_share(SERVICES))
        .with_panel(panels.stagnation_rate(SERVICES))
        .with_panel(panels.looping_now(SERVICES))
        .with_panel(panels.calls_without_content(SERVICES))
        .with_panel(panels.trend(SERVICES))
        .with_panel(panels.loops_by_code(SERVICES))
        .with_panel(panels.stuck_runs(SERVICES))
    )

    board.with_row(Row("Where"))
    to_service = links.from_row(links.AGENT_UID, service=q.SERVICE)
    to_agent = links.from_row(links.AGENT_UID, service=q.SERVICE, agent=q.AGENT)
    services = panels.worst(SERVICES, "Worst services", q.SERVICE)
    agents = panels.worst(SERVICES, "Worst agents", q.SERVICE, q.AGENT)
    tools = panels.worst(SERVICES, "Worst tools", q.SERVICE, q.AGENT, q.TOOL).span(24)
    board.with_panel(linked(services, q.SERVICE, title="Why is this service looping?", url=to_service))
    board.with_panel(linked(agents, q.AGENT, title="Why is this agent looping?", url=to_agent))
    board.with_panel(linked(tools, q.AGENT, title="Why is this agent looping?", url=to_agent))
    requests = panels.loops_across_requests(SERVICES)
    board.with_panel(linked(requests, q.AGENT, title="Why is this agent looping?", url=to_agent))

    board.with_row(Row("Which release"))
    releases = panels.releases(SERVICES, "Releases", q.SERVICE, q.ENVIRONMENT, q.VERSION)
    board.with_panel(linked(releases, q.SERVICE, title="Why is this service looping?", url=to_service))
    board.with_panel(panels.releases(SERVICES, "Models", q.MODEL))

    board.with_row(Row("What it costs"))
    for figure in costs.figures(SERVICES):
        board.with_panel(figure)

    board.with_row(Row("How it ends"))
    for panel in panels.endings(SERVICES):
        board.with_panel(panel)
    return board
