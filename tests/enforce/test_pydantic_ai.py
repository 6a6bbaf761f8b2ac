import asyncio

import pytest

from tests.enforce.stacks.script import NOTICE
from tests.support.programs import need_module
from tests.support.rig import Rig

need_module("pydantic_ai")

from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    ModelRetry,
    RunContext,
    UsageLimitExceeded,
    UsageLimits,
)
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturn
from pydantic_ai.models.function import FunctionModel

from otel_loop_guard.enforce.pydantic_ai import LoopGuardCapability
from tests.enforce.stacks import script
from tests.enforce.stacks.with_pydantic_ai import Stack


def always(monkeypatch, tool, args):
    monkeypatch.setitem(script.SCRIPTS, "always", lambda results, prompt: [(tool, args(len(results)))])


@pytest.mark.parametrize("how", ["run_async", "stream"])
def test_an_agent_with_structured_output_is_halted_without_an_error(how):
    stack = Stack({"mode": "halt"}, output_type=list[int])
    assert asyncio.run(getattr(stack, how)("stuck")).output.startswith(NOTICE)
    assert len(stack.world.inputs) == 3


def test_an_output_validator_does_not_send_a_halted_run_round_again():
    stack = Stack({"mode": "halt"})

    @stack.agent.output_validator
    def never(output: str) -> str:
        raise ModelRetry("Try harder.")

    assert stack.run("stuck").output.startswith(NOTICE)


def test_arguments_that_fail_validation_again_and_again_are_a_loop(monkeypatch):
    always(monkeypatch, "search", lambda n: {"wrong": 1})
    stack = Stack({"mode": "halt"}, retries=20)
    assert stack.run("always").output.startswith(NOTICE)
    assert len(stack.world.inputs) == 3


def test_a_suggestion_reaches_the_model_in_a_retry_and_in_a_tool_return(monkeypatch):
    always(monkeypatch, "lookup", lambda n: {"n": "how do refunds work" + "?" * n})

    def retrying(n: str):
        raise ModelRetry("The catalogue is locked by another user.")

    def returning(n: str):
        return ToolReturn(script.NOTHING, metadata={"n": n})

    for tool in (retrying, returning):
        stack = Stack({"mode": "block"}, retries=20)
        stack.agent.tool_plain(name="lookup")(tool)
        assert sum(NOTICE in result for result in stack.run("always").results.values()) == 3


def test_a_call_that_waits_for_approval_is_not_counted(monkeypatch):
    always(monkeypatch, "pay", lambda n: {})
    rig = Rig(processor=False)
    stack = Stack({"mode": "block", **rig.providers}, output_type=[str, DeferredToolRequests])
    stack.agent.tool_plain(name="pay", requires_approval=True)(lambda: "paid")
    assert isinstance(stack.run("always").output, DeferredToolRequests)
    assert rig.total("loop_guard.tool_calls") == 0


def test_a_run_that_raises_is_reported():
    rig = Rig(processor=False)
    with pytest.raises(UsageLimitExceeded):
        Stack(rig.providers).agent.run_sync("stuck", usage_limits=UsageLimits(request_limit=5))
    assert rig.total("loop_guard.runs", outcome="stuck") == 1
    assert rig.total("loop_guard.wasted.tokens") == 400


@pytest.mark.parametrize("mode", ["block", "halt"])
def test_calls_of_a_tool_that_does_not_exist_are_a_loop(monkeypatch, mode):
    always(monkeypatch, "teleport", lambda n: {})
    stack = Stack({"mode": mode}, retries=20)
    assert "teleport failed with the same error" in stack.run("always").output
    assert len(stack.world.inputs) == (3 if mode == "halt" else 7)
    assert (NOTICE in str(stack.world.inputs[-1])) is (mode == "block")


def rejecting(answers, guard, output_type=str):
    """The model gives these answers in turn, and a validator accepts only the word "final"."""
    answers, given = iter(answers), []

    def respond(messages, info):
        given.append(answer := next(answers))
        return ModelResponse(
            [ToolCallPart(info.output_tools[0].name, {"response": [answer]}) if info.output_tools else TextPart(answer)]
        )

    agent = Agent(
        FunctionModel(respond), output_type=output_type, retries=20, capabilities=[LoopGuardCapability(**guard)]
    )

    @agent.output_validator
    def check(output):
        if "final" not in output:
            raise ModelRetry("That is not what the customer asked for.")
        return output

    return agent.run_sync("Help me.").output, given


