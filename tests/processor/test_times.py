"""Slow calls, and times that are missing or wrong, hide no loop and spoil no figure."""

import time

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.dialects.recordings import audit
from tests.support.rig import Rig, wait_until
from tests.support.traces import SECOND, START, STUCK, otlp_lines, run

MINUTE = 60 * SECOND
YEAR = 365 * 24 * 60 * MINUTE


def test_calls_that_are_slower_than_the_idle_timeout_are_one_run():
    rig = Rig()
    with rig.agent():
        for number in range(6):
            start = START + number * 16 * MINUTE
            rig.tool("deploy", result=None, error="Timed out waiting for eu-1", start=start, end=start + 16 * MINUTE)
    assert (rig.codes(), rig.total("loop_guard.runs")) == (["ERROR_LOOP"], 1)


def test_a_run_does_not_expire_while_its_call_is_under_way():
    rig = Rig(idle_timeout=0.2)
    with rig.agent("slow"):
        rig.tool(start=START, end=START + 1)
        slow = rig.start_tool(start_time=START + 2)
        # Another run becomes idle later, so once that has expired the first has been passed over.
        with rig.agent("idle", context={}):
            rig.tool()
            wait_until(lambda: rig.total("loop_guard.runs", agent="idle"))
        assert rig.total("loop_guard.runs", agent="slow") == 0
        slow.end(START + 3)


@pytest.mark.parametrize("wrong", ["model", "tool"])
@pytest.mark.parametrize("offset", [5 * MINUTE, -5 * MINUTE, YEAR])
def test_one_span_from_a_wrong_clock_hides_no_loop(wrong, offset):
    rig, now = Rig(), time.time_ns()
    with rig.agent():
        times = {"start": now + offset, "end": now + offset + 1}
        rig.model(**times) if wrong == "model" else rig.tool("other", result="Something else", **times)
        for turn in range(8):
            at = now + turn * SECOND
            rig.model(start=at, end=at + SECOND // 2)
            rig.tool(start=at + SECOND // 2, end=at + SECOND)
    assert rig.codes() == ["STAGNANT_RESULT"]


DAMAGE = {
    "no start": lambda span: {"start": 0},
    "no end": lambda span: {"end": 0},
    "no times": lambda span: {"start": 0, "end": 0},
    "an end in the far future": lambda span: {"end": span.end + 50 * YEAR},
    "an end before the start": lambda span: {"end": span.start - SECOND},
}


@given(st.sampled_from(list(DAMAGE)), st.sets(st.sampled_from(["chat", "search", "assistant"]), min_size=1))
def test_damaged_times_in_a_file_hide_no_loop_and_spoil_no_figure(tmp_path_factory, damage, names):
    spans = run(1, STUCK)
    spans = [msgspec.structs.replace(span, **DAMAGE[damage](span)) if span.name in names else span for span in spans]
    file = tmp_path_factory.mktemp("times") / "traces.jsonl"
    file.write_text(otlp_lines([spans]), encoding="utf-8")
    summary = audit(file)["summary"]
    assert (summary["runs"], summary["loops"], summary["wasted_calls"]) == (1, 1, 4)
    assert summary["wasted_seconds"] == (0 if "search" in names else 4)


def test_a_run_expires_while_its_connection_waits_for_the_next_message():
    rig = Rig(idle_timeout=0.2)
    with rig.tracer.start_as_current_span("websocket"):
        rig.tool()
        with rig.tracer.start_as_current_span("receive"):
            assert wait_until(lambda: rig.total("loop_guard.runs")) == 1


@pytest.mark.parametrize("jobs", [8, 15, 40])
@pytest.mark.parametrize(("pause", "loops"), [("a sleep", 0), ("idle time", 0), ("none", 1)])
def test_polling_many_jobs_in_rounds_is_waiting_if_there_is_a_pause_between_rounds(jobs, pause, loops):
    rig, now = Rig(), time.time_ns()
    with rig.agent():
        for _ in range(3):
            for job in range(jobs):
                now += 10**9
                rig.tool("status", {"job": f"job-{job}"}, "No worker has it yet.", start=now, end=now + 10**6)
            now += 10**9 * (300 if pause == "idle time" else 1)
            if pause == "a sleep":
                rig.tool("shell", {"command": "sleep 20"}, "", start=now, end=now + 10**6)
    assert len(rig.codes()) == loops


def test_a_model_call_that_ends_in_the_future_hides_no_loop():
    rig = Rig()
    with rig.agent():
        rig.model(end=time.time_ns() + 3600 * 10**9)
        rig.tool()
        rig.turns(2)
    assert rig.codes() == ["STAGNANT_RESULT"]


def test_a_sleep_long_ago_excuses_no_rewording():
    rig = Rig()
    with rig.agent():
        rig.tool("shell", {"command": "sleep 20"}, "")
        for word in ["", "again", "please", "now", "today"]:
            rig.tool("search", {"q": f"the policy on refunds {word}"}, error="The index is not available.", result=None)
    assert rig.codes() == ["ERROR_LOOP"]


@pytest.mark.parametrize(("growth", "loops"), [(2, 0), (1, 1)])
def test_backing_off_is_seen_although_the_arguments_are_not(growth, loops):
    rig, now = Rig(), time.time_ns()
    with rig.agent():
        for attempt in range(7):
            now += 10**9 * growth**attempt
            rig.tool(args=None, result=None, error="The service is not available now.", start=now, end=now + 10**6)
    assert len(rig.codes()) == loops
