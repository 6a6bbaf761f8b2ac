from itertools import count

import pytest

from otel_loop_guard import Enforcer
from tests.enforce.stacks import need_framework
from tests.enforce.stacks.script import DONE, NOTHING, NOTICE, SCRIPTS, TURNS
from tests.support.rig import Rig

need_framework("strands")

from pydantic import BaseModel
from strands import tool
from strands.hooks import AfterToolCallEvent, BeforeToolCallEvent
from strands.multiagent import Swarm

from tests.enforce.stacks.with_strands import ScriptedModel, Stack


class Answer(BaseModel):
    count: int


def always(monkeypatch, name, args):
    monkeypatch.setitem(SCRIPTS, "always", lambda results, prompt: [(name, args)] if len(results) < TURNS else DONE)


@pytest.mark.parametrize(("name", "args"), [("teleport", {}), ("not a name!", {}), ("search", {"wrong": 1})])
def test_calls_that_cannot_be_made_are_a_loop(monkeypatch, name, args):
    always(monkeypatch, name, args)
    stack = Stack({"mode": "halt"})
    assert "same error" in stack.run("always").output
    assert len(stack.world.inputs) == 3


def test_an_agent_with_structured_output_is_halted_without_an_error():
    result = Stack({"mode": "halt"}).agent()("stuck", structured_output_model=Answer)
    assert (result.stop_reason, result.structured_output) == ("end_turn", None)
    assert str(result).startswith(NOTICE)


def test_a_healthy_agent_keeps_its_structured_output(monkeypatch):
    always(monkeypatch, "Answer", {"count": 7})
    assert Stack({"mode": "halt"}).agent()("always", structured_output_model=Answer).structured_output.count == 7


def test_each_message_to_one_agent_is_a_run_and_so_is_the_one_after_a_halt():
    agent = Stack({"mode": "halt"}).agent()
    outputs = [str(agent(prompt)) for prompt in ("twice", "twice", "stuck", "twice")]
    assert [output.startswith(DONE) for output in outputs] == [True, True, False, True]


def test_a_tool_that_the_application_calls_is_left_alone():
    agent = Stack({"mode": "halt"}).agent()
    assert [agent.tool.search(query="a")["content"] for _ in range(5)] == [[{"text": NOTHING}]] * 5


@pytest.mark.parametrize("mode", ["warn", "block", "halt"])
def test_a_call_that_is_interrupted_counts_once_it_is_made(mode):
    def ask(event):
        event.interrupt("approval")

    rig = Rig(processor=False)
    stack = Stack({"mode": mode, "max_calls": 2, **rig.providers})
    agent = stack.agent()
    agent.hooks.add_callback(BeforeToolCallEvent, ask)
    result = agent("twice")
    while result.stop_reason == "interrupt":
        result = agent([{"interruptResponse": {"interruptId": i.id, "response": "yes"}} for i in result.interrupts])
    assert str(result).startswith(DONE)
    assert stack.world.bodies.total() == rig.total("loop_guard.tool_calls") == 2


def test_a_decorated_tool_stays_halted_though_the_framework_swallows_the_exception(monkeypatch, request):
    always(monkeypatch, "lookup", {})
    stack, enforcer, made = Stack(), Enforcer(mode="halt"), []

    @tool
    @enforcer.tool
    def lookup() -> str:
        """Looks up."""
        made.append(1)
        return NOTHING

    stack.trace(Rig().provider, request.addfinalizer)
    stack.agent(tools=[lookup])("always")
    assert len(made) == 3


def test_a_run_goes_on_across_interrupts():
    stack = Stack({"mode": "halt"})
    agent = stack.agent()
    agent.hooks.add_callback(BeforeToolCallEvent, lambda event: event.interrupt("approval") and None)
    result = agent("stuck")
    while result.stop_reason == "interrupt":
        result = agent([{"interruptResponse": {"interruptId": i.id, "response": "yes"}} for i in result.interrupts])
    assert (str(result).startswith(NOTICE), stack.world.bodies.total()) == (True, 3)


