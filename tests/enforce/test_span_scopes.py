"""Calls that are in no `with enforcer.run()` block, and how an enforcer and a processor share the counting."""

import json
import time
from contextlib import nullcontext, suppress

import pytest
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from opentelemetry.trace import use_span

from otel_loop_guard import Enforcer, LoopDetected
from tests.enforce.stacks.script import NOTHING
from tests.support.rig import Rig, wait_until


@pytest.fixture(params=[False, True], ids=["alone", "with a processor"])
def rig(request):
    return Rig(processor=request.param)


def guarded_policy(rig, **options):
    made, enforcer = [], Enforcer(mode="halt", **rig.providers, **options)
    return enforcer.tool(lambda: made.append(1) or NOTHING, name="policy"), made


def test_in_a_trace_that_is_not_sampled_calls_go_through_and_that_is_said(caplog):
    rig = Rig(processor=False, provider_options={"sampler": ALWAYS_OFF})
    policy, made = guarded_policy(rig)
    with rig.tracer.start_as_current_span("batch"):
        for _ in range(6):
            with rig.agent():
                policy()
    assert len(made) == rig.total("loop_guard.errors", reason="no_scope") == 6
    assert caplog.text.count("is not recorded") == 1


def test_a_models_answer_ends_a_user_message_on_one_long_trace(rig):
    policy, made = guarded_policy(rig)
    with rig.tracer.start_as_current_span("websocket"):
        for _ in range(6):
            rig.model()
            policy()
            rig.model()
        assert len(made) == 6
        with pytest.raises(LoopDetected):
            for _ in range(4):
                rig.model()
                policy()
    assert len(made) == 9


def test_with_no_agent_or_model_span_the_span_around_a_call_is_its_run(rig):
    policy, made = guarded_policy(rig)
    with rig.tracer.start_as_current_span("websocket"):
        for _ in range(6):
            with rig.tracer.start_as_current_span("message"):
                policy()
        with rig.tracer.start_as_current_span("message"), pytest.raises(LoopDetected):
            for _ in range(4):
                policy()
    assert len(made) == 9


def test_the_steps_of_a_hand_written_loop_are_one_run_and_the_message_after_a_halt_is_another(rig):
    policy, made = guarded_policy(rig)

    def step():
        with rig.tracer.start_as_current_span("step"):
            rig.model()
            return policy()

    with rig.tracer.start_as_current_span("websocket"):
        with pytest.raises(LoopDetected):
            for _ in range(6):
                step()
        assert len(made) <= 4
        assert step() == NOTHING


def test_an_agent_stays_halted_though_the_exception_is_swallowed_and_the_run_expires(rig):
    policy, made = guarded_policy(rig, idle_timeout=0.2)
    with rig.agent():
        while not rig.total("loop_guard.enforcements", action="halt"):
            with suppress(LoopDetected):
                policy()
        calls = len(made)
        wait_until(lambda: rig.total("loop_guard.runs", outcome="halted"))
        for _ in range(3):
            rig.model()
            with pytest.raises(LoopDetected):
                policy()
    assert len(made) == calls
    with rig.agent():
        assert policy() == NOTHING


@pytest.mark.parametrize(("processor", "in_block"), [(False, False), (True, False), (True, True)])
def test_a_batch_is_one_turn_from_the_first_run_of_a_process(processor, in_block):
    rig = Rig(processor=processor)
    made, enforcer = [], Enforcer(mode="halt", **rig.providers)
    policy = enforcer.tool(lambda: made.append(1) or NOTHING, name="policy")
    with rig.agent(), enforcer.run() if in_block else nullcontext(), pytest.raises(LoopDetected):
        for _ in range(9):
            rig.model()
            for _ in range(4):
                policy()
    assert len(made) == 9


@pytest.mark.parametrize("outer_has_span", [False, True])
def test_a_tool_that_the_model_did_not_ask_for_is_not_judged(rig, outer_has_span, caplog):
    policy, made = guarded_policy(rig)
    asking = json.dumps([{"role": "assistant", "parts": [{"type": "tool_call", "id": "a", "name": "price"}]}])
    with rig.agent():
        policy()
        for _ in range(6):
            attributes = {"gen_ai.operation.name": "chat", "gen_ai.output.messages": asking}
            rig.tracer.start_span("chat", attributes=attributes).end()
            with use_span(rig.start_tool("price", result=None), end_on_exit=True) if outer_has_span else nullcontext():
                policy(), policy(), policy(), policy()
    assert len(made) == 25
    assert caplog.text.count("was called by other code") == 1


