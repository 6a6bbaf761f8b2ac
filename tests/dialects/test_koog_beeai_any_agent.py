"""Three frameworks that depart from their conventions, in spans written after their source."""

import json

import pytest

from otel_loop_guard.cli import main
from otel_loop_guard.dialects.facts import Usage
from otel_loop_guard.dialects.record import Record
from tests.dialects.facts import fact_of
from tests.support.traces import SECOND, START, otlp_lines

ANSWER = "No articles match that query."
KIND = "openinference.span.kind"


def koog(arguments, **more):
    return [{"gen_ai.tool.name": "search", "input.value": arguments, "output.value": ANSWER, **more}]


def koog_with_operation(arguments):
    return koog(arguments, **{"gen_ai.operation.name": "execute_tool"})


def any_agent_call(arguments):
    tool = {"gen_ai.tool.name": "search", "gen_ai.tool.args": arguments, "gen_ai.output": ANSWER}
    return [{"gen_ai.operation.name": "execute_tool", **tool}]


def beeai_events(arguments, outcome="success"):
    content = {"output.value": ANSWER} if outcome == "success" else {"exception.message": "The index is not available."}
    events = [
        {KIND: "AGENT", "target": "agent.react.update", "tool.name": "Search", "tool.parameters": arguments},
        {KIND: "TOOL", "target": "tool.web.search.start", "tool.parameters": arguments},
        {KIND: "TOOL", "target": f"tool.web.search.{outcome}", "tool.parameters": arguments, **content},
        {KIND: "TOOL", "target": "tool.web.search.finish"},
    ]
    return [event | {"traceId": "0cff2691"} for event in events]


def beeai_with_a_retry(arguments):
    call = {KIND: "TOOL", "tool.name": "search", "input.value": arguments, "output.value": ANSWER}
    return [call, {KIND: "TOOL", "input.value": "{}", "metadata.id": "e1", "metadata.path": "tool.search.retry"}]


@pytest.fixture
def report(tmp_path, capsysbinary):
    def report(steps, end=None):
        spans = []
        for number, attributes in enumerate(each for step in steps for each in step):
            start = START + number * SECOND // 10
            spans.append(Record(1, number + 2, 1, "span", start, end or start + 1000, attributes))
        (tmp_path / "spans").write_text(otlp_lines([spans]))
        assert main(["audit", str(tmp_path / "spans"), "--format", "json"]) == 0
        found = json.loads(capsysbinary.readouterr().out)
        loops = [(loop["code"], loop["tool"]) for run in found["runs"] for loop in run["loops"]]
        return found["summary"]["tool_calls"], found["summary"]["calls_without_content"], loops

    return report


@pytest.mark.parametrize("call", [koog, koog_with_operation, any_agent_call, beeai_events, beeai_with_a_retry])
def test_each_call_counts_once_and_with_its_content(report, call):
    assert report([call('{"q": "rain"}')] * 5) == (5, 0, [("STAGNANT_RESULT", "search")])
    assert report([call(f'{{"q": "{word}"}}') for word in ("rain", "snow")]) == (2, 0, [])


def test_beeai_events_that_all_end_with_the_trace_are_no_parallel_batch(report):
    failures = [beeai_events('{"q": "rain"}', "error")] * 5
    assert report(failures, end=START + 9 * SECOND) == (5, 0, [("ERROR_LOOP", "search")])


def test_any_agent_reports_the_cost_of_a_model_call_in_two_parts():
    counts = {"input_tokens": 269, "output_tokens": 16, "input_cost": 0.25, "output_cost": 0.5}
    attributes = {"gen_ai.operation.name": "call_llm", "gen_ai.output": "Hi"} | {
        f"gen_ai.usage.{key}": n for key, n in counts.items()
    }
    assert fact_of(Record(1, 2, 0, "call_llm", 1, 2, attributes)).usage == Usage(269, None, 16, 0.75)