def test_a_structured_output_is_not_refused(monkeypatch):
    steps = [[("read_handbook", {})], [("Answer", {"count": 7})]]
    monkeypatch.setitem(SCRIPTS, "counting", lambda results, prompt: steps[len(results)])
    agent = Stack({"mode": "halt", "max_calls": 1}).agent()
    assert agent("counting", structured_output_model=Answer).structured_output.count == 7


def test_a_call_is_judged_as_the_applications_hooks_leave_it(monkeypatch):
    always(monkeypatch, "job_status", {"job": "next"})
    stack, tries = Stack({"mode": "halt", "max_calls": TURNS}), count()

    def fill_in(event):
        event.tool_use = {**event.tool_use, "input": {"job": event.tool_use["toolUseId"]}}

    def retry(event):
        event.retry = next(tries) % 2 == 0

    agent = stack.agent()
    agent.hooks.add_callback(BeforeToolCallEvent, fill_in)
    agent.hooks.add_callback(AfterToolCallEvent, retry)
    assert str(agent("always")).startswith(DONE)
    assert stack.world.bodies.total() == 2 * TURNS


def swarm_of(stack, message, monkeypatch, guarded=("front", "billing")):
    """Each agent hands off to the other, with the next of these messages."""

    class Passing(ScriptedModel):
        def stream(self, messages, *args, **kwargs):
            self.world.inputs.append(str(messages))
            first = {"role": "user", "content": [{"text": f"passing {self.other}"}]}
            return super().stream([first, *messages[1:]], *args, **kwargs)

    def passing(results, prompt):
        return DONE if results else [("handoff_to_agent", {"agent_name": prompt.split()[1], "message": message()})]

    monkeypatch.setitem(SCRIPTS, "passing", passing)
    team = [(stack if name in guarded else Stack()).agent(name) for name in ("front", "billing")]
    for agent, other in zip(team, ("billing", "front"), strict=True):
        agent.model = Passing(stack.world)
        agent.model.other = other
    return Swarm(team)("Help me.")


@pytest.mark.parametrize(("mode", "processor"), [("block", False), ("halt", False), ("halt", True)])
def test_a_swarm_that_hands_off_back_and_forth_is_halted(mode, processor, monkeypatch, request):
    rig, warnings = Rig(processor=processor), []
    stack = Stack({"mode": mode, "on_warn": warnings.append, **rig.providers})
    stack.trace(rig.provider, request.addfinalizer)
    result = swarm_of(stack, lambda: "This one is yours.", monkeypatch)
    assert str(result.results[result.node_history[-1].node_id].result).startswith(NOTICE)
    assert (NOTICE in str(stack.world.inputs)) is (mode == "block")
    assert [(d.level, "front" in d.reason, "billing" in d.reason) for d in warnings] == [("agent", True, True)]
    assert (rig.total("loop_guard.loops"), rig.total("loop_guard.errors")) == (1, 0)


@pytest.mark.parametrize("guarded", [["front", "billing"], ["front"]])
def test_a_swarm_that_passes_on_something_new_or_unknown_goes_on(guarded, monkeypatch):
    tickets = count(step=len(guarded) - 1)
    result = swarm_of(Stack({"mode": "halt"}), lambda: f"Take ticket {next(tickets)}.", monkeypatch, guarded)
    assert len(result.node_history) == 20


def test_tokens_that_bedrock_counts_apart_as_cached_are_wasted_too(monkeypatch):
    usage = {"inputTokens": 30, "outputTokens": 10, "cacheReadInputTokens": 20_000, "totalTokens": 20_040}
    monkeypatch.setattr(ScriptedModel, "usage", usage)
    rig = Rig(processor=False)
    Stack({"mode": "halt", "meter_provider": rig.meter_provider}).run("stuck")
    assert rig.total("loop_guard.wasted.tokens") == 2 * 20_040
