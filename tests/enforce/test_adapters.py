"""What holds in every framework."""

import asyncio
import gc
from contextlib import suppress
from functools import partial

import pytest

from otel_loop_guard import Code, Enforcer, LoopDetected
from tests.enforce.stacks import PACKAGES, stack_class
from tests.enforce.stacks.script import DONE, NOTHING, NOTICE, TURNS, World, reply
from tests.support.rig import Rig

MODES = ["warn", "block", "halt"]


@pytest.fixture(params=PACKAGES)
def Stack(request):
    return stack_class(request.param)


@pytest.fixture(params=["run", "run_async", "stream"])
def play(request):
    def play(stack, prompt):
        result = getattr(stack, request.param)(prompt)
        transcript = result if request.param == "run" else asyncio.run(result)
        assert list(transcript.results) == transcript.calls, "every call must have its result"
        return transcript

    return play


@pytest.fixture
def rig():
    return Rig(processor=False)


def test_warn_reports_once_and_changes_nothing(Stack, play, rig):
    warnings = []
    guarded, bare = Stack({"on_warn": warnings.append, **rig.providers}), Stack()
    assert play(guarded, "stuck") == play(bare, "stuck")
    assert guarded.world.inputs == bare.world.inputs
    assert guarded.world.bodies.total() == TURNS
    assert [(d.code, d.tool, d.agent) for d in warnings] == [(Code.STAGNANT_RESULT, "search", "assistant")]
    assert rig.codes() == ["STAGNANT_RESULT"]
    assert rig.total("loop_guard.enforcements") == rig.total("loop_guard.enforcements", action="warn") == 1
    assert rig.total("loop_guard.tool_calls") == TURNS
    assert rig.total("loop_guard.wasted.calls") == TURNS - 1
    assert rig.total("loop_guard.runs") == rig.total("loop_guard.runs", outcome="stuck") == 1
    assert rig.total("loop_guard.run.active") == rig.total("loop_guard.errors") == 0


def test_halt_ends_the_run_with_a_message_and_no_further_model_call(Stack, play, rig):
    warnings = []
    stack = Stack({"mode": "halt", "on_warn": warnings.append, **rig.providers})
    transcript = play(stack, "stuck")
    assert stack.world.bodies.total() == len(stack.world.inputs) == 3
    assert list(transcript.results.values()) == [NOTHING] * 3
    assert transcript.output.startswith(NOTICE)
    assert transcript.output.endswith(warnings[0].reason)
    assert len(warnings) == rig.total("loop_guard.enforcements", action="halt") == 1
    assert rig.total("loop_guard.runs") == rig.total("loop_guard.runs", outcome="halted") == 1
    assert rig.total("loop_guard.errors") == 0


def test_block_answers_stale_calls_with_the_suggestion_and_then_halts(Stack, play, rig):
    warnings = []
    stack = Stack({"mode": "block", "on_warn": warnings.append, **rig.providers})
    transcript = play(stack, "stuck")
    assert stack.world.bodies.total() == 3
    assert list(transcript.results.values()) == [NOTHING] * 3 + [warnings[0].suggestion_detail] * 3 + [
        transcript.output
    ]
    assert len(warnings) == rig.total("loop_guard.loops") == 1
    assert rig.total("loop_guard.enforcements", action="block") == 3
    assert rig.total("loop_guard.enforcements", action="halt") == rig.total("loop_guard.runs", outcome="halted") == 1


def test_a_blocked_agent_that_changes_course_finishes_and_has_recovered(Stack, play, rig):
    stack = Stack({"mode": "block", **rig.providers})
    assert play(stack, "recovers").output.startswith(DONE)
    assert stack.world.bodies == {("search", "recovers"): 3, ("read_handbook",): 1}
    assert rig.total("loop_guard.runs") == rig.total("loop_guard.runs", outcome="recovered") == 1
    assert [event.attributes["loop_guard.outcome"] for event in rig.events("loop_guard.run")] == ["recovered"]


def test_new_calls_that_bring_nothing_run_with_the_suggestion_added(Stack, rig):
    stack = Stack({"mode": "block", "max_blocks": 2, **rig.providers})
    transcript = stack.run("rewording")
    results = list(transcript.results.values())
    assert stack.world.bodies.total() == len(results) < TURNS
    assert all(result.startswith(NOTHING) for result in results)
    assert [NOTICE in result for result in results[-4:]] == [False, True, True, False]
    assert transcript.output.startswith(NOTICE)
    assert rig.codes() == ["NO_PROGRESS"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("prompt", "bodies"), [("polling", TURNS), ("one_batch", 5), ("delegating", 8)])
def test_healthy_work_is_never_stopped(Stack, rig, mode, prompt, bodies):
    stack = Stack({"mode": mode, **rig.providers})
    transcript = stack.run(prompt)
    assert transcript.output.startswith(DONE)
    assert stack.world.bodies.total() == bodies
    assert NOTICE not in str(transcript.results)
    assert rig.codes() == []
    assert rig.total("loop_guard.runs", outcome="clean") == (5 if prompt == "delegating" else 1)


@pytest.mark.parametrize("mode", ["block", "halt"])
@pytest.mark.parametrize(("prompt", "code", "most"), [("batch", "STAGNANT_RESULT", 9), ("failing", "ERROR_LOOP", 3)])
def test_repeated_batches_and_errors_are_stopped(Stack, play, rig, mode, prompt, code, most):
    stack = Stack({"mode": mode, **rig.providers})
    assert play(stack, prompt).output.startswith(NOTICE)
    assert most - 2 <= stack.world.bodies.total() <= most
    assert rig.codes() == [code]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("prompt", "calls"), [("polling", TURNS), ("one_batch", 5)])
