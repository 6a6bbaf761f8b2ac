"""Every query of the dashboards, asked of a real Prometheus, against figures worked out from the traffic."""

import re
import time
from unittest.mock import ANY
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from tests.fleet.deployments import WAYS, deploy
from tests.fleet.grafana import BOARDS, data_panels, interpolate, variable_query, variables
from tests.fleet.processes import Processes, eventually
from tests.fleet.tools import RULES
from tests.fleet.traffic import (
    DOLLARS_A_TURN,
    FAILING,
    HEALTHY,
    INPUT_TOKENS,
    MODEL_SECONDS,
    OUTPUT_TOKENS,
    PRICED_MODEL,
    RECOVERING,
    STUCK,
    TOOL_SECONDS,
    WITHOUT_CONTENT,
)

# Names that must be escaped in a query; unescaped, the agent's would match its neighbour's too.
DESK, TRIAGE, PRIVATE = 'help "desk" (eu)', "triage.v2", "triage-v2"
UNPRICED = "house-small"
TOKENS = INPUT_TOKENS + OUTPUT_TOKENS

# A loop's first call is not wasted, since it brought something new.
#
# service  agent    runs                         calls  wasted  loop length
# shop     buyer    10 healthy                   4
#                    6 stuck                     5      4       5
#                    4 recovering                5      3       4
#                    1 stuck, and still running  5      4
# DESK     TRIAGE    2 healthy                   4
#                    3 failing                   4      3       4
#          PRIVATE   4 without content           3
#
# So 30 runs, of which 29 ended and 25 of those could be checked; 95 + 20 + 12 = 127 calls; 40 + 9 = 49 of them wasted.
# DESK's model has no price.


class Between:
    def __init__(self, low, high):
        self.low, self.high = low, high

    def __eq__(self, value):
        return self.low < value < self.high


def per_minute(**totals):
    """The queries are asked for a window of an hour."""
    return {key: total / 60 for key, total in totals.items()}


# For each panel, what each of its queries returns: a number, or numbers by the values of their labels in name order.
FLEET = {
    "Runs that loop": [13 / 25, 25],
    "Stagnation rate": [49 / 127, 127],
    "Runs looping now": [1],
    "Calls without content": [12 / 127, 127],
    "Stagnation and looping runs": [49 / 127, 13 / 25, 127 / 60, 25 / 60],
    "Loops per minute, by code": [per_minute(STAGNANT_RESULT=11, ERROR_LOOP=3)],
    "Stuck runs": ANY,  # It takes a minute to fill, so test_end_to_end.py asks for it.
    "Worst services": [{"shop": 40, DESK: 9}, {"shop": 95, DESK: 32}, {"shop": 40 / 95, DESK: 9 / 32}],
    "Worst agents": [
        {("buyer", "shop"): 40, (TRIAGE, DESK): 9},
        {("buyer", "shop"): 95, (TRIAGE, DESK): 20},
        {("buyer", "shop"): 40 / 95, (TRIAGE, DESK): 9 / 20},
    ],
    "Worst tools": [
        {("buyer", "search", "shop"): 40, (TRIAGE, "refund", DESK): 9},
        {("buyer", "search", "shop"): 51, (TRIAGE, "refund", DESK): 12},
        {("buyer", "search", "shop"): 40 / 51, (TRIAGE, "refund", DESK): 9 / 12},
    ],
    "Loops across requests": [{}, {}],
    "Releases": [
        {("prod", "shop", "1.0"): shop, ("prod", DESK, "2.0"): desk}
        for shop, desk in [(10, 3), (20, 5), (1 / 2, 3 / 5)]
    ],
    "Models": [{PRICED_MODEL: shop, UNPRICED: desk} for shop, desk in [(10, 3), (20, 5), (1 / 2, 3 / 5)]],
    "Loops": [14],
    "Wasted calls": [49],
    "Wasted tool time": [49 * TOOL_SECONDS],
    "Wasted model time": [49 * MODEL_SECONDS],
    "Wasted tokens": [49 * TOKENS],
    "Wasted money, at least": [40 * DOLLARS_A_TURN],
    "Waste by model": [
        {("buyer", PRICED_MODEL, "shop"): 40 * MODEL_SECONDS, (TRIAGE, UNPRICED, DESK): 9 * MODEL_SECONDS},
        {("buyer", PRICED_MODEL, "shop"): 40 * DOLLARS_A_TURN},
    ],
    "Models with no price": [1],
    "Recovery": [4 / 13, 13],
    "Unchecked runs": [4 / 29, 29],
    "Runs per minute, by outcome": [per_minute(clean=12, unchecked=4, recovered=4, stuck=9)],
    "Enforcements per minute, by action": [{}],
}
BUYER = {
    "Runs that loop": [10 / 20, 20],
    "Stagnation rate": [40 / 95, 95],
    "Runs looping now": [1],
    "Oldest open loop": [Between(0, 900)],
    "Calls per loop": [(6 * 5 + 4 * 4) / 10],
    "Calls without content": [0, 95],
    "Stagnation and looping runs": [40 / 95, 10 / 20, 95 / 60, 20 / 60],
    "Loops per minute, by code": [per_minute(STAGNANT_RESULT=11)],
    "Stuck runs": ANY,
    "Loops by tool and code": [{("search", "STAGNANT_RESULT", "shop", "shop"): 11}],
    "Worst tools": [{"search": 40}, {"search": 51}, {"search": 40 / 51}],
    "Loops across requests": [{}, {}],
    "Releases": [{("prod", "shop", "1.0"): value} for value in (10, 20, 1 / 2)],
    "Models": [{PRICED_MODEL: value} for value in (10, 20, 1 / 2)],
    "Loops": [11],
    "Wasted calls": [40],
    "Wasted tool time": [40 * TOOL_SECONDS],
    "Wasted model time": [40 * MODEL_SECONDS],
    "Wasted tokens": [40 * TOKENS],
    "Wasted money, at least": [40 * DOLLARS_A_TURN],
    "Waste by model": [{("buyer", PRICED_MODEL, "shop"): 40 * each} for each in (MODEL_SECONDS, DOLLARS_A_TURN)],
    "Models with no price": [{}],
    "Recovery": [4 / 10, 10],
    "Unchecked runs": [0, 20],
    "Runs per minute, by outcome": [per_minute(clean=10, recovered=4, stuck=6)],
    "Enforcements per minute, by action": [{}],
}
ODDLY_NAMED = {
    "Stagnation rate": [9 / 20, 20],
    "Runs looping now": [0],
    "Oldest open loop": [0],
    "Calls without content": [0, 20],
    "Loops by tool and code": [{("refund", "ERROR_LOOP", DESK, ".*"): 3}],
    "Wasted money, at least": [{}],
    "Recovery": [0, 3],
}
HEALTH = {
    "Guards reporting": [2],
    "Calls without content": [12 / 127, 127],
    "Evictions": [0],
    "Errors": [0],
    "Spans per minute, by kind": [per_minute(tool=127, model=127, agent=29)],
    "Tool calls per minute, by content": [per_minute(full=115, none=12)],
    "Services with no tool calls": [{}, {}],
    "Agents with missing content": [{(PRIVATE, DESK): 12}, {(PRIVATE, DESK): 12}, {(PRIVATE, DESK): 1}],
    "Agents with unchecked runs": [{(PRIVATE, DESK): 4}, {(PRIVATE, DESK): 4}, {(PRIVATE, DESK): 1}],
    "Evictions per minute, by kind": [{}],
    "Errors per minute, by kind": [{}],
}


