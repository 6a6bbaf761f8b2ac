import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_loop_guard import Code, LoopGuard
from tests.support.data import records


def test_it_decides_as_the_npm_package_does():
    scenarios = records("guard-vectors.jsonl.gz")
    assert len(scenarios) == 400
    for line, scenario in enumerate(scenarios, 1):
        guard = LoopGuard(**scenario["options"])
        for op in scenario["ops"]:
            if op["op"] == "reset":
                guard.reset()
                continue
            ask = guard.before_call if op["op"] == "before" else guard.after_call
            decision = ask(op["tool"], op["args"], *([op["result"]] if op["op"] == "after" else []))
            got = decision.code, decision.suggested_action, decision.stagnant, decision.cycle_length
            assert got == (op["code"], op["action"], op.get("stagnant", False), op.get("cycle_length")), line
            assert decision.allowed == (decision.reason is None) == (decision.suggestion_detail is None)
        assert {name: getattr(guard.summary(), name) for name in scenario["summary"]} == scenario["summary"], line


def shortest_cycle(history, longest, laps):
    for length in range(2, longest + 1):
        block = history[-length:]
        if len(history) >= length * laps and history[-length * laps :] == block * laps and len(set(block)) > 1:
            return length
    return None


blocks = st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from("xy")), min_size=1, max_size=5)


@given(st.lists(st.tuples(blocks, st.integers(1, 4)), max_size=5), st.integers(2, 7), st.integers(2, 4))
def test_cycles_are_those_that_a_plain_search_finds(stretches, longest, laps):
    guard = LoopGuard(max_calls=None, stagnation_threshold=None, max_cycle_length=longest, cycle_threshold=laps)
    history = [pair for block, times in stretches for pair in block * times]
    for end, (tool, result) in enumerate(history, 1):
        assert guard.after_call(tool, {}, result).cycle_length == shortest_cycle(history[:end], longest, laps)


def test_repeats_looks_only_at_calls_and_has_no_budget():
    guard = LoopGuard(preset="repeats")
    for number in range(60):
        assert guard.after_call("step", number, "same").allowed
    assert guard.after_call("search", {}, "same").allowed
    assert guard.before_call("search", {}).allowed
    assert guard.after_call("search", {}, "same").allowed
    assert guard.before_call("search", {}).code is Code.REPEATED_CALL
    assert guard.summary().budget_remaining is None


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"max_calls": 0}, ValueError),
        ({"max_calls": True}, TypeError),
        ({"repeat_threshold": 2.5}, TypeError),
        ({"stagnation_threshold": 1}, ValueError),
        ({"max_cycle_length": 1}, ValueError),
        ({"max_cycle_length": 1001}, ValueError),
        ({"signature": "text"}, TypeError),
        ({"on_decision": 1}, TypeError),
        ({"preset": "loose"}, ValueError),
        ({"maxCalls": 3}, TypeError),
    ],
)
def test_a_bad_option_is_named(options, error):
    with pytest.raises(error, match=next(iter(options))):
        LoopGuard(**options)


@pytest.mark.parametrize("preset", ["strict", "balanced"])
@pytest.mark.parametrize(
    ("options", "tool", "args", "error"),
    [
        ({}, "", {}, ValueError),
        ({}, None, {}, TypeError),
        ({}, "search", {"key": print}, TypeError),
        ({"signature": lambda tool, args: 1}, "search", {}, TypeError),
        ({"result_signature": lambda result: 1 / 0}, "search", {}, ZeroDivisionError),
    ],
)
def test_a_call_that_raises_leaves_the_guard_unchanged(preset, options, tool, args, error):
    guard = LoopGuard(preset=preset, **options)
    with pytest.raises(error):
        guard.after_call(tool, args, "result")
    assert guard.summary() == LoopGuard(preset=preset).summary()


def test_signature_functions_say_what_is_equal():
    guard = LoopGuard(signature=lambda tool, args: args["q"].lower(), result_signature=lambda result: result[0])
    guard.after_call("search", {"q": "Lid"}, ["none", 1])
    assert guard.after_call("search", {"q": "LID"}, ["none", 2]).stagnant


def test_on_decision_hears_everything_may_fail_and_may_not_come_back_in(caplog):
    heard = []

    def listen(decision):
        heard.append((decision.phase, LoopGuard().before_call("other", {}).allowed))
        guard.reset()

    guard = LoopGuard(on_decision=listen)
    assert guard.before_call("search", {}).allowed
    assert guard.after_call("search", {}, "").allowed
    assert heard == [("before", True), ("after", True)]
    assert [record.exc_info[0] for record in caplog.records] == [RuntimeError] * 2
    assert guard.summary().total_calls == 1


def test_a_result_with_no_content_to_compare_stands_for_itself():
    guard, handle = LoopGuard(), (n for n in ())
    for _ in range(10):  # Each is freed at once, and its `id()` used again.
        assert guard.after_call("open", {}, (n for n in ())).allowed
    guard.after_call("open", {}, handle)
    assert guard.after_call("open", {}, handle).stagnant
