"""Handoffs, approvals, guardrails and the tools that are no functions, in the OpenAI Agents SDK."""

import asyncio
import json
from dataclasses import dataclass
from itertools import count

import pytest

from tests.enforce.stacks.script import DONE, NOTHING, NOTICE, World
from tests.support.process import program
from tests.support.programs import need_module
from tests.support.rig import Rig

agents = need_module("agents")

from openai.types import responses
from pydantic import BaseModel

from otel_loop_guard.enforce.openai_agents import guard_agent
from tests.enforce.stacks.with_openai_agents import Stack
from tests.frameworks.programs.openai_model import scripted_model

MODES = ["warn", "block", "halt"]
_ids = (f"call_{n}" for n in count())


class Answer(BaseModel):
    text: str


def following(*steps, inputs=None):
    """The model takes these steps, and the last for ever. A step is text or a (tool, arguments) call."""
    steps = list(steps)

    def reply(body):
        if inputs is not None:
            inputs.append(body["input"])
        step = steps.pop(0) if len(steps) > 1 else steps[0]
        return step if isinstance(step, str) else [(next(_ids), *step)]

    return scripted_model(reply)


def run(agent, given="Help me.", streamed=False, **options):
    async def finished():
        if not streamed:
            return await agents.Runner.run(agent, given, max_turns=30, **options)
        result = agents.Runner.run_streamed(agent, given, max_turns=30, **options)
        result.events = [event async for event in result.stream_events()]
        return result

    return asyncio.run(finished())


def desks(front, billing, tools=(), inputs=None):
    front = agents.Agent(name="front", model=following(*front, inputs=inputs))
    billing = agents.Agent(name="billing", model=following(*billing), tools=list(tools), handoffs=[front])
    front.handoffs.append(billing)
    return front, billing


TO_BILLING, TO_FRONT = ("transfer_to_billing", {}), ("transfer_to_front", {})


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(("mode", "processor"), [("block", False), ("halt", False), ("halt", True)])
def test_agents_that_hand_off_back_and_forth_are_halted(mode, processor, streamed, request):
    rig, warnings, inputs = Rig(processor=processor), [], []
    Stack().trace(rig.provider, request.addfinalizer)
    front, billing = desks([TO_BILLING], [TO_FRONT], inputs=inputs)
    for agent in (front, billing):
        guard_agent(agent, mode=mode, on_warn=warnings.append, **rig.providers)
    assert run(front, streamed=streamed).final_output.startswith(NOTICE)
    assert len(inputs) <= (4 if mode == "halt" else 6)
    assert (NOTICE in json.dumps(inputs)) is (mode == "block")
    assert [(d.level, "front" in d.reason, "billing" in d.reason) for d in warnings] == [("agent", True, True)]
    assert rig.total("loop_guard.loops") == rig.total("loop_guard.runs", outcome="halted") == 1
    assert rig.total("loop_guard.runs") == 1
    assert rig.total("loop_guard.errors") == 0


@pytest.mark.parametrize("guarded", [slice(1), slice(2)], ids=["one guarded", "both guarded"])
def test_a_relay_that_does_new_work_each_time_goes_on(guarded):
    world, work = World(), [("job_status", {"job": "copy"}), TO_FRONT] * 8
    team = desks([*[TO_BILLING] * 8, DONE], work, map(agents.function_tool, world.tools()))
    for agent in team[guarded]:
        guard_agent(agent, mode="halt")
    assert run(team[0]).final_output == DONE
    assert world.bodies.total() == 8


@pytest.mark.parametrize("streamed", [False, True])
def test_a_halt_passes_typed_guardrails_and_a_model_that_is_set_for_the_run(streamed):
    @agents.output_guardrail
    def polite(context, agent, output):
        return agents.GuardrailFunctionOutput(None, "rude" in output.text)

    stack = Stack({"mode": "halt"}, output_type=Answer, output_guardrails=[polite])
    config = agents.RunConfig(model=stack.agent.model, output_guardrails=[polite])
    stack.agent.model, session = None, agents.SQLiteSession("one")
    result = run(stack.agent, "stuck", streamed, run_config=config, session=session)
    assert result.final_output.startswith(NOTICE)
    assert NOTICE in str(asyncio.run(session.get_items())[-1])
    assert len(stack.world.inputs) == 3
    session.close()


