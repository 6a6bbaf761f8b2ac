"""What an operator of many services needs: releases, money, the cap on series, and logs that own up to gaps."""

import json
import os
import random
import time

import pytest
from opentelemetry.sdk.metrics import Counter, Histogram, MeterProvider, ObservableCounter
from opentelemetry.sdk.metrics.export import AggregationTemporality, InMemoryMetricReader
from opentelemetry.sdk.metrics.view import View
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import use_span

from otel_loop_guard import LoopGuardSpanProcessor
from otel_loop_guard.telemetry import catalog, gauges
from otel_loop_guard.telemetry.log import LimitedLog
from otel_loop_guard.telemetry.sdk import uncapped_views
from otel_loop_guard.telemetry.series import Cap, ReleaseSeries, Series
from tests.support.process import python
from tests.support.programs import need_module
from tests.support.rig import Rig, Script, wait_until

SECOND = 10**9
PRICES = {"own-*": {"input": 2.0, "output": 10.0}}
USAGE = {"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 100}
NAMES = catalog.AGENT, catalog.TOOL, "otel.metric.overflow"
GEVENT = """
import time
from tests.support.rig import Rig
rig = Rig(on_decision=lambda decision: decision.allowed or time.sleep(0.1))
import gevent.monkey
gevent.monkey.patch_all(ssl=False)

def agent():
    with rig.agent():
        rig.turns(3)

gevent.joinall([gevent.spawn(agent) for _ in range(20)])
print(rig.total("loop_guard.loops"))
"""


def service(rig, name, **resource):
    """Another service whose spans reach the rig's processor."""
    provider = TracerProvider(resource=Resource({"service.name": name, **resource}), shutdown_on_exit=False)
    provider.add_span_processor(rig.processor)
    return Script(provider.get_tracer("test"))


def stuck(script, model="own-large", usage=USAGE):
    """Four of five turns are wasted. Each model call takes two seconds."""
    chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": model, **usage}
    chat |= {"gen_ai.conversation.id": "chat-7", "user.id": "user-3"}
    with script.agent() as root:
        for start in range(SECOND, 15 * SECOND, 3 * SECOND):
            script.tracer.start_span("chat", attributes=chat, start_time=start).end(start + 2 * SECOND)
            script.tool(start=start + 2 * SECOND, end=start + 3 * SECOND)
    return root


def values(rig, name):
    return {tuple(point.attributes.values()): point.value for point in rig.points(f"loop_guard.{name}")}


def test_a_loop_names_its_release_its_user_and_its_cost():
    rig = Rig(prices=PRICES)
    stuck(service(rig, "desk", **{"service.version": "2.0", "deployment.environment.name": "prod"}))
    assert values(rig, "release.runs") == {("desk", "2.0", "prod", "own-large", "stuck"): 1}
    assert values(rig, "wasted.model_duration") == {("desk", "assistant", "own-large"): 8}
    assert values(rig, "wasted.cost") == {("desk", "assistant", "own-large"): pytest.approx(0.012)}
    assert values(rig, "service.records") == {("desk", "model"): 5, ("desk", "tool"): 5, ("desk", "agent"): 1}

    [decision], [run] = rig.events(), rig.events("loop_guard.run")
    for event, declared in ((decision, catalog.DECISION_EVENT), (run, catalog.RUN_EVENT)):
        who = catalog.VERSION, catalog.ENVIRONMENT, catalog.MODEL, catalog.CONVERSATION, catalog.USER
        assert [event.attributes[name] for name in who] == ["2.0", "prod", "own-large", "chat-7", "user-3"]
        assert event.attributes.keys() <= declared.attributes.keys()
    assert (decision.attributes["loop_guard.evidence"], decision.attributes["loop_guard.level"]) == ("exact", "tool")
    assert run.attributes["loop_guard.wasted.cost"] == pytest.approx(0.012)
    assert run.attributes["loop_guard.wasted.model_duration"] == 8


@pytest.mark.parametrize(("model", "usage"), [("unlisted", USAGE), ("own-large", {})])
def test_an_unknown_cost_is_left_out(model, usage):
    rig = Rig(prices=PRICES)
    stuck(rig, model, usage)
    assert values(rig, "wasted.model_duration") == {("shop", "assistant", model): 8}
    assert values(rig, "wasted.cost") == {}
    assert "loop_guard.wasted.cost" not in rig.events("loop_guard.run")[0].attributes


def test_the_ten_oldest_stuck_runs_are_listed_with_their_traces(monkeypatch):
    rig = Rig()
    roots = [rig.tracer.start_span("request") for _ in range(12)]
    for root in roots:
        with use_span(root):
            rig.turns(3)
    assert values(rig, "stuck.age") == {}

    monkeypatch.setattr(gauges, "monotonic", lambda: time.monotonic() + 61)
    listed = values(rig, "stuck.age")
    assert listed.keys() == {("shop", "unknown", "search", f"{root.context.trace_id:032x}") for root in roots[:10]}
    assert min(listed.values()) > 61
    for root in roots:
        root.end()
    assert values(rig, "stuck.age") == {}


def test_new_stuck_runs_are_listed_after_more_than_the_sdk_would_remember(monkeypatch):
    monkeypatch.setattr(gauges, "monotonic", lambda: time.monotonic() + 61)
    monkeypatch.setattr(gauges, "_MOST_STUCK_SERIES", 3)
    if not uncapped_views():
        pytest.skip("this SDK has no limit on series")
    reader, tracers = InMemoryMetricReader(), TracerProvider(shutdown_on_exit=False)
    meters = MeterProvider([reader], views=[View(instrument_name="*.stuck.age", aggregation_cardinality_limit=6)])
    tracers.add_span_processor(LoopGuardSpanProcessor(meter_provider=meters))
    script = Script(tracers.get_tracer("test"))
    for _ in range(10):
        with script.agent() as root:
            script.turns(3)
            [point] = collected(reader)["loop_guard.stuck.age"]
            assert point.attributes["trace_id"] == f"{root.context.trace_id:032x}"


def test_forty_services_fit_at_the_defaults():
    rig = Rig(keep_spans=False)
    for number in range(40):
        script = service(rig, f"team {number}")
        for agent in ("planner", "writer", "critic"):
            for tool in "abcdefgh":
                with script.agent(agent):
                    for _ in range(3):
                        script.tool(tool)
    points = [point for metric in rig.metrics().values() for point in metric.data.data_points]
    assert not [point for point in points if {"_other", True} & {*map(point.attributes.get, NAMES)}]
    assert sum(value == 1 for value in values(rig, "loops").values()) == 960
    assert rig.total("loop_guard.evictions") == 0
    rig.processor.shutdown()


def test_overflow_keeps_the_service_and_is_reported(caplog):
    rig = Rig(max_series=20)
    for number in range(30):
        script = service(rig, f"team {number}")
        with script.agent():
            script.turns(3)
    rig.processor.shutdown()
    for name, each in (("tool_calls", 3), ("loops", 1), ("runs", 1), ("wasted.calls", 2)):
        assert [rig.total(f"loop_guard.{name}", service=f"team {number}") for number in (0, 29)] == [each, each]
    assert rig.total("loop_guard.tool_calls", service="team 29", agent="_other", tool="_other") == 3
    assert rig.total("loop_guard.evictions", reason="series") > 0
    assert caplog.text.count("The metric loop_guard.tool_calls is near its cap of 20 series") == 1


@pytest.mark.parametrize("seed", range(5))
def test_one_service_stays_within_any_cap_and_loses_no_count(seed):
    rng = random.Random(seed)
    series = Series(catalog.TOOL_CALLS, Cap(rng.randint(100, 400)))
    for _ in range(2000):
        labels = "shop", f"agent {rng.randrange(60)}", f"tool {rng.randrange(60)}", rng.choice(["full", "none"])
        series.start_at_zero(labels)
        series.add(labels)
    assert len(series) <= series.cap.max_series
    assert sum(series.values()) == 2000


def test_old_releases_make_room_for_new_ones(monkeypatch):
    releases = ReleaseSeries(catalog.RELEASE_RUNS, Cap(20))
    for day in range(100):
        monkeypatch.setattr("otel_loop_guard.telemetry.series.monotonic", lambda day=day: day * 24 * 3600)
        releases.add(("shop", f"1.{day}", None, None, "clean"), 5)
        shown = {seen.attributes[catalog.VERSION]: seen.value for seen in releases.observe(None)}
    assert shown == {f"1.{day}": 5 for day in range(90, 100)}
    releases.add(rolled_back := ("shop", "1.3", None, None, "clean"))
    assert releases[rolled_back] == 6


def test_max_series_can_pass_the_sdks_own_limit():
    reader, tracers = InMemoryMetricReader(), TracerProvider(shutdown_on_exit=False)
    meters = MeterProvider([reader], views=uncapped_views())
    tracers.add_span_processor(LoopGuardSpanProcessor(meter_provider=meters, max_series=2500))
    for number in range(2100):
        Script(tracers.get_tracer("test")).tool(f"tool {number}")
    assert len({point.attributes[catalog.TOOL] for point in collected(reader)["loop_guard.tool_calls"]}) == 2100


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (None, ("are not recorded", "To record them")),
        ("[REDACTED]", ("are hidden", "scrubber")),
        ('{"articles": [{"title": "Ref', ("are cut off", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT")),
        ("<bytes>", ("are images or bytes", "digest")),
    ],
)
def test_each_blind_service_is_warned_of_once_with_the_cause(caplog, result, words):
    rig = Rig()
    for name in ("desk", "till"):
        for number in range(6):
            service(rig, name).tool(args={"page": number}, result=result)
    assert [message.split()[6] for message in caplog.messages] == ["desk", "till"]
    assert all(word in caplog.messages[0] for word in words)


def test_the_log_links_to_the_trace(caplog):
    root = stuck(Rig(trace_url='https://traces.example/?q={"id":"{trace_id}"}&at=100%'))
    assert caplog.messages[0].endswith(f'https://traces.example/?q={{"id":"{root.context.trace_id:032x}"}}&at=100%')


def test_warnings_left_out_are_counted_though_no_later_one_comes(caplog):
    log = LimitedLog(2, "loops", seconds=0.3)
    for number in range(5):
        log.warn("loop %d", number)
    wait_until(lambda: "3 more warnings of loops were not logged" in caplog.text)
    assert caplog.messages[:2] == ["loop 0", "loop 1"]


def test_warnings_left_out_are_counted_at_shutdown(caplog):
    rig = Rig()
    for _ in range(23):
        stuck(rig)
    rig.processor.shutdown()
    assert len(caplog.messages) == 21
    assert caplog.messages[-1].startswith("3 more warnings of loops")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("temporality", [AggregationTemporality.CUMULATIVE, AggregationTemporality.DELTA])
def test_a_forked_child_starts_at_zero(temporality):
    reader = InMemoryMetricReader(dict.fromkeys((Counter, ObservableCounter, Histogram), temporality))
    tracers = TracerProvider(shutdown_on_exit=False)
    tracers.add_span_processor(LoopGuardSpanProcessor(meter_provider=MeterProvider([reader]), prices=PRICES))
    script = Script(tracers.get_tracer("test"))

    def totals():
        found = collected(reader).items()
        return {name: sum(point.sum if hasattr(point, "sum") else point.value for point in of) for name, of in found}

    stuck(script)
    one_run = totals()
    stuck(script)
    totals()
    stuck(script)  # The parent has yet to export this one.
    read, write = os.pipe()
    if not (child := os.fork()):
        try:
            fresh = totals()
            stuck(script)
            os.write(write, json.dumps([fresh, totals()]).encode())
        finally:
            os._exit(0)
    os.close(write)
    with os.fdopen(read) as pipe:
        fresh, later = json.load(pipe)
    os.waitpid(child, 0)
    assert set(fresh.values()) == {0}
    assert "loop_guard.loops" in fresh
    assert later == pytest.approx(one_run)


def test_a_provider_that_cannot_be_hashed_is_shared_like_any_other():
    class Unhashable(MeterProvider):
        __hash__ = None

    reader = InMemoryMetricReader()
    meters = Unhashable([reader], shutdown_on_exit=False)
    for _ in range(2):
        tracers = TracerProvider(shutdown_on_exit=False)
        tracers.add_span_processor(LoopGuardSpanProcessor(meter_provider=meters))
        Script(tracers.get_tracer("test")).tool()
    assert [point.value for point in collected(reader)["loop_guard.tool_calls"]] == [2]


def test_a_callback_that_yields_hides_no_other_greenlets_calls():
    need_module("gevent")
    assert python("-c", GEVENT).stdout.strip() == "20"


def collected(reader):
    [resource] = reader.get_metrics_data().resource_metrics
    return {metric.name: metric.data.data_points for scope in resource.scope_metrics for metric in scope.metrics}
