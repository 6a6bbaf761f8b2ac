"""What is particular to a middleware that knows only the messages."""

import gc
import itertools
from contextlib import nullcontext, suppress

import pytest

from otel_loop_guard import Enforcer, LoopDetected
from tests.enforce.stacks.script import NOTHING, NOTICE
from tests.support.programs import need_module
from tests.support.rig import Rig

need_module("langchain")

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, before_model
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from otel_loop_guard.enforce.langchain import LoopGuardMiddleware
from tests.enforce.stacks import script
from tests.enforce.stacks.with_langchain import Stack, asking, transcript

_ids = (f"call_{n}" for n in itertools.count())


def turn(query="refunds", result=NOTHING, status="success"):
    call = {"id": next(_ids), "name": "search", "args": {"query": query}}
    return [AIMessage("", tool_calls=[call]), ToolMessage(result, tool_call_id=call["id"], status=status)]


def halts(*messages, **options):
    """Says whether an agent that is resumed with these messages is halted before its model is asked."""
    model = GenericFakeChatModel(messages=iter(["Done."]))
    agent = create_agent(model, middleware=[LoopGuardMiddleware(mode="halt", **options)])
    return agent.invoke({"messages": list(messages)})["messages"][-1].text.startswith(NOTICE)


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


def test_warn_fires_as_the_threshold_is_crossed_and_again_once_the_streak_is_rebuilt(monkeypatch):
    warnings, counts, queries = [], [], "aaaaabaaaa"

    def reply(results, prompt):
        counts.append(len(warnings))
        return [("search", {"query": queries[len(results)]})] if len(results) < len(queries) else script.DONE

    monkeypatch.setitem(script.SCRIPTS, "streaks", reply)
    Stack({"preset": "repeats", "on_warn": warnings.append}).run("streaks")
    assert counts[1:] == [0, 0, 1, 1, 1, 1, 1, 1, 2, 2]


def test_a_hosted_tool_between_two_calls_may_have_been_progress():
    def searching():
        asking, answer = turn()
        asking.content = [{"type": "server_tool_call", "id": next(_ids), "name": "web_search", "args": {}}]
        return asking, answer

    assert halts(*turn(), *turn(), *turn())
    assert not halts(*turn(), *searching(), *searching())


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


@pytest.mark.parametrize("mode", ["warn", "block", "halt"])
def test_it_adds_no_step_to_the_graph(mode):
    def steps(stack):
        return [list(update) for update in stack.agent.stream(asking("twice"), {"recursion_limit": 6})]

    assert steps(Stack({"mode": mode})) == steps(Stack())


def test_under_repeats_the_third_call_runs_and_then_the_run_trips():
    for mode in ("block", "halt"):
        stack = Stack({"mode": mode, "preset": "repeats"})
        assert stack.run("polling").output.startswith(NOTICE)
        assert stack.world.bodies.total() == 3


def test_each_call_is_digested_once_however_long_the_run():
    digested = []
    Stack({"mode": "block", "result_signature": lambda result: digested.append(result) or result}).run("polling")
    assert len(digested) == script.TURNS


def following(*messages):
    class Model(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    return Model(messages=iter(messages))


def asks(tool, **args):
    return AIMessage("", tool_calls=[{"id": next(_ids), "name": tool, "args": args}])


@pytest.mark.parametrize("name", [None, "worker"])
@pytest.mark.parametrize("approving", [False, True])
def test_a_worker_that_shares_a_supervisors_history_begins_each_task_afresh(name, approving):
    world, tasks = script.World(), range(7)
    work = [message for _ in tasks for message in (asks("read_handbook"), AIMessage("Done."))]
    middleware = [LoopGuardMiddleware(mode="halt"), *[HumanInTheLoopMiddleware({"read_handbook": True})] * approving]
    graph = StateGraph(MessagesState)
    for task in tasks:
        call = asks("transfer_to_worker")
        handoff = [call, ToolMessage("Transferred.", tool_call_id=call.tool_calls[0]["id"])]
        graph.add_node(f"lead {task}", lambda state, handoff=handoff: {"messages": handoff})
        graph.add_node(
            f"work {task}", create_agent(following(*work[2 * task :]), world.tools(), name=name, middleware=middleware)
        )
        graph.add_edge(f"work {task - 1}" if task else START, f"lead {task}").add_edge(f"lead {task}", f"work {task}")
    graph, thread = graph.compile(InMemorySaver()), {"configurable": {"thread_id": "1"}}
    state = graph.invoke(asking("Do each task."), thread)
    while "__interrupt__" in state:
        state = graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), thread)
    assert world.bodies.total() == 7
    assert NOTICE not in str(state)


def test_an_agent_that_hands_off_and_is_started_again_begins_afresh():
    def hand_back(runtime: ToolRuntime):
        """Hands back."""
        answer = ToolMessage("Handed back.", tool_call_id=runtime.tool_call_id)
        return Command(goto="lead", graph=Command.PARENT, update={"messages": [*runtime.state["messages"], answer]})

    def lead(state):
        return Command(
            goto="worker" if world.bodies.total() < 6 else END, update={"messages": [AIMessage("Next.", name="lead")]}
        )

    world, work = script.World(), [asks(tool) for _ in range(6) for tool in ("read_handbook", "hand_back")]
    tools, middleware = [*world.tools(), hand_back], [LoopGuardMiddleware(mode="halt")]
    worker = create_agent(following(*work), tools, name="worker", middleware=middleware, checkpointer=True)
    graph = StateGraph(MessagesState).add_node(lead).add_node("worker", worker).add_edge(START, "lead")
    state = graph.compile(InMemorySaver()).invoke(asking("Do each task."), {"configurable": {"thread_id": "1"}})
    assert world.bodies.total() == 6
    assert NOTICE not in str(state)


