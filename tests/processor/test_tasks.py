"""One answer to different tasks is no loop, wherever the telemetry holds the task. To one task, it is."""

import json

import pytest

from tests.dialects.test_messages import answer, user
from tests.processor.test_message_calls import model
from tests.support.rig import Rig

TICKETS = ["Parcel is lost", "Charged twice", "App crashes", "New address", "Lid is cracked", "No refund", "Cancel it"]
TOLD = pytest.mark.parametrize(("tickets", "loops"), [(TICKETS, 0), (TICKETS[:1] * 7, 1)], ids=["new", "the same"])


def in_the_system_prompt(rig, ticket):
    model(rig, [{"role": "system", "content": f"Classify: {ticket}"}], "billing")


def in_another_agents_message(rig, ticket):
    model(rig, [user("Classify what you are told."), answer(ticket)], "billing")


def before_a_fixed_question(rig, ticket):
    model(rig, [{"role": "system", "content": "Be brief."}, user(ticket), user("Which team is that for?")], "billing")


def in_a_second_prompt(rig, ticket):
    model(rig, [user("List the labels.")], "billing, other")
    model(rig, [user(ticket)], "billing")


def in_an_event_of_strands(rig, ticket):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.event.start_time": "now"}
    with rig.tracer.start_as_current_span("chat", attributes=attributes) as span:
        span.add_event("gen_ai.user.message", {"content": json.dumps([{"text": ticket}])})
        span.add_event("gen_ai.choice", {"finish_reason": "end_turn", "message": '[{"text": "billing"}]'})


@TOLD
@pytest.mark.parametrize(
    "ask",
    [
        in_the_system_prompt,
        in_another_agents_message,
        before_a_fixed_question,
        in_a_second_prompt,
        in_an_event_of_strands,
    ],
)
def test_a_classifier_that_gives_one_label(ask, tickets, loops):
    rig = Rig()
    with rig.agent("batch"):
        for ticket in tickets:
            with rig.agent("triage"):
                ask(rig, ticket)
    assert rig.total("loop_guard.loops") == loops


def test_tasks_that_are_hidden_equal_nothing_and_are_warned_of(caplog):
    rig = Rig()
    with rig.agent("batch"):
        for _ in TICKETS:
            with rig.agent("triage"):
                model(rig, [user("[REDACTED]")], "billing")
    assert rig.codes() == []
    assert "can go unseen" in caplog.text


@TOLD
def test_an_autogen_swarm_whose_words_are_only_in_the_whole_response(tickets, loops):
    rig, call = Rig(), "llm.output_messages.0.message.tool_calls.0.tool_call.function."
    tracer = rig.provider.get_tracer("openinference.instrumentation.autogen_agentchat")
    with rig.agent("swarm"):
        for ticket in tickets:
            for name, to, thought in ("desk", "expert", None), ("expert", "desk", f"Solved: {ticket}"):
                said = {call + "name": f"transfer_to_{to}", call + "arguments": "{}"}
                said |= {"openinference.span.kind": "LLM", "llm.output_messages.0.message.role": "assistant"}
                handoff = {"tool.name": f"transfer_to_{to}", "tool.description": f"Handoff to {to}."}
                with rig.agent(name):
                    tracer.start_span(
                        "create", attributes=said | {"output.value": json.dumps({"thought": thought})}
                    ).end()
                    tracer.start_span(f"{name}.handoff", attributes=handoff | {"openinference.span.kind": "TOOL"}).end()
    assert rig.total("loop_guard.loops") == loops


def test_a_group_chat_is_judged_although_a_model_picks_each_speaker():
    rig = Rig()
    with rig.agent("team"):
        for turn, (name, words) in enumerate([("host", "Thanks!"), ("guest", "You are welcome!")] * 7):
            model(rig, [user("Thanks! You are welcome! " * turn + "Who is next?")], name)
            with rig.agent(name):
                model(rig, [user("Go on.")], words)
    assert rig.codes() == ["CYCLE_DETECTED"]


@pytest.mark.parametrize(("step_of", "loops"), [(lambda branch: 1, 0), (lambda branch: branch, 1)])
def test_the_branches_of_one_step_of_a_graph_may_share_a_lookup(step_of, loops):
    rig = Rig()
    tracer = rig.provider.get_tracer("openinference.instrumentation.langchain")
    call = {"openinference.span.kind": "TOOL", "tool.name": "policy", "input.value": "{}", "output.value": "30 days"}
    with tracer.start_as_current_span("LangGraph"):
        for branch in range(7):
            metadata = json.dumps({"langgraph_step": step_of(branch), "langgraph_node": "branch"})
            with tracer.start_as_current_span("branch"):
                tracer.start_span("policy", attributes=call | {"metadata": metadata}).end()
    assert rig.total("loop_guard.loops") == loops
