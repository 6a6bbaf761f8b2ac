"""Which calls are one run, one turn and one loop."""

import pytest
from opentelemetry import trace

from tests.support.rig import Rig, wait_until

SECOND = 10**9


@pytest.fixture
def rig():
    return Rig()


def test_a_loop_is_announced_once_at_the_moment_it_is_detected(rig):
    with rig.agent():
        rig.turns(2)
        assert rig.codes() == []
        rig.turns(1)
        assert rig.codes() == ["STAGNANT_RESULT"]
        rig.turns(20)
    assert rig.codes() == ["STAGNANT_RESULT"]


def test_a_second_loop_after_progress_is_announced_anew(rig):
    with rig.agent():
        rig.turns(4)
        rig.turns(1, "read", result="The handbook says that refunds take five days.")
        rig.turns(4, "fetch", error="403: the key may not read this page", result=None)
        rig.turns(1, "read", {"page": 2}, "Ask the owner for a new key.")
    assert rig.codes() == ["STAGNANT_RESULT", "ERROR_LOOP"]
    assert rig.total("loop_guard.runs", outcome="recovered") == 1


def test_a_cycle_that_is_complete_only_with_the_last_turn_of_a_run_is_still_reported(rig):
    with rig.agent():
        for step in [*range(9), *range(9), *range(2)]:
            rig.turns(1, f"step_{step}", result=f"Go on to the step after {step}")
        assert rig.codes() == []
    assert rig.codes() == ["CYCLE_DETECTED"]


def test_the_calls_of_one_model_response_are_one_attempt(rig):
    with rig.agent():
        for _ in range(2):
            rig.model()
            for _ in range(5):
                rig.tool()
    assert rig.codes() == []


def test_without_model_spans_calls_that_overlap_are_one_attempt(rig):
    with rig.agent():
        for span in [rig.start_tool() for _ in range(5)]:
            span.end()
        assert rig.codes() == []
        rig.tool(), rig.tool()
    assert rig.codes() == ["STAGNANT_RESULT"]


def test_agents_that_share_a_trace_do_not_pool(rig):
    with rig.agent("lead"):
        for topic in "abc":
            with trace.use_span(rig.start_tool("delegate", {"topic": topic}, f"All about {topic}"), end_on_exit=True):
                rig.turns(2)
        for _ in range(3):
            with rig.agent("helper"):
                rig.turns(2)
    assert rig.codes() == []
    assert rig.total("loop_guard.runs") == 7


def test_calls_under_wrappers_of_their_own_are_one_run(rig):
    with rig.tracer.start_as_current_span("request"):
        for _ in range(3):
            with rig.tracer.start_as_current_span("step"):
                rig.turns(1)
    assert rig.codes() == ["STAGNANT_RESULT"]
    assert rig.total("loop_guard.runs", outcome="stuck") == 1


@pytest.mark.parametrize(("in_model", "between", "loops"), [(1, 90, 0), (90, 1, 1)])
def test_time_between_calls_is_waiting_unless_the_model_took_it(rig, in_model, between, loops):
    with rig.agent():
        for turn in range(1, 6):
            start = turn * (in_model + between + 1) * SECOND
            rig.model(start=start, end=start + in_model * SECOND)
            rig.tool(start=start + in_model * SECOND, end=start + (in_model + 1) * SECOND)
    assert rig.total("loop_guard.loops") == loops


def test_an_idle_run_ends_though_no_further_span_arrives():
    rig = Rig(idle_timeout=0.5)
    with rig.agent():
        for turn in range(1, 4):
            rig.tool(start=2 * turn, end=2 * turn + 1)
        wait_until(lambda: rig.events("loop_guard.run"))
        assert rig.total("loop_guard.run.active") == 0


def test_a_budget_is_announced_once_is_no_loop_and_detection_goes_on():
    rig = Rig(max_calls=2)
    with rig.agent():
        for page in range(4):
            rig.turns(1, "read", {"page": page}, f"The text of page {page}")
        assert (rig.codes(), rig.total("loop_guard.loops")) == (["BUDGET_EXHAUSTED"], 0)
        rig.turns(3)
    assert rig.codes() == ["BUDGET_EXHAUSTED", "STAGNANT_RESULT"]


@pytest.mark.parametrize(
    ("preset", "calls", "code"), [("strict", 2, "STAGNANT_RESULT"), ("repeats", 3, "REPEATED_CALL")]
)
def test_the_other_presets(preset, calls, code):
    rig = Rig(preset=preset)
    with rig.agent():
        rig.turns(calls - 1)
        assert rig.codes() == []
        rig.turns(5)
    assert rig.codes() == [code]


def test_home_made_spans_are_read_by_the_names_in_the_config():
    rig = Rig(attributes={"tool": "my.tool", "arguments": "my.in", "result": "my.out", "agent": "my.agent"})
    with rig.tracer.start_as_current_span("job", attributes={"my.agent": "clerk"}):
        for _ in range(3):
            rig.tracer.start_span("call", attributes={"my.tool": "search", "my.in": "lid", "my.out": "nothing"}).end()
    assert rig.total("loop_guard.loops", agent="clerk", tool="search") == 1