def test_a_spent_budget_halts_unless_the_mode_is_warn(Stack, rig, mode, prompt, calls):
    warnings = []
    stack = Stack({"mode": mode, "max_calls": 4, "on_warn": warnings.append, **rig.providers})
    assert stack.run(prompt).output.startswith(DONE if mode == "warn" else NOTICE)
    assert stack.world.bodies.total() == (calls if mode == "warn" else 4)
    assert [decision.code for decision in warnings] == rig.codes() == ["BUDGET_EXHAUSTED"]
    assert rig.total("loop_guard.loops") == 0


@pytest.mark.parametrize(("mode", "stuck_bodies"), [("warn", TURNS), ("block", 3), ("halt", 3)])
def test_fifty_concurrent_runs_do_not_affect_each_other(Stack, rig, mode, stuck_bodies, monkeypatch):
    # On a busy machine the event loop spaces the calls out, as an agent that backs off would.
    monkeypatch.setattr("otel_loop_guard.guard.compare._has_paused", lambda entry, last: False)
    stack = Stack({"mode": mode, **rig.providers})
    prompts = [f"{'stuck' if n % 5 == 0 else 'twice'} {n}" for n in range(50)]

    async def together():
        return await asyncio.gather(*map(stack.run_async, prompts))

    for prompt, transcript in zip(prompts, asyncio.run(together()), strict=True):
        if prompt.startswith("stuck"):
            assert stack.world.bodies["search", prompt] == stuck_bodies
        else:
            assert list(transcript.results.values()) == [NOTHING] * 2
    assert rig.total("loop_guard.loops") == 10
    assert rig.total("loop_guard.runs", outcome="clean") == 40


@pytest.mark.parametrize(
    ("mode", "calls", "outcome"), [("warn", TURNS, "stuck"), ("block", 7, "halted"), ("halt", 3, "halted")]
)
def test_with_the_processor_too_everything_counts_once(Stack, request, mode, calls, outcome):
    rig, stack = Rig(), Stack({"mode": mode})
    stack.trace(rig.provider, request.addfinalizer)
    stack.run("stuck")
    assert rig.total("loop_guard.spans", reason="tool") >= 3
    assert rig.total("loop_guard.tool_calls") == calls
    assert rig.total("loop_guard.decisions") == 2 * calls
    assert rig.total("loop_guard.wasted.calls") == calls - 1
    assert rig.total("loop_guard.wasted.tokens") > 0
    assert rig.codes() == ["STAGNANT_RESULT"]
    assert rig.total("loop_guard.loops") == len(rig.events("loop_guard.run")) == 1
    assert rig.total("loop_guard.runs") == rig.total("loop_guard.runs", outcome=outcome) == 1
    assert [point.value for point in rig.points("loop_guard.run.active") if point.value] == []
    assert any("loop_guard.code" in span.attributes for span in rig.spans())


@pytest.mark.parametrize("mode", MODES)
def test_a_fault_in_the_guard_lets_every_call_through(Stack, rig, mode):
    stack = Stack({"mode": mode, "signature": lambda tool, args: 1 / 0, **rig.providers})
    assert stack.run("stuck").output.startswith(DONE)
    assert stack.world.bodies.total() == TURNS
    assert rig.total("loop_guard.errors", reason="internal") >= TURNS


def test_a_throwing_on_warn_changes_nothing(Stack, rig):
    stack = Stack({"mode": "halt", "on_warn": lambda decision: 1 / 0, **rig.providers})
    assert stack.run("stuck").output.startswith(NOTICE)
    assert rig.total("loop_guard.errors", reason="callback") == 1


def by_hand(prompt, way, options):
    """Plays a script through the decorator or the pair, and gives the tool bodies that ran."""
    world, enforcer, results = World(), Enforcer(**options), []
    tools = {tool.__name__: enforcer.tool(tool) if way == "decorator" else tool for tool in world.tools()}
    with enforcer.run("assistant") as run, suppress(LoopDetected):
        while not isinstance(step := reply(prompt, results), str):
            for _, tool, args in step:
                if way == "pair" and not (decision := run.before_call(tool, args)).allowed:
                    results.append(decision.suggestion_detail)
                    continue
                try:
                    result = tools[tool](**args)
                except LookupError as error:
                    result = error
                if way == "pair":
                    run.after_call(tool, args, result, error=isinstance(result, LookupError))
                results.append(str(result))
    return world.bodies


@pytest.mark.parametrize("options", [{"mode": "block"}, {"mode": "halt"}, {"mode": "block", "preset": "strict"}])
@pytest.mark.parametrize("prompt", ["stuck", "polling", "rewording", "failing", "recovers"])
def test_a_script_gets_the_same_verdicts_through_an_adapter_the_decorator_and_the_pair(Stack, options, prompt):
    def verdicts(play):
        warnings = []
        bodies = play({**options, "on_warn": warnings.append})
        return bodies, [(decision.code, decision.phase, decision.reason) for decision in warnings]

    def through_adapter(options):
        (stack := Stack(options)).run(prompt)
        return stack.world.bodies

    decorator, pair = (verdicts(partial(by_hand, prompt, way)) for way in ("decorator", "pair"))
    assert verdicts(through_adapter) == decorator == pair


def test_a_run_that_is_cancelled_stays_cancelled_and_is_closed(Stack, rig):
    stack = Stack({"mode": "halt", **rig.providers})

    async def cancel():
        task = asyncio.create_task(stack.run_async("polling"))
        while stack.world.bodies.total() < 2:
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(cancel())
    gc.collect()
    assert (rig.total("loop_guard.run.active"), rig.total("loop_guard.errors")) == (0, 0)
