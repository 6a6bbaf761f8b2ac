import itertools
import math
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_loop_guard import Code, LoopGuard
from otel_loop_guard.demo.agents import AGENTS
from otel_loop_guard.guard.table import TABLE
from tests.guard.healthy import HEALTHY
from tests.guard.loops import LOOPS
from tests.guard.scenarios import Step, first_flag, prose, refusals, times
from tests.support.data import records
from tests.support.process import ROOT
from tests.support.rig import Rig

CASES = {case["id"]: case for case in records("cases.jsonl.gz") if "arguable" not in case}
del CASES["woken-by-its-own-comment"]  # It is a loop of requests, and `LoopGuard` judges one run.
MISSED = {
    "repeat-hidden-by-chatter",
    "thinking-tool-never-finishes",
    "watcher-polls-three-ways",
}
CONFIG = {"hand_in": {"ignore_args": ["note"]}, "console": {"wait": {"keys": ""}}}


@pytest.mark.parametrize("name", LOOPS)
def test_loops_are_caught_and_announced_once(name):
    beginnings = [decision for decision in refusals(LOOPS[name]) if "the loop is now" not in decision.reason]
    assert len(beginnings) == 1


@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_runs_are_left_alone(name):
    assert refusals(HEALTHY[name]) == []


@pytest.mark.parametrize(
    ("name", "code", "cycle_length"),
    [
        ("exact repeat", Code.STAGNANT_RESULT, None),
        ("one error, sibling tools", Code.ERROR_LOOP, None),
        ("overlapping re-reads", Code.NO_PROGRESS, None),
        ("a failure that is not marked as one", Code.ERROR_LOOP, None),
        ("a cycle of two failures", Code.ERROR_LOOP, None),
        ("cycle of two", Code.CYCLE_DETECTED, 2),
        ("edit and revert", Code.CYCLE_DETECTED, 4),
        ("cycle of five", Code.CYCLE_DETECTED, 5),
    ],
)
def test_a_loop_has_the_most_telling_code(name, code, cycle_length):
    first = refusals(LOOPS[name])[0]
    assert (first.code, first.cycle_length) == (code, cycle_length)


@pytest.mark.parametrize(
    ("name", "evidence", "reason"),
    [
        ("exact repeat", "exact", "search gave the same result for the same arguments 3 times running (calls 1-3)."),
        ("cycle of two", "exact", "The cycle plan -> act went round 3 times with nothing new (calls 1-6)."),
        (
            "fresh timestamp",
            "similar",
            "check gave much the same result for the same arguments 4 times running (calls 1-4).",
        ),
        (
            "drifting timeout",
            "similar",
            "fetch gave much the same result in 6 turns, though its arguments changed (calls 1-6).",
        ),
    ],
)
def test_a_finding_says_how_sure_it_is_and_what_repeated(name, evidence, reason):
    first = refusals(LOOPS[name])[0]
    assert (first.evidence, first.level, first.reason) == (evidence, "tool", reason)


@pytest.mark.parametrize("threshold", [2, 3, 5, 30])
@pytest.mark.parametrize(
    ("option", "turn", "code"),
    [
        ("stagnation_threshold", Step("get", {}, "nothing"), Code.STAGNANT_RESULT),
        ("error_threshold", Step("get", {}, "the table is locked", True), Code.ERROR_LOOP),
    ],
)
def test_an_exact_repeat_is_flagged_at_its_threshold(option, turn, code, threshold):
    assert refusals([turn] * (threshold - 1), **{option: threshold}) == []
    assert [decision.code for decision in refusals([turn] * threshold, **{option: threshold})] == [code]


def test_a_poll_that_stood_still_before_it_moved_is_one_loop():
    turns = [Step("job", {}, f"{percent}% done") for percent in range(10, 100, 15) for _ in range(4)]
    assert [decision.stagnant for decision in refusals(turns)] == [True, True]


def test_only_the_option_lets_a_wait_excuse_its_errors():
    turns = LOOPS["a tool named for waiting fails"]
    assert refusals(turns, tools={"create_poll": {"wait": True}}) == []


def first_flag_of_case(case, **options):
    guard, user_turn = LoopGuard(preset="balanced", **options), None
    for number, step in enumerate(case["steps"], 1):
        if step["user_turn"] != user_turn:
            user_turn = step["user_turn"]
            guard.reset()
        details = {name: step.get(name) for name in ("error", "turn", "at")}
        if not guard.after_call(step["tool"], step["args"], step["result"], **details).allowed:
            return number
    return None


def test_no_more_cases_are_missed_than_the_manual_says():
    loops = {name: case for name, case in CASES.items() if case["expect"] == "loop" and "needs_config" not in case}
    late = {name for name, case in loops.items() if (first_flag_of_case(case) or math.inf) > case["flag_by"]}
    assert late == MISSED


@pytest.mark.parametrize("name", [name for name in CASES if name not in MISSED])
def test_cases_after_public_bug_reports(name):
    case = CASES[name]
    flag = first_flag_of_case(case, tools=CONFIG if "needs_config" in case else {})
    assert flag is None if case["expect"] == "clean" else case["loop_from"] <= flag <= case["flag_by"]


def test_a_decision_says_which_rule_which_calls_and_what_to_try():
    decision = refusals([Step("open", {}, "Ticket T-52"), *LOOPS["exact repeat"]])[0]
    assert decision.reason == "search gave the same result for the same arguments 3 times running (calls 2-4)."
    assert "change the arguments" in decision.suggestion_detail


