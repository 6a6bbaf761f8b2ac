"""What the recordings of AutoGen, DSPy, Haystack, Mastra, OpenLIT and Semantic Kernel do not show by their verdicts."""

import pytest

from otel_loop_guard.dialects import autogen, claude_agent_sdk, dspy, haystack, mastra, openlit
from otel_loop_guard.dialects.facts import Call, Handoff, Ignored, ModelReply, Pause, Prompt, Usage
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.guard.content import CUT
from tests.dialects.recordings import FOLDER, audit, replayed, spans_of

TEAM = "1e7c2d23-413f-454e-b21c-118a2f4ea166"


def span(scope, name, attributes):
    return Record(1, 2, 3, name, 10, 20, attributes, scope=scope)


def tool(scope, args="{}", result="ok", **more):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "search",
        "gen_ai.tool.call.arguments": args,
        "gen_ai.tool.call.result": result,
    }
    return span(scope, "execute_tool search", attributes | more)


@pytest.mark.parametrize(
    ("stack", "switch"),
    [("autogen", "add openinference-instrumentation-autogen"), ("semantic-kernel", "DIAGNOSTICS_SENSITIVE=true")],
)
def test_the_switch_is_the_stacks_own(stack, switch):
    [warning] = audit(FOLDER / stack / "nocontent.jsonl.gz")["warnings"]
    assert switch in warning["message"]
    assert "SPAN_ONLY" not in warning["message"]


@pytest.mark.parametrize(
    ("stack", "agent"),
    [
        ("autogen-openinference", "assistant"),
        ("claude-agent-sdk-openinference", "ClaudeAgentSDK"),
        ("dspy-openinference", "ReAct"),
        ("langchain-openlit", "assistant"),
    ],
)
def test_the_agent_has_its_name(stack, agent):
    assert [run["agent"] for run in audit(FOLDER / stack / "stuck.jsonl.gz")["runs"] if run["loops"]] == [agent]


@pytest.mark.parametrize(("description", "kind"), [("Handoff to tech.", Handoff), ("Moves money.", Call)])
def test_autogen_tells_a_handoff_from_a_tool_of_that_name(description, kind):
    named = {"gen_ai.tool.name": "transfer_to_tech", "gen_ai.tool.description": description}
    assert type(autogen.read(tool("autogen-core", **named))) is kind


def test_autogen_ties_a_teams_turns_to_its_task():
    task = span("autogen SingleThreadedAgentRuntime", f"autogen send SwarmGroupChatManager_{TEAM}.({TEAM})-A", {})
    turn = span("autogen-core", "", {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.id": f"a_{TEAM}/{TEAM}"})
    assert type(autogen.read(task)) is Prompt
    assert autogen.read(task).session == autogen.read(turn).session == TEAM


def test_an_autogen_ping_pong_is_found_though_each_turn_is_a_trace_of_its_own():
    [run] = audit(FOLDER / "autogen/pingpong.jsonl.gz")["runs"]
    assert [(loop["code"], loop["level"]) for loop in run["loops"]] == [("CYCLE_DETECTED", "agent")]
    assert replayed("autogen/pingpong.jsonl.gz").codes() == ["CYCLE_DETECTED"]


def test_a_question_to_the_user_is_no_call():
    attributes = {"openinference.span.kind": "TOOL", "tool.name": "AskUserQuestion"}
    assert type(claude_agent_sdk.read(span("", "AskUserQuestion", attributes))) is Ignored


def test_dspy_has_its_usage_in_a_repr():
    first = next(span for span in spans_of("dspy-openinference/stuck.jsonl.gz") if span.name == "LM.__call__")
    assert (dspy.read(first).model, dspy.read(first).usage) == ("m", Usage(665, 0, 20))


def test_haystack_marks_a_failure_with_a_tag():
    attributes = {"haystack.tool.name": "search", "haystack.tool.error": True}
    assert haystack.read(span("app", "haystack.agent.step.tool", attributes)).failed


@pytest.mark.parametrize("output", [None, 7, '{"replies": []}', '{"replies": [{"meta": {"mod'])
def test_a_haystack_model_call_counts_without_its_reply(output):
    fact = haystack.read(span("haystack", "haystack.agent.step.llm", {"haystack.agent.step.llm.output": output}))
    assert (type(fact), fact.usage, fact.output.requested) == (ModelReply, None, None)


@pytest.mark.parametrize("result", ['{"a":{"b":"[MaxDepth]"}}', '[1,2,"[…70 more items]"]'])
def test_what_mastra_shortens_is_not_compared(result):
    fact = mastra.read(tool("@mastra/otel-exporter", result=result))
    assert fact.result is CUT
    assert "serializationOptions" in fact.hint


@pytest.mark.parametrize(
    ("message", "result", "failed"),
    [
        ("content=\"it's\\nhere\" name='search' id='lc_1' tool_call_id='c1'", "it's\nhere", False),
        ("content=[{'type': 'text'}] name='search' tool_call_id='c1'", [{"type": "text"}], False),
        ("content='No such page' name='search' tool_call_id='c1' status='error'", "No such page", True),
        ("content='The start of a long pa...", CUT, False),
        ("content=42, length=7", "content=42, length=7", False),
    ],
)
def test_openlit_results_come_out_of_their_message(message, result, failed):
    fact = openlit.read(tool("openlit.instrumentation.langchain", "{'page': 1, 'all': True}", message))
    assert (fact.args, fact.result, fact.failed) == ({"page": 1, "all": True}, result, failed)


def test_an_interrupt_under_openlit_is_no_call():
    paused = tool("openlit.instrumentation.langchain", **{"error.type": "GraphInterrupt"})
    assert type(openlit.read(paused)) is Pause
