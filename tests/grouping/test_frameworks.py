"""Structures of real frameworks, with scripted models: approvals, maps over items, and samples."""

import uuid
from typing import TypedDict

import pytest

pytest.importorskip("langchain")
pytest.importorskip("openinference.instrumentation.langchain")
pytest.importorskip("pydantic_ai")

import pydantic_ai
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command
from openinference.instrumentation.langchain import LangChainInstrumentor
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from tests.grouping.compositions import ITEMS
from tests.processor.test_message_calls import found
from tests.support.rig import Rig


class Model(BaseChatModel):
    calls: int = 0
    """It asks for the policy this many times, and then answers."""
    _llm_type = "scripted"

    def bind_tools(self, *_, **__):
        return self

    def _generate(self, messages, *_, **__):
        asks = sum(message.type == "tool" for message in messages) < self.calls
        calls = [{"id": f"call_{uuid.uuid4().hex}", "name": "get_policy", "args": {}}] if asks else []
        return ChatResult(generations=[ChatGeneration(message=AIMessage("" if asks else "Yes.", tool_calls=calls))])


@tool
def get_policy() -> str:
    """Gives the policy on returns."""
    return "Refunds are given within 30 days."


class Count(TypedDict):
    done: int


def run_graph(work, steps):
    def step(state):
        work(state["done"])
        return {"done": state["done"] + 1}

    graph = StateGraph(Count).add_node("step", step).add_edge(START, "step")
    graph.add_conditional_edges("step", lambda state: "step" if state["done"] < steps else END)
    graph.compile().invoke({"done": 0})


@pytest.fixture
def rig(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    rig = Rig()
    LangChainInstrumentor().instrument(tracer_provider=rig.provider)
    yield rig
    LangChainInstrumentor().uninstrument()


@pytest.mark.parametrize(("users", "calls", "loops"), [(1, 8, 1), (6, 2, 0)])
def test_a_run_of_langgraph_goes_on_after_each_approval(rig, users, calls, loops):
    approval = HumanInTheLoopMiddleware({"get_policy": True})
    agent = create_agent(Model(calls=calls), [get_policy], checkpointer=InMemorySaver(), middleware=[approval])
    threads = [{"configurable": {"thread_id": f"thread {number}"}} for number in range(users)]
    for given in [{"messages": [("user", "Can I?")]}] + [Command(resume={"decisions": [{"type": "approve"}]})] * calls:
        for thread in threads:
            agent.invoke(given, thread)
    assert rig.total("loop_guard.runs") == users
    assert found(rig) == (users * calls, loops)


def test_a_run_of_pydantic_ai_goes_on_after_each_approval(rig):
    def respond(messages, info):
        return ModelResponse([ToolCallPart("refund", {}) if len(messages) < 16 else TextPart("Sorry.")])

    traced = Instrumentation(pydantic_ai.InstrumentationSettings(tracer_provider=rig.provider))
    outputs = [str, pydantic_ai.DeferredToolRequests]
    agent = pydantic_ai.Agent(FunctionModel(respond), name="clerk", output_type=outputs, capabilities=[traced])
    agent.tool_plain(lambda: "The merchant's key has expired.", name="refund", requires_approval=True)
    result = agent.run_sync("Refund it.")
    while not isinstance(result.output, str):
        approvals = {call.tool_call_id: True for call in result.output.approvals}
        approved = pydantic_ai.DeferredToolResults(approvals=approvals)
        result = agent.run_sync(message_history=result.all_messages(), deferred_tool_results=approved)
    assert rig.total("loop_guard.runs") == 1
    assert found(rig) == (8, 1)


def test_a_chain_that_is_mapped_over_items_may_make_one_lookup_for_each(rig):
    with_policy = RunnablePassthrough.assign(policy=lambda _: get_policy.invoke({}))
    chain = with_policy | ChatPromptTemplate([("user", "{policy} And my {item}?")]) | Model()
    chain.map().invoke([{"item": item} for item in ITEMS], {"max_concurrency": 1})
    assert found(rig) == (len(ITEMS), 0)


@pytest.mark.parametrize(("samples", "steps", "loops"), [(5, 1, 0), (1, 5, 1)])
def test_an_agent_may_be_sampled_within_one_step_of_a_graph(rig, samples, steps, loops):
    agent = create_agent(Model(calls=1), [get_policy], name="support")
    run_graph(lambda _: [agent.invoke({"messages": [("user", "Can I?")]}) for _ in range(samples)], steps)
    assert found(rig) == (5, loops)


def test_prompts_differ_wherever_their_item_stands(rig):
    def grade(number):
        Model().invoke([("user", f"All about the {ITEMS[number]}"), ("user", "Be strict."), ("user", "Is it apt?")])

    run_graph(grade, len(ITEMS))
    assert found(rig) == (0, 0)