def test_a_loop_whose_every_call_is_approved_is_reported_once():
    def pay() -> str:
        """Pays."""
        interrupt("May I?")
        return NOTHING

    rig, thread = Rig(processor=False), {"configurable": {"thread_id": "1"}}
    model, guard = following(*(asks("pay") for _ in range(9))), LoopGuardMiddleware(mode="block", **rig.providers)
    agent = create_agent(model, [pay], middleware=[guard], checkpointer=InMemorySaver())
    state = agent.invoke(asking("Pay."), thread)
    while "__interrupt__" in state:
        state = agent.invoke(Command(resume=True), thread)
    assert state["messages"][-1].text.startswith(NOTICE)
    assert (rig.total("loop_guard.tool_calls"), rig.total("loop_guard.loops")) == (7, 1)


@pytest.mark.parametrize("tools", [[], script.World().tools()], ids=["no tools", "tools"])
def test_structured_output_that_never_validates_is_halted_without_an_error(tools):
    class Answer(BaseModel):
        count: int

    model, guard = following(*(asks("Answer", count="many") for _ in range(3))), LoopGuardMiddleware(mode="halt")
    agent = create_agent(
        model, tools, response_format=ToolStrategy(Answer), middleware=[guard], checkpointer=InMemorySaver()
    )
    thread = {"configurable": {"thread_id": "1"}}
    state = agent.invoke(asking("How many?"), thread)
    assert state["messages"][-1].text.startswith(NOTICE)
    assert state.get("structured_response") is None

    model.messages = iter([asks("Answer", count="many"), asks("Answer", count=7)])
    assert agent.invoke(asking("Try again."), thread)["structured_response"] == Answer(count=7)


def test_a_run_that_raises_is_reported_once_it_is_let_go():
    rig = Rig(processor=False)
    stack = Stack(rig.providers)
    with suppress(GraphRecursionError):
        stack.agent.invoke(asking("stuck"), {"recursion_limit": 10})
    gc.collect()
    assert rig.total("loop_guard.runs", outcome="stuck") == 1


@pytest.mark.parametrize("processor", [False, True])
@pytest.mark.parametrize(("tasks", "calls", "made"), [(6, 1, 6), (1, 6, 3)], ids=["healthy", "stuck"])
def test_a_decorated_tool_finds_the_run_of_each_worker_from_its_span(tasks, calls, made, processor, request):
    instrumentor = need_module("opentelemetry.instrumentation.langchain").LangchainInstrumentor()
    rig, world = Rig(processor=processor), script.World()
    instrumentor.instrument(tracer_provider=rig.provider)
    request.addfinalizer(instrumentor.uninstrument)
    tools = [*map(Enforcer(mode="halt", **rig.providers).tool, world.tools())]
    graph = StateGraph(MessagesState)
    for task in range(tasks):
        model = following(*(asks("read_handbook") for _ in range(calls)), AIMessage(f"Task {task} is done."))
        graph.add_node(f"work{task}", create_agent(model, tools, name="worker"))
        graph.add_edge(f"work{task - 1}" if task else START, f"work{task}")
    with pytest.raises(LoopDetected) if calls > 1 else nullcontext():
        graph.compile().invoke(asking("Do each task."))
    assert world.bodies.total() == made


def test_a_batch_of_calls_that_give_commands_keeps_to_the_budget():
    made = []

    def note(word: str, runtime: ToolRuntime) -> Command:
        """Notes a word."""
        made.append(word)
        return Command(update={"messages": [ToolMessage(word, tool_call_id=runtime.tool_call_id)]})

    batch = AIMessage("", tool_calls=[asks("note", word=word).tool_calls[0] for word in "abcdefgh"])
    agent = create_agent(following(batch), [note], middleware=[LoopGuardMiddleware(mode="halt", max_calls=3)])
    assert "budget" in transcript(agent.invoke(asking("Go."), {"max_concurrency": 1})).output
    assert len(made) == 3


@pytest.mark.parametrize(("kind", "bodies"), [(HumanMessage, 6), (SystemMessage, 3)])
def test_a_users_message_in_the_middle_of_an_invocation_begins_afresh(kind, bodies):
    world, steer = script.World(), before_model(lambda state, runtime: {"messages": [kind("Once more.")]})
    model = following(*(asks("search", query="refunds") for _ in range(6)), AIMessage("Done."))
    create_agent(model, world.tools(), middleware=[steer, LoopGuardMiddleware(mode="halt")]).invoke(asking("Go."))
    assert world.bodies.total() == bodies


@pytest.mark.parametrize(("mode", "model_calls"), [("warn", script.TURNS + 1), ("block", 7), ("halt", 3)])
def test_an_instrumentation_that_wraps_every_middleware_hook_changes_no_verdict(mode, model_calls, request):
    instrumentor = need_module("opentelemetry.instrumentation.langchain").LangchainInstrumentor()
    rig = Rig(processor=False)
    instrumentor.instrument(tracer_provider=rig.provider)
    request.addfinalizer(instrumentor.uninstrument)
    stack = Stack({"mode": mode, **rig.providers})
    stack.run("stuck")
    assert (len(stack.world.inputs), rig.total("loop_guard.loops")) == (model_calls, 1)
