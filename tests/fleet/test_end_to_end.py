"""Agents, the Collector, two `serve` replicas or the plugin, Prometheus, Alertmanager and a webhook."""

from collections import Counter
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.fleet.collector import COMMAND, audit
from tests.fleet.deployments import compose_service, deploy
from tests.fleet.processes import eventually
from tests.fleet.tools import run
from tests.fleet.traffic import FAILING, HEALTHY, RECOVERING, STUCK


def test_two_replicas_count_the_loops_that_audit_finds(processes):
    fleet = deploy(processes, "serve scraped")
    demo = [fleet.collector.url if "://" in word else word for word in compose_service("demo")["command"]]
    run(*COMMAND, *demo, "--rounds", "2", "--every", "0.1")
    shop = fleet.application("shop")
    for calls in (HEALTHY, STUCK, RECOVERING, FAILING):
        shop.run("buyer", calls, times=6)
    shop.flush()

    def agreed():
        assert set(shop.span_ids) <= set(fleet.backend.span_ids())
        report = audit(fleet.backend.traces)
        audited = Counter(
            (found["service"], found["agent"], loop["tool"], loop["code"])
            for found in report["runs"]
            for loop in found["loops"]
        )
        labels = ("loop_guard_service", "gen_ai_agent_name", "gen_ai_tool_name", "loop_guard_code")
        series = fleet.prometheus.query(f"sum by ({', '.join(labels)}) (loop_guard_loops_total) > 0")
        assert {tuple(map(found.get, labels)): count for found, count in series} == audited
        assert fleet.prometheus.total("loop_guard_tool_calls_total") == report["summary"]["tool_calls"]
        return audited

    audited = eventually(agreed)
    assert audited.total() > sum(count for (service, *_), count in audited.items() if service == "shop") == 18
    per_replica = fleet.prometheus.query('sum by (instance) (loop_guard_loops_total{loop_guard_service="shop"})')
    assert [count for _, count in per_replica] == [9, 9]


@pytest.mark.parametrize("way", ["serve scraped", "in process"])
def test_stagnation_reaches_a_webhook_and_healthy_traffic_does_not(processes, way):
    fleet = deploy(processes, way)
    healthy, looping = fleet.application("library"), fleet.application("r&d")
    agent = 'the "buyer" #1'

    def paged():
        for application, calls in ((healthy, HEALTHY), (looping, STUCK)):
            application.run(agent, calls, times=4)
            application.flush()
        pages = [
            alert
            for alert in fleet.notifications
            if alert["labels"].items() >= {"alertname": "LoopGuardStagnationRateHigh", "severity": "critical"}.items()
        ]
        assert pages
        return pages[0]

    page = eventually(paged)
    assert page["status"] == "firing"
    assert page["annotations"]["description"].startswith(r'Agent "the \"buyer\" #1" of "r&d" wasted ')
    chosen = parse_qs(urlsplit(page["annotations"]["dashboard_url"]).query)
    assert (chosen["var-service"], chosen["var-agent"]) == (["r&d"], [agent])

    # The healthy service was as busy for as long, above the traffic floor, and no alert was even pending for it.
    of_healthy = '{loop_guard_service="library"}'
    assert fleet.prometheus.total(f"max_over_time(agent:loop_guard_tool_calls:increase5m{of_healthy}[1h])") >= 30
    assert fleet.prometheus.query(f"count_over_time(ALERTS{of_healthy}[1h])") == []
    assert {alert["labels"].get("loop_guard_service") for alert in fleet.notifications} <= {"r&d", None}


@pytest.mark.parametrize("way", ["serve scraped", "in process"])
def test_the_first_exhausted_budget_of_a_new_agent_reaches_a_webhook(processes, way):
    fleet = deploy(processes, way, flags=["--max-calls", "3"])
    shop = fleet.application("shop", max_calls=3)
    shop.run("thrifty", HEALTHY[:3])
    shop.run("lavish", HEALTHY)
    shop.flush()

    def told():
        alerts = [alert for alert in fleet.notifications if alert["labels"]["alertname"] == "LoopGuardBudgetExhausted"]
        assert {alert["labels"]["gen_ai_agent_name"] for alert in alerts} == {"lavish"}

    eventually(told)


def test_killing_a_replica_loses_no_span_and_is_reported(processes):
    # The dead replica's queue is to overflow, as it would in a long outage.
    small_queue = {"exporters::otlp_grpc/loop_guard_0::sending_queue::queue_size": 100_000}
    fleet = deploy(processes, "serve scraped", changes=small_queue)
    victim, survivor = fleet.replicas
    shop = fleet.application("shop")
    for number in range(200):
        if number == 10:
            victim.process.kill()
        shop.run("buyer", STUCK)
        shop.flush()

    def carried_on():
        assert fleet.backend.span_ids() == sorted(shop.span_ids)
        assert fleet.prometheus.total(f'loop_guard_loops_total{{instance="{survivor.metrics}"}}') == 100
        down = [alert["labels"] for alert in fleet.notifications if alert["labels"]["alertname"] == "LoopGuardDown"]
        assert {labels["instance"] for labels in down} == {victim.metrics}

    eventually(carried_on)
    assert "sending queue is full" in fleet.collector.log.read_text()