def test_an_agent_span_within_a_guarded_tool_is_a_run_that_can_be_halted(rig):
    made, enforcer = [], Enforcer(mode="halt", **rig.providers)
    policy = enforcer.tool(lambda: made.append(1) or NOTHING, name="policy")

    @enforcer.tool
    def delegate():
        with rig.agent("researcher"):
            for _ in range(9):
                rig.model()
                policy()

    with rig.agent(), pytest.raises(LoopDetected) as halt:
        delegate()
    assert (len(made), halt.value.decision.agent) == (3, "researcher")


@pytest.mark.parametrize("is_guarded", [False, True])
def test_an_enforcer_takes_nothing_off_the_events(is_guarded):
    rig, enforcer = Rig(), Enforcer()
    search = enforcer.tool(lambda: NOTHING, name="search") if is_guarded else lambda: NOTHING
    expected = {"gen_ai.conversation.id": "thread-1", "user.id": "ada", "gen_ai.agent.name": "assistant"}
    attributes = {"gen_ai.operation.name": "invoke_agent", **expected}
    with rig.tracer.start_as_current_span("agent", attributes=attributes), enforcer.run():
        for _ in range(4):
            rig.model()
            with use_span(rig.start_tool(result=NOTHING), end_on_exit=True):
                search()
    events = rig.events() + rig.events("loop_guard.run")
    assert [{name: event.attributes.get(name) for name in expected} for event in events] == [expected] * 2


def test_a_run_does_not_expire_during_a_slow_call():
    enforcer = Enforcer(mode="halt", idle_timeout=0.6)
    pauses = [0, 1, 0]
    slow = enforcer.tool(lambda: time.sleep(pauses.pop()) or NOTHING, name="report")
    with enforcer.run(), pytest.raises(LoopDetected):
        slow(), slow(), slow()


@pytest.mark.parametrize("same_trace", [False, True])
def test_a_guarded_call_under_way_hides_no_other_agents_calls(same_trace):
    rig = Rig()
    with rig.tracer.start_as_current_span("request") if same_trace else nullcontext(), Enforcer().run("guarded") as run:
        run.before_call("search", {"q": "other"})
        with rig.agent("unguarded"):
            rig.turns(6)
        run.after_call("search", {"q": "other"}, "One article matches.")
    assert rig.total("loop_guard.tool_calls", agent="unguarded") == 6
    assert rig.total("loop_guard.tool_calls", agent="guarded") == rig.total("loop_guard.loops", agent="unguarded") == 1


@pytest.mark.parametrize(("recorded", "calls"), [(NOTHING, 1), ("Another agent's result.", 2)])
def test_a_span_that_is_not_current_is_taken_for_the_call_within_it_only_if_it_has_its_result(recorded, calls):
    rig, enforcer = Rig(), Enforcer()
    with rig.agent():
        span = rig.start_tool("policy", result=recorded)
    with enforcer.run():
        enforcer.tool(lambda: NOTHING, name="policy")()
    span.end()
    assert rig.total("loop_guard.tool_calls") == calls


def test_a_span_within_the_guarded_call_counts_once():
    rig, enforcer = Rig(), Enforcer()
    policy = enforcer.tool(lambda: rig.tool("policy") and NOTHING, name="policy")
    with rig.agent(), enforcer.run():
        policy(), policy(), policy()
    assert (rig.total("loop_guard.tool_calls"), rig.total("loop_guard.loops")) == (3, 1)


def test_like_calls_that_overlap_each_count_once():
    rig, enforcer = Rig(), Enforcer()
    policy = enforcer.tool(lambda: NOTHING, name="policy")
    with rig.agent(), enforcer.run():
        spans = []
        for _ in range(3):
            spans.append(span := rig.start_tool("policy", result=NOTHING))
            with use_span(span):
                policy()
            time.sleep(0.002)
        for span in spans:
            span.end()
    assert rig.total("loop_guard.tool_calls") == 3