def shown(deployment, board, **choices):
    """What the panels show, in the form of the tables above. Of labelled series, those at zero are left out."""

    def result(target):
        ask = deployment.prometheus.query if target["instant"] else deployment.prometheus.last_points
        series = ask(interpolate(board, target["expr"], **choices))
        if len(series) == 1 and not series[0][0]:
            return series[0][1]
        rows = {tuple(labels[name] for name in sorted(labels)): value for labels, value in series if value}
        return {key[0] if len(key) == 1 else key: value for key, value in rows.items()}

    return {panel["title"]: list(map(result, panel["targets"])) for panel in data_panels(board)}


def expect(deployment, board, panels, **choices):
    def right():
        found = shown(deployment, board, **choices)
        assert {title: found[title] for title in panels if panels[title] is not ANY} == {
            title: [want if isinstance(want, Between) else pytest.approx(want) for want in results]
            for title, results in panels.items()
            if results is not ANY
        }

    eventually(right)


@pytest.fixture(scope="module", params=WAYS)
def fleet(request, tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("fleet")) as processes:
        deployment = deploy(processes, request.param)
        shop, desk = deployment.application("shop"), deployment.application(DESK, version="2.0", model=UNPRICED)
        shop.run("buyer", HEALTHY, times=10)
        shop.run("buyer", STUCK, times=6)
        shop.run("buyer", RECOVERING, times=4)
        shop.call(shop.begin("buyer"), STUCK)
        desk.run(TRIAGE, HEALTHY, times=2)
        desk.run(TRIAGE, FAILING, times=3)
        desk.run(PRIVATE, WITHOUT_CONTENT, times=4)
        shop.flush()
        desk.flush()
        yield deployment


@pytest.mark.parametrize(("board", "panels"), [("fleet", FLEET), ("agent", BUYER), ("health", HEALTH)])
def test_no_panel_is_left_out(board, panels):
    assert [panel["title"] for panel in data_panels(board)] == list(panels)


def test_the_fleet(fleet):
    expect(fleet, "fleet", FLEET)


def test_one_agent(fleet):
    expect(fleet, "agent", BUYER, service="shop", agent="buyer")


def test_names_stay_text(fleet):
    expect(fleet, "agent", ODDLY_NAMED, service=DESK, agent=TRIAGE)


def test_the_guards_health(fleet):
    expect(fleet, "health", HEALTH)


def test_a_later_quiet_range_shows_no_loops_and_no_rate(fleet):
    expect(fleet, "fleet", {"Loops": [14]})
    quiet = {"Loops": [0], "Wasted calls": [0], "Stagnation rate": [{}, 0], "Calls without content": [{}, 0]}
    expect(fleet, "fleet", quiet | {"Runs looping now": [1], "Wasted money, at least": [0]}, seconds=3)


