import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.sdk.trace import Span, Tracer, TracerProvider, sampling

from otel_loop_guard.testing import expect_no_loops
from tests.enforce.stacks import PACKAGES, stack_class
from tests.support.rig import Rig

UNSAMPLED = TracerProvider(sampling.ALWAYS_OFF).get_tracer("shop")


@pytest.fixture
def rig():
    return Rig(processor=False)


def account(work, **options):
    with pytest.raises(AssertionError) as failure, expect_no_loops(**options):
        work()
    return str(failure.value)


def test_healthy_work_passes_and_the_sdk_is_left_as_it_was(rig):
    methods = Span.start, Span.end, Tracer.start_span
    with expect_no_loops(), rig.agent():
        rig.turns(2)
    assert (Span.start, Span.end, Tracer.start_span) == methods
    assert len(rig.spans()) == 5


def test_a_loop_fails_with_an_account_that_quotes_no_content_unless_asked(rig):
    def stuck():
        with rig.agent("support"):
            rig.turns(5)

    assert account(stuck).splitlines() == [
        "Expected no loops, but found:",
        "STAGNANT_RESULT in a run of support: search gave the same result for the same arguments 3 times running "
        "(calls 1-3).",
        "  The loop of search was 5 steps long, and wasted 4 calls.",
    ]
    assert "No articles were found." in account(stuck, include_content=True)
    assert "BUDGET_EXHAUSTED in a run of support" in account(stuck, max_calls=1)


def test_it_sees_other_threads_and_a_run_that_began_before_it_but_not_earlier_calls(rig):
    def in_a_thread():
        (thread := threading.Thread(target=rig.agent()(lambda: rig.turns(3)))).start()
        thread.join()

    assert "STAGNANT_RESULT" in account(in_a_thread)
    with rig.agent():
        rig.turns(5)
        with expect_no_loops():
            rig.turns(2)
        assert "STAGNANT_RESULT" in account(lambda: rig.turns(3))


@pytest.mark.parametrize(
    ("work", "words"),
    [
        (lambda rig: None, "No span was recorded"),
        (lambda rig: rig.tracer.start_span("GET /").end(), "None of the 1 spans was a tool call"),
        (lambda rig: rig.model(), "No tool call or model's answer was recorded. To record them"),
        (lambda rig: rig.tool(args=None, result=None), "The arguments of 1 tool call in search are not recorded"),
        (lambda rig: rig.tool(result=None), "The results of 1 tool call in search"),
        (lambda rig: (rig.tool(), rig.tool(result="__REDACTED__")), "hidden"),
        (lambda rig: (rig.tool(), rig.tool(result='{"hits": ["a", ')), "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"),
        (lambda rig: [rig.tool() for _ in range(3)], "3 calls were each a trace of their own"),
        (lambda rig: (rig.tool(), vars(rig).update(running=rig.start_tool())), "1 calls had not ended"),
        (lambda rig: (rig.tool(), UNSAMPLED.start_span("agent").end()), "The sampler dropped 1 spans"),
    ],
)
def test_what_cannot_be_seen_never_passes_for_health(rig, work, words):
    first, *rest = account(lambda: work(rig)).splitlines()
    assert first == "Expected no loops, but could not see enough to tell:"
    assert words in rest[0]


def test_a_tool_that_returns_nothing_among_others_passes(rig):
    with expect_no_loops(), rig.agent():
        rig.tool()
        rig.tool("notify", result=None)


def test_the_blocks_own_exception_gets_the_account_as_a_note(rig):
    with pytest.raises(RecursionError) as failure, expect_no_loops(), rig.agent():
        rig.turns(4)
        raise RecursionError
    assert "STAGNANT_RESULT" in failure.value.__notes__[0]


def test_blocks_nest_and_leave_the_applications_telemetry_alone():
    rig = Rig()
    with (
        pytest.raises(AssertionError),
        expect_no_loops(),
        expect_no_loops(preset="strict", stagnation_threshold=9, repeat_threshold=9),
        rig.agent(),
    ):
        rig.turns(3)
    assert (rig.total("loop_guard.tool_calls"), rig.total("loop_guard.loops")) == (3, 1)


@pytest.mark.parametrize("adapter", PACKAGES)
def test_it_tells_a_stuck_agent_from_a_healthy_one_in_each_framework(adapter, rig, request):
    stack = stack_class(adapter)()
    stack.trace(rig.provider, request.addfinalizer)
    with expect_no_loops():
        stack.run("twice")
    assert "STAGNANT_RESULT" in account(lambda: stack.run("stuck"))


def test_it_fails_when_a_teams_answers_are_not_recorded_though_its_calls_are(rig):
    def team():
        with rig.agent("team"):
            for _ in range(6):
                with rig.agent("worker"):
                    rig.turns(1)
                    rig.model()

    assert "The answers of agents in 1 request of team are absent or cut off" in account(team)


def test_blocks_in_threads_side_by_side_each_see_their_own_spans(rig):
    together = threading.Barrier(2, timeout=60)

    def check(turns):
        with expect_no_loops(), rig.agent():
            together.wait()
            rig.turns(turns)
            together.wait()

    with ThreadPoolExecutor(2) as pool:
        healthy, stuck = pool.submit(check, 2), pool.submit(check, 5)
    assert healthy.exception() is None
    assert "STAGNANT_RESULT" in str(stuck.exception())
