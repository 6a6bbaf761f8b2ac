"""Handoffs, pauses and the spans that hold a request are told from tool calls and agents."""

import json

import pytest

from otel_loop_guard.dialects.facts import AgentSpan, Call, Handoff, Pause
from otel_loop_guard.guard.content import UNKNOWN, parse
from tests.dialects.facts import fact_of, record
from tests.dialects.recordings import spans_of

COMMAND = {"graph": "__parent__", "update": {"messages": []}, "goto": "billing"}


def openinference(args, result, metadata=None, **fields):
    attributes = {
        "openinference.span.kind": "TOOL",
        "tool.name": "transfer_to_account",
        "input.value": json.dumps(args),
        "output.value": json.dumps(result),
        "metadata": json.dumps({"langgraph_node": "tools", **(metadata or {})}),
    }
    return fact_of(record(attributes, scope="openinference.instrumentation.langchain", **fields))


def openllmetry(args, result, metadata=None, **fields):
    attributes = {
        "traceloop.span.kind": "tool",
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "transfer_to_account",
        "gen_ai.tool.call.arguments": json.dumps({"input_str": str(args), "inputs": args}),
        "gen_ai.tool.call.result": json.dumps({"output": result}),
        **{f"traceloop.association.properties.{key}": value for key, value in (metadata or {}).items()},
    }
    return fact_of(record(attributes, **fields))


@pytest.mark.parametrize("tool", [openinference, openllmetry])
class TestLangGraph:
    def test_a_name_alone_makes_no_handoff(self, tool):
        assert type(tool({"amount": 5}, "Sent.")) is Call

    def test_a_command_within_the_graph_is_a_call(self, tool):
        assert type(tool({}, {**COMMAND, "graph": None})) is Call

    def test_a_command_to_the_parent_graph_is_a_handoff(self, tool):
        fact = tool({}, COMMAND)
        assert (type(fact), fact.note) == (Handoff, UNKNOWN)

    def test_a_handoff_keeps_what_it_passes_on(self, tool):
        assert parse(tool({"task": "refund"}, COMMAND).note) == {"task": "refund"}

    def test_metadata_shows_a_handoff_whose_result_is_hidden(self, tool):
        assert type(tool({}, "__REDACTED__", {"__handoff_destination": "billing"})) is Handoff

    @pytest.mark.parametrize(("raised", "kind"), [("langgraph.errors.GraphInterrupt", Pause), ("ValueError", Call)])
    def test_a_pause_is_no_call(self, tool, raised, kind):
        assert type(tool({}, None, events=[("exception", {"exception.type": raised})])) is kind


@pytest.mark.parametrize(("tracer", "team"), [("openinference", ["assistant", "billing"]), ("traceloop", [])])
def test_openai_agents_are_a_team_only_where_a_span_covers_one_request(tracer, team):
    stack = f"openai-agents-{tracer}"
    facts = [fact for span in spans_of(f"{stack}/handoff.jsonl.gz") if (fact := fact_of(span))]
    assert [fact.note for fact in facts if type(fact) is Handoff] == [UNKNOWN]
    assert [fact.agent for fact in facts if type(fact) is AgentSpan and fact.in_team] == team


@pytest.mark.parametrize(("nested", "is_request"), [({}, True), ({"gen_ai.workflow.nested": True}, False)])
def test_only_the_outermost_workflow_of_adk_is_a_request(nested, is_request):
    span = record({"gen_ai.operation.name": "invoke_workflow", **nested}, "invoke_workflow a", scope="gcp.vertex.agent")
    assert fact_of(span).is_request is is_request


@pytest.mark.parametrize(("status", "kind"), [("success", Handoff), ("error", Call)])
def test_a_handoff_that_strands_refuses_is_a_failed_call(status, kind):
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "handoff_to_agent"}
    assert type(fact_of(record({**tool, "gen_ai.tool.status": status}))) is kind
