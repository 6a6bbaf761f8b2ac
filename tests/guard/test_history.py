import gc
import json
import tracemalloc

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_loop_guard.guard.detector import Detector
from otel_loop_guard.guard.digests import recorded_call
from otel_loop_guard.guard.findings import Pattern
from otel_loop_guard.guard.options import Policy
from otel_loop_guard.guard.steps import ToolCall
from tests.guard.healthy import HEALTHY
from tests.guard.loops import LOOPS, WITHOUT_RESULTS
from tests.guard.scenarios import Step, code

POLICY = Policy({})
TEXTS = [code(60 + 11 * n) for n in range(8)]


def digested(step):
    result = step.result if type(step.result) is str else json.dumps(step.result)
    return recorded_call(POLICY, POLICY.for_tool(step.tool), json.dumps(step.args), result, step.error)


def beginnings(turns, lighten):
    detector, clock, findings = Detector(POLICY), 0, []
    for turn in turns:
        for step in turn if type(turn) is list else [turn]:
            clock += step.pause
            findings.append(detector.after(digested(step), clock))
            if lighten:
                detector.lighten()
        findings.append(detector.close_turn())
    return [finding for finding in findings if finding and finding.pattern is not Pattern.STILL_LOOPING]


def test_forgetting_causes_no_finding():
    assert [name for name, turns in HEALTHY.items() if beginnings(turns, lighten=True)] == []


def test_forgetting_announces_no_loop_twice():
    assert [name for name, turns in LOOPS.items() if len(beginnings(turns, lighten=True)) > 1] == []


@pytest.mark.parametrize(
    "step",
    [
        lambda n: Step("read", {"file": f"part {n}"}, TEXTS[n % 8].replace("=", f"= v{n} +")),
        lambda n: Step("read", {"file": n % 8}, TEXTS[n % 8]),
        lambda n: Step("status", {}, f"{TEXTS[0]}\n{n * 7} rows"),
        lambda n: Step("wait", {}, TEXTS[0]),
    ],
    ids=["new work", "a cycle", "a poll that moves", "an endless wait"],
)
def test_a_run_of_any_length_stays_small_and_knows_its_weight(step):
    packed = [msgspec.msgpack.encode(digested(step(n))) for n in range(300)]
    tracemalloc.start()
    detector = Detector(POLICY)
    for data in packed:
        detector.after(msgspec.msgpack.decode(data, type=ToolCall))
        detector.close_turn()
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 36_000  # This is a run's share of the cap on memory.
    assert 0.6 < detector.weight() / held < 1.4


def test_a_cycle_of_eight_long_results_is_named():
    [finding] = beginnings([Step("read", {"file": n % 8}, TEXTS[n % 8]) for n in range(40)], lighten=False)
    assert (finding.code, finding.cycle_length, finding.steps[-1].number) == ("CYCLE_DETECTED", 8, 18)


content = (
    st.text()
    | st.text('0123456789:.%se-"\\{}[], \n')
    | st.recursive(
        st.text() | st.floats() | st.integers() | st.none(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=5,
    )
)


@settings(max_examples=40)
@given(st.lists(st.tuples(content, content, st.booleans()), max_size=4))
def test_any_content_can_be_digested_stored_and_judged(calls):
    detector = Detector(POLICY)
    for args, result, failed in calls * 3:
        step = recorded_call(POLICY, POLICY.for_tool("tool"), args, result, failed)
        assert msgspec.msgpack.decode(msgspec.msgpack.encode(step), type=ToolCall) == step
        assert (step.unknown is None) == (step.key is not None and step.result is not None)
        detector.after(step)
        detector.close_turn()
    assert detector.total == 3 * len(calls)


@pytest.mark.parametrize("name", WITHOUT_RESULTS)
def test_a_loop_with_unknown_results_is_found_by_its_arguments_at_the_sixth_try(name):
    [finding] = beginnings(WITHOUT_RESULTS[name], lighten=False)
    last = finding.steps[-1]
    assert (finding.evidence, last.depth) == ("arguments_only", 6)