@pytest.mark.parametrize("board", BOARDS)
def test_variables_offer_what_there_is(fleet, board):
    def offered():
        for name, variable in variables(board).items():
            if variable["type"] == "query":
                selector, label = variable_query(variable)
                values = fleet.prometheus.api(f"label/{label}/values", **{"match[]": interpolate(board, selector)})
                if name in ("job", "instance"):
                    assert len(values) == (1 if name == "job" and fleet.replicas else 2)
                else:
                    assert set(values) == {"service": {"shop", DESK}, "agent": {"buyer", TRIAGE, PRIVATE}}[name]

    eventually(offered)


def test_every_series_that_an_alert_reads_exists(fleet):
    selectors = set(re.findall(r"(?<![:\w])loop_guard_\w+_(?:total|seconds)\b(?:\{[^}]*\})?", RULES.read_text()))
    selectors = {found for found in selectors if "stuck_age" not in found}  # test_end_to_end.py waits for that one.
    assert len(selectors) > 10

    def present():
        assert [selector for selector in selectors if not fleet.prometheus.query(selector)] == []

    eventually(present)


@pytest.mark.parametrize("way", ["serve pushing", "in process"])
def test_dots_lead_to_looping_traces(processes, way):
    fleet = deploy(processes, way)
    shop, looping = fleet.application("shop"), set()
    [target] = [target for panel in data_panels("agent") for target in panel["targets"] if target.get("exemplar")]
    query = interpolate("agent", target["expr"])

    def dots():
        # The Collector shows an exemplar only until the next export, so a scrape can miss it. Keep them coming.
        shop.run("buyer", HEALTHY)
        looping.update(shop.run("buyer", STUCK))
        shop.flush()
        series = fleet.prometheus.api("query_exemplars", query=query, start=0, end=time.time())
        assert series
        return {exemplar["labels"]["trace_id"] for found in series for exemplar in found["exemplars"]}

    assert eventually(dots) <= looping


def test_series_with_no_instance_are_shown(processes):
    """They are what Prometheus stores when a process with no `service.instance.id` pushes to it."""
    fleet = deploy(
        processes,
        "in process",
        collector_scrape={"metric_relabel_configs": [{"action": "labeldrop", "regex": "instance"}]},
    )
    fleet.application("shop").run("buyer", STUCK)
    expect(fleet, "fleet", {"Loops": [1]})
    assert fleet.prometheus.query('loop_guard_loops_total{instance!=""}') == []


def test_a_service_with_no_tool_calls_is_listed(processes):
    fleet = deploy(processes, "serve scraped")
    shop, chat, web = map(fleet.application, ("shop", "chat", "web"))
    shop.run("buyer", HEALTHY)
    chat.run("talker", [], times=2)
    web.tracer.start_span("GET /").end()
    for application in (shop, chat, web):
        application.flush()
    expect(fleet, "health", {"Services with no tool calls": [{"chat": 2}, {"chat": 2, "web": 1}]})


def test_a_job_that_is_retried_is_listed_and_a_loop_within_a_run_is_not(processes):
    fleet = deploy(processes, "in process")
    shop = fleet.application("shop")
    shop.run("refunder", STUCK)
    for _ in range(7):
        root = shop.begin("refunder")
        root.set_attribute("gen_ai.conversation.id", "job-7")
        shop.call(root, FAILING[:1])
        shop.end(root)
    shop.flush()
    retried = [{("refunder", "shop"): 1}, {("refunder", "shop"): 6}]
    for board in ("fleet", "agent"):
        expect(fleet, board, {"Loops": [2], "Loops across requests": retried})


def test_evictions_and_errors_in_serve(processes):
    fleet = deploy(processes, "serve scraped", flags=["--max-runs", "2"])
    shop = fleet.application("shop")
    for _ in range(10):
        shop.call(shop.begin("buyer"), HEALTHY[:2])  # `serve` opens a run with no root at its second turn.
    shop.flush()
    for replica in fleet.replicas:
        with pytest.raises(HTTPError, match="400"):
            urlopen(Request(f"{replica.url}/v1/traces", b"{", {"Content-Type": "application/json"}), timeout=30)
    expect(fleet, "health", troubles(evicted=10 - 2 * 2, request=2))


def test_evictions_and_errors_in_the_process(processes):
    def fail_on_a_loop(decision):
        if not decision.allowed:
            raise RuntimeError

    fleet = deploy(processes, "in process")
    shop = fleet.application("shop", max_runs=2, on_decision=fail_on_a_loop)
    shop.run("buyer", STUCK[:3])
    for _ in range(10):
        shop.call(shop.begin("buyer"), HEALTHY[:1])
    expect(fleet, "health", troubles(evicted=10 - 2, callback=1))


def troubles(evicted, **errors):
    return {
        "Evictions": [evicted],
        "Evictions per minute, by kind": [per_minute(runs=evicted)],
        "Errors": [sum(errors.values())],
        "Errors per minute, by kind": [per_minute(**errors)],
    }