def test_a_model_cannot_pass_a_guardrail_by_writing_the_guards_words():
    last_message = Stack({"mode": "halt"}).run("stuck").output
    never = agents.OutputGuardrail(lambda *_: agents.GuardrailFunctionOutput(None, True), "never")
    agent = guard_agent(agents.Agent(name="a", model=following(last_message), output_guardrails=[never]), mode="halt")
    with pytest.raises(agents.OutputGuardrailTripwireTriggered):
        run(agent)


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_an_approved_run_resumes_with_more_input(mode, saved):
    rig = Rig(processor=False)
    refund = agents.function_tool(lambda: "Refunded.", name_override="refund", needs_approval=True)
    agent = agents.Agent(name="assistant", model=following(("refund", {}), DONE), tools=[refund])
    state = run(guard_agent(agent, mode=mode, max_calls=1, **rig.providers)).to_state()
    if saved:
        state = asyncio.run(agents.RunState.from_string(agent, state.to_string()))
    state.approve(state.get_interruptions()[0])
    state.add_input("And send me a receipt.")
    assert run(agent, state).final_output == DONE
    assert (rig.total("loop_guard.tool_calls"), rig.total("loop_guard.errors")) == (1, 0)


def test_calls_of_a_tool_that_does_not_exist_are_a_loop():
    agent = guard_agent(agents.Agent(name="assistant", model=following(("teleport", {}))), mode="halt")
    config = agents.RunConfig(tool_not_found_behavior="return_error_to_model")
    assert "same error" in run(agent, run_config=config).final_output


def test_runs_that_share_a_context_wrapper_are_not_pooled(caplog):
    stack, wrapper = Stack({"mode": "halt"}), agents.RunContextWrapper(None)
    stack.agent.model = scripted_model(
        lambda body: DONE if len(body["input"]) > 3 else [(next(_ids), "read_handbook", {})]
    )

    async def together():
        return await asyncio.gather(*(agents.Runner.run(stack.agent, "Help.", context=wrapper) for _ in range(4)))

    assert [run(stack.agent, context=wrapper).final_output for _ in range(3)] == [DONE] * 3
    assert "not guarded" not in caplog.text
    assert [result.final_output for result in asyncio.run(together())] == [DONE] * 4
    assert "another run is using" in caplog.text


def test_a_context_wrapper_that_is_kept_after_an_error_begins_afresh():
    agent, wrapper = Stack({"mode": "halt"}).agent, agents.RunContextWrapper(None)
    agent.model = following(("read_handbook", {}))
    for _ in range(3):
        with pytest.raises(agents.MaxTurnsExceeded):
            asyncio.run(agents.Runner.run(agent, "Help.", context=wrapper, max_turns=2))


def approving(steps, **guard):
    refund = agents.function_tool(lambda: NOTHING, name_override="refund", needs_approval=True)
    return guard_agent(agents.Agent(name="assistant", model=following(*steps), tools=[refund]), **guard)


async def approved(agent, result, saved=True):
    state = await agents.RunState.from_string(agent, result.to_state().to_string()) if saved else result.to_state()
    state.approve(state.get_interruptions()[0])
    return state


