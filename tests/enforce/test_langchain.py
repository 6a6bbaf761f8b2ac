"""What is particular to a middleware that knows only the messages."""

import itertools

import pytest

from tests.enforce.stacks.script import NOTHING, NOTICE
from tests.support.programs import need_module

need_module("langchain")

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver

from otel_loop_guard.enforce.langchain import LoopGuardMiddleware
from tests.enforce.stacks import script
from tests.enforce.stacks.with_langchain import Stack, asking, transcript

_ids = (f"call_{n}" for n in itertools.count())


def turn(query="refunds", result=NOTHING, status="success"):
    call = {"id": next(_ids), "name": "search", "args": {"query": query}}
    return [AIMessage("", tool_calls=[call]), ToolMessage(result, tool_call_id=call["id"], status=status)]


def halts(*messages, **options):
    return LoopGuardMiddleware(mode="halt", **options).before_model({"messages": list(messages)}, None) is not None


def test_repeats_trips_at_three_identical_calls_whatever_they_returned():
    messages = [*turn(result="one"), *turn(result="two", status="error")]
    assert not halts(*messages, preset="repeats")
    assert halts(*messages, *turn(result="three"), preset="repeats")
    assert not halts(*messages, *turn(result="three"))


@pytest.mark.parametrize(
    ("between", "goes_on"),
    [
        (AIMessage("Let me try again."), True),
        (HumanMessage("Again, please."), False),
        (SystemMessage("Be brief."), False),
        (ToolMessage(NOTHING, tool_call_id="unpaired"), False),
    ],
)
@pytest.mark.parametrize("preset", ["repeats", "balanced"])
def test_what_ends_the_tail(between, goes_on, preset):
    assert halts(*turn(), *turn(), between, *turn(), preset=preset) is goes_on


def test_results_are_paired_by_id_and_not_by_position():
    def batch(number):
        calls = [{"id": next(_ids), "name": "status", "args": {"job": job}} for job in "ab"]
        results = ["first state", "second state"] if number % 2 else ["second state", "first state"]
        answers = [ToolMessage(result, tool_call_id=call["id"]) for call, result in zip(calls, results, strict=True)]
        return [AIMessage("", tool_calls=calls), *(answers if number % 2 else answers[::-1])]

    assert not halts(*batch(0), *batch(1), *batch(2))


def test_warn_fires_as_the_threshold_is_crossed_and_again_once_the_streak_is_rebuilt():
    warnings, messages, counts = [], [], []
    middleware = LoopGuardMiddleware(preset="repeats", on_warn=warnings.append)
    for query in "aaaaabaaaa":
        messages += turn(query)
        assert middleware.before_model({"messages": messages}, None) is None
        counts.append(len(warnings))
    assert counts == [0, 0, 1, 1, 1, 1, 1, 1, 2, 2]


def test_fresh_ids_of_content_blocks_hide_nothing():
    def blocks():
        image = {"type": "image", "url": "chart.png", "id": next(_ids)}
        return turn(result=[{"type": "text", "text": NOTHING, "id": next(_ids)}, image])

    assert halts(*blocks(), *blocks(), *blocks())


def test_repeated_calls_to_a_tool_that_does_not_exist_are_caught(monkeypatch):
    monkeypatch.setitem(script.SCRIPTS, "inventing", lambda results, prompt: [("teleport", {"n": len(results)})])
    warnings = []
    assert Stack({"mode": "halt", "on_warn": warnings.append}).run("inventing").output.startswith(NOTICE)
    assert [(decision.code, decision.tool) for decision in warnings] == [("ERROR_LOOP", "teleport")]


def test_a_new_instance_takes_up_a_restored_checkpoint():
    saver, thread = InMemorySaver(), {"configurable": {"thread_id": "1"}}
    first = Stack({"mode": "halt"}, checkpointer=saver, interrupt_after=["tools"])
    first.agent.invoke(asking("stuck"), thread)
    first.agent.invoke(None, thread)
    second = Stack({"mode": "halt"}, checkpointer=saver)
    assert transcript(second.agent.invoke(None, thread)).output.startswith(NOTICE)
    assert (first.world.bodies.total(), second.world.bodies.total()) == (2, 1)

    second.agent.invoke(asking("stuck"), thread)  # A new message is a new run.
    assert second.world.bodies.total() == 4