@pytest.mark.parametrize("output_type", [str, list[str]])
@pytest.mark.parametrize(("mode", "processor"), [("block", False), ("halt", False), ("halt", True)])
def test_an_output_that_is_rejected_again_and_again_is_a_loop(mode, processor, output_type, request):
    rig = Rig(processor=processor)
    Stack().trace(rig.provider, request.addfinalizer)
    output, given = rejecting(["Refunds take five days."] * 20, {"mode": mode, **rig.providers}, output_type)
    assert output.startswith(NOTICE)
    assert len(given) == (3 if mode == "halt" else 7)
    assert rig.total("loop_guard.loops") == rig.total("loop_guard.runs") == 1


@pytest.mark.parametrize("output_type", [str, list[str]])
def test_drafts_that_change_until_one_is_accepted_are_left_alone(output_type):
    drafts = [
        "Refunds take five days.",
        "Please send us the receipt.",
        "We pay by bank transfer.",
        "Call the shop.",
        "final",
    ]
    assert "final" in rejecting(drafts, {"mode": "halt"}, output_type)[0]


@pytest.mark.parametrize("mode", ["warn", "block", "halt"])
def test_an_approved_call_resumes_and_counts_once(monkeypatch, mode):
    monkeypatch.setitem(script.SCRIPTS, "paying", lambda results, prompt: script.DONE if results else [("pay", {})])
    rig = Rig(processor=False)
    agent = Stack({"mode": mode, "max_calls": 1, **rig.providers}, output_type=[str, DeferredToolRequests]).agent

    @agent.tool
    def pay(context: RunContext) -> str:
        if not context.tool_call_approved:
            raise ApprovalRequired
        return "Paid."

    paused = agent.run_sync("paying")
    approval = paused.output.build_results(approve_all=True)
    result = agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=approval)
    assert result.output.startswith(script.DONE)
    assert rig.total("loop_guard.tool_calls") == 1


def test_calls_that_time_out_are_a_loop(monkeypatch):
    async def fetch() -> str:
        await asyncio.Event().wait()

    always(monkeypatch, "fetch", lambda n: {})
    stack = Stack({"mode": "halt"}, retries=20)
    stack.agent.tool_plain(timeout=0.01)(fetch)
    assert "same error" in stack.run("always").output
    assert len(stack.world.inputs) == 6  # A timeout may pass, so it gets twice the tries.


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(("tool", "prompted"), [("pay", False), ("external", False), ("pay", True)])
def test_a_run_goes_on_across_deferred_calls_until_the_user_speaks(monkeypatch, tool, prompted, streamed):
    monkeypatch.setitem(script.SCRIPTS, "paying", script._for(6, lambda n, prompt: [(tool, {})]))
    rig = Rig(processor=False)
    agent = Stack({"mode": "halt", **rig.providers}, output_type=[str, DeferredToolRequests]).agent
    agent.tool_plain(name="pay", requires_approval=True)(lambda: script.NOTHING)

    @agent.tool_plain
    def external():
        raise CallDeferred

    async def run(*prompt, **options):
        if not streamed:
            return (result := await agent.run(*prompt, **options)).output, result.all_messages()
        async with agent.run_stream(*prompt, **options) as result:
            return await result.get_output(), result.all_messages()

    (output, history), pauses = asyncio.run(run("paying")), 0
    while isinstance(output, DeferredToolRequests):
        calls, pauses = {call.tool_call_id: script.NOTHING for call in output.calls}, pauses + 1
        results = output.build_results(approve_all=True, calls=calls)
        prompt = ["Once more."] if prompted else []
        output, history = asyncio.run(run(*prompt, message_history=history, deferred_tool_results=results))
    assert (pauses, output.startswith(NOTICE)) == ((6, False) if prompted else (3, True))
    assert rig.total("loop_guard.runs", outcome="halted") == rig.total("loop_guard.loops") == (not prompted)


def test_a_suggestion_reaches_the_model_beside_validation_errors(monkeypatch):
    always(monkeypatch, "search", lambda n: {"wrong": 1})
    stack = Stack({"mode": "block"}, retries=20)
    stack.run("always")
    assert NOTICE in str(stack.world.inputs[-1])


def test_the_users_signature_for_results_is_not_applied_to_a_models_words():
    drafts = ["Refunds take five days.", "Send us the receipt.", "We pay by bank transfer.", "Call the shop.", "final"]
    assert rejecting(drafts, {"mode": "halt", "result_signature": lambda result: "same"})[0] == "final"