@pytest.mark.parametrize(("saved", "streamed"), [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize(("mode", "asked"), [("warn", 12), ("block", 7), ("halt", 3)])
def test_a_run_goes_on_across_approvals(mode, asked, saved, streamed):
    rig, pauses = Rig(processor=False), 0
    result = run(agent := approving([*[("refund", {})] * 12, DONE], mode=mode, **rig.providers), streamed=streamed)
    while result.interruptions:
        result, pauses = run(agent, asyncio.run(approved(agent, result, saved)), streamed), pauses + 1
    assert pauses == rig.total("loop_guard.tool_calls") == asked
    assert rig.total("loop_guard.loops") == rig.total("loop_guard.runs") == 1


def test_one_state_that_is_resumed_many_times_at_once_is_not_pooled():
    paused = run(agent := approving([("refund", {}), DONE], mode="halt", max_calls=1))

    async def together():
        states = [await approved(agent, paused) for _ in range(4)]
        return await asyncio.gather(*(agents.Runner.run(agent, state) for state in states))

    assert [result.final_output for result in asyncio.run(together())] == [DONE] * 4


def test_a_refusal_that_becomes_the_output_passes_a_typed_guardrail():
    finish = agents.function_tool(lambda: Answer(text=DONE), name_override="finish")
    agent = agents.Agent(
        name="assistant",
        model=following(("read_handbook", {}), ("finish", {})),
        tools=[*map(agents.function_tool, World().tools()), finish],
        output_type=Answer,
        tool_use_behavior={"stop_at_tool_names": ["finish"]},
        output_guardrails=[agents.OutputGuardrail(lambda *given: agents.GuardrailFunctionOutput(given[2].text, False))],
    )
    assert run(guard_agent(agent, mode="halt", max_calls=1)).final_output.startswith(NOTICE)


def test_tools_of_one_name_in_different_namespaces_are_different_tools():
    save, spaces = agents.function_tool(lambda: "Saved.", name_override="save"), "abcdefghijkl"
    tools = [agents.tool_namespace(name=f"{space}_store", description="Stores.", tools=[save])[0] for space in spaces]
    fields = {"type": "function_call", "name": "save", "arguments": "{}"}
    model = Calling(responses.ResponseFunctionToolCall, lambda n: {**fields, "namespace": f"{spaces[n - 1]}_store"})
    assert run(guard_agent(agents.Agent(name="assistant", model=model, tools=tools), mode="halt")).final_output == DONE


# Tools that are no functions


class Calling(agents.Model):
    """It makes twelve calls of one kind. `fields` is given the call's number."""

    def __init__(self, kind, fields):
        self.kind, self.fields, self.inputs = kind, fields, []

    async def get_response(self, system_instructions, input, *args, **kwargs):
        self.inputs.append(json.dumps(input))
        number = len(self.inputs)
        text = responses.ResponseOutputText(type="output_text", text=DONE, annotations=[])
        item = responses.ResponseOutputMessage(
            id="m", type="message", role="assistant", status="completed", content=[text]
        )
        if number <= 12:
            item = self.kind(id=f"item_{number}", call_id=f"call_{number}", status="completed", **self.fields(number))
        return agents.ModelResponse([item], agents.Usage(), None)

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError


def shell(work):
    tool = agents.ShellTool(executor=lambda request: work())
    return (
        tool,
        responses.ResponseFunctionShellToolCall,
        lambda n: {"type": "shell_call", "action": {"commands": ["make"]}},
    )


def local_shell(work):
    async def executor(request):
        return work()

    action = {"type": "exec", "command": ["make"], "env": {}}
    kind = responses.response_output_item.LocalShellCall
    return agents.LocalShellTool(executor), kind, lambda n: {"type": "local_shell_call", "action": action}


def patch(work):
    class Editor:
        def update_file(self, operation):
            return work()

    operation = {"type": "update_file", "path": "a.py", "diff": "-a\n+b\n"}
    kind = responses.ResponseApplyPatchToolCall
    return agents.ApplyPatchTool(Editor()), kind, lambda n: {"type": "apply_patch_call", "operation": operation}


def custom(work):
    tool = agents.CustomTool("query", "Queries.", lambda context, text: work())
    return (
        tool,
        responses.ResponseCustomToolCall,
        lambda n: {"type": "custom_tool_call", "name": "query", "input": "all"},
    )


def computer(work):
    screen = [NOTHING]
    methods = dict.fromkeys(agents.Computer.__abstractmethods__)
    methods |= {"screenshot": lambda self: screen[-1], "type": lambda self, text: screen.append(work())}
    fields = {"type": "computer_call", "action": {"type": "type", "text": "refunds"}, "pending_safety_checks": []}
    tool = agents.ComputerTool(type("Screen", (agents.Computer,), methods)())
    return tool, responses.ResponseComputerToolCall, lambda n: fields


KINDS = [shell, local_shell, patch, custom, computer]


def run_with(kind, work, guard):
    tool, *call = kind(work)
    agent = agents.Agent(name="assistant", model=Calling(*call), tools=[tool])
    return run(guard_agent(agent, **guard) if guard else agent).final_output, agent.model.inputs


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("mode", "bodies"), [("warn", 12), ("block", 3), ("halt", 3)])
def test_each_kind_of_local_tool_is_judged(kind, mode, bodies):
    rig, made = Rig(processor=False), []
    output, inputs = run_with(kind, lambda: made.append(1) or NOTHING, {"mode": mode, **rig.providers})
    assert output.startswith(DONE if mode == "warn" else NOTICE)
    assert len(made) == bodies
    assert (NOTICE in inputs[-1]) is (mode == "block")
    assert (rig.codes(), rig.total("loop_guard.errors")) == (["STAGNANT_RESULT"], 0)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_local_tool_is_left_alone_within_its_budget(kind):
    def progress():
        world = World()
        return lambda: world.tools()[1]("copy")

    assert run_with(kind, progress(), {"mode": "block", "max_calls": 12}) == run_with(kind, progress(), None)
    made, work = [], progress()
    assert "budget" in run_with(kind, lambda: made.append(1) or work(), {"mode": "halt", "max_calls": 5})[0]
    assert len(made) == 5


@pytest.mark.parametrize("kind", [shell, patch, custom])
def test_a_local_tool_that_needs_approval_resumes_from_saved_state(kind):
    made = []
    tool, *call = kind(lambda: made.append(1) or NOTHING)
    tool.needs_approval = True
    agent = guard_agent(agents.Agent(name="assistant", model=Calling(*call), tools=[tool]), mode="halt")
    state = asyncio.run(agents.RunState.from_string(agent, run(agent).to_state().to_string()))
    state.approve(state.get_interruptions()[0])
    assert len(run(agent, state).interruptions) == len(made) == 1


def test_a_context_that_cannot_be_hashed_goes_unguarded_and_unharmed():
    @dataclass
    class Context(agents.RunContextWrapper):
        pass

    assert run(Stack({"mode": "halt"}).agent, "twice", context=Context(None)).final_output.startswith(DONE)


class Searching(agents.Model):
    """Each turn may use the hosted web search, and then makes one call. The eighth answers."""

    def __init__(self, tool, searches):
        self.tool, self.searches, self.turns = tool, searches, 0

    async def get_response(self, *args, **kwargs):
        self.turns += 1
        if self.turns == 8:
            return await following(DONE).get_response(*args, **kwargs)
        action = {"type": "search", "query": f"topic {self.turns}"}
        search = responses.ResponseFunctionWebSearch(id="ws", type="web_search_call", status="completed", action=action)
        call = responses.ResponseFunctionToolCall(
            type="function_call", call_id=next(_ids), name=self.tool, arguments="{}"
        )
        return agents.ModelResponse([search, call] if self.searches else [call], agents.Usage(), None)

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError


@pytest.mark.parametrize("searches", [False, True])
@pytest.mark.parametrize("tool", ["transfer_to_front", "check"])
def test_a_hosted_tool_may_have_been_progress(tool, searches):
    front, billing = desks([TO_BILLING], [], [agents.function_tool(lambda: NOTHING, name_override="check")])
    billing.model = Searching(tool, searches)
    for agent in (front, billing):
        guard_agent(agent, mode="halt")
    assert run(front).final_output.startswith(NOTICE) is not searches


@pytest.mark.parametrize(
    "change",
    [
        "del agents.run.run_single_turn",
        "agent_bindings.AgentBindings = dataclasses.make_dataclass('AgentBindings', ['public_agent', 'running_agent'])",
        "tool_execution._execute_tool_input_guardrails = lambda tool_context: None",
    ],
)
def test_an_sdk_that_cannot_be_enforced_on_is_refused_at_set_up(change):
    printed = program(f"""
        import dataclasses, agents
        from agents.run_internal import agent_bindings, tool_execution
        from otel_loop_guard.enforce.openai_agents import guard_agent
        {change}
        agent = agents.Agent(name="assistant")
        try:
            guard_agent(agent, mode="halt")
        except RuntimeError as error:
            print(agent.hooks, error)
        guard_agent(agent, mode="warn")
    """)
    assert printed.stdout.startswith("None openai-agents ")


@pytest.mark.parametrize("fault", ["raises", "is passed by"])
def test_a_halt_that_fails_later_is_logged_and_counted(fault, monkeypatch, caplog):
    rig = Rig(processor=False)
    check = agents.function_tool(lambda: NOTHING, name_override="check")
    agent = agents.Agent(name="assistant", model=following(*[("check", {})] * 5, DONE), tools=[check])
    guard_agent(agent, mode="halt", **rig.providers)
    if fault == "raises":
        monkeypatch.delattr("otel_loop_guard.enforce.openai_internals._LastMessage")
    else:
        monkeypatch.setattr("agents.run.run_single_turn", agents.run.run_single_turn.__wrapped__)
    assert run(agent).final_output == DONE
    assert rig.total("loop_guard.errors", reason="internal") > 0
    assert "contained an error" in caplog.text