def test_before_call_refuses_only_a_call_that_has_stagnated():
    guard = LoopGuard(preset="balanced")
    for _ in range(3):
        assert guard.before_call("search", {}).allowed
        guard.after_call("search", {}, "No results")
    assert guard.before_call("search", {}).code is Code.REPEATED_CALL
    assert guard.before_call("search", {"q": "other"}).allowed


@pytest.mark.parametrize(
    "tools",
    [
        {"search": {"ignore": True}},
        {"se*": {"wait": True}},
        {"search": {"stagnation_threshold": 7}},
        {"*": {"stagnation_threshold": 2}, "search": {"stagnation_threshold": 7}},
    ],
)
def test_a_tool_can_be_excused(tools):
    assert refusals(LOOPS["exact repeat"], tools=tools) == []
    assert refusals(LOOPS["fresh timestamp"], tools=tools)


def test_fields_of_a_result_can_be_ignored():
    turns = times(6, lambda n: Step("status", {}, {"state": "failed to start", "meta": {"views": n}}))
    assert refusals(turns) == []
    assert refusals(turns, tools={"status": {"ignore_result_fields": ["views"]}})


steps = st.builds(
    Step, st.sampled_from(["a", "b"]), st.integers(0, 2), st.sampled_from(["ok", "x" * 30]), st.booleans()
)


@given(st.lists(steps, max_size=40))
def test_a_run_in_which_every_result_is_new_is_never_a_loop(run):
    assert refusals([step._replace(result=prose(2), error=False) for step in run]) == []


@given(st.lists(steps, max_size=30), steps)
def test_whatever_came_before_a_call_repeated_for_ever_is_caught(run, step):
    guard = LoopGuard(preset="balanced")
    made = [guard.after_call(s.tool, s.args, s.result, error=s.error) for s in [*run, *[step] * 9]]
    assert not made[-1].allowed


@given(st.lists(steps | st.builds(Step, st.just("c"), st.integers(), st.text("xy\n", min_size=300)), max_size=25))
def test_spans_and_direct_calls_get_the_same_first_verdict(run):
    guard, rig = LoopGuard(preset="balanced"), Rig(keep_spans=False)
    with rig.agent():
        for step in run:
            rig.model()
            rig.tool(step.tool, {"n": step.args}, step.result, error="" if step.error else None)
    made = [guard.after_call(s.tool, {"n": s.args}, s.result, error=s.error) for s in run]
    assert rig.codes()[:1] == [decision.code for decision in made if not decision.allowed][:1]


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("one error, changing arguments: English", 6),
        ("one error, sibling tools", 4),
        ("an error that quotes each guess", 13),
        ("patches that never move the failure: English", 14),
        ("noise in a sentence: a serial number", 7),
        ("noise in an error: a serial number", 7),
        ("a rotating fragment: bare", 7),
        ("one file rewritten with trivial changes: English, bare", 5),
        ("paging past the end: English, bare", 10),
        ("one note stored again and again: a serial id", 4),
        ("one note stored again and again: ids with gaps", 4),
        ("one note stored again and again: a UUID", 4),
        ("one note stored again and again: a low number", 7),
        ("one note stored again and again: a rising size", 7),
        ("one note stored again and again: a queue's id", 4),
        ("one order placed again and again", 7),
        ("one ticket with a fresh key: at the top", 4),
        ("one ticket with a fresh key: nested", 4),
        ("a script that places one order dozens of times", 26),
        ("one wish in other words, always refused", 5),
        ("an error behind a budget", 7),
        ("one answer behind a budget that every result has", 7),
        ("a passing fault that does not pass", 6),
        ("a quick poll that never finishes", 25),
        ("a count that never ends", 101),
    ],
)
def test_evidence_adds_up_as_fast_as_the_manual_says(name, call):
    assert first_flag(LOOPS[name]) == call


@pytest.mark.parametrize("seed", range(20))
def test_an_edit_that_is_made_and_undone_is_a_cycle_whatever_the_tests_take(seed):
    guard = LoopGuard(preset="balanced")
    codes = [guard.after_call(*call).code for call in AGENTS["cycling"](random.Random(seed))]
    assert "CYCLE_DETECTED" in codes[:13]


def test_an_id_that_happens_to_have_a_group_of_letters_is_no_progress():
    guard = LoopGuard(preset="balanced")
    results = (
        f"The order waits for its carrier. Id: 6a1775ae-92e8-4b8d-{group}-0624c38f7261"
        for group in ("bcf7", "b476", "acbe", "a4a0")
    )
    assert [guard.after_call("order", {}, result).code for result in results] == ["OK"] * 3 + ["STAGNANT_RESULT"]


@given(st.lists(st.integers(1, 9), min_size=8, max_size=30))
def test_a_figure_that_has_begun_to_rise_may_go_on_in_steps_of_any_size(steps):
    guard = LoopGuard(preset="balanced")
    figures = itertools.accumulate([10, 3, *steps])
    assert all(guard.after_call("status", {}, f'{{"job": "export", "rows": {rows}}}').allowed for rows in figures)


def test_the_manual_has_each_row_of_the_table_with_its_example():
    manual = (ROOT / "docs" / "rule-reference.md").read_text("utf-8")
    listed = re.findall(r"^\| `([a-z ]+)` \| (.*?) \| (news|work|wait|repeat) \|", manual, re.MULTILINE)
    assert listed == [(row.name, row.example, row.kind.value) for rows in TABLE.values() for row in rows]
