"""What holds for any run of a kind. Each example is built from its own seed."""

import pytest

from otel_loop_guard.guard.detector import Detector
from tests.guard.scenarios import Step, code, first_flag, fresh_id, laps, prose, refusals, rng, times, uuid, word
from tests.guard.test_history import POLICY, beginnings, digested


@pytest.fixture(params=range(20), autouse=True)
def seed(request):
    rng.seed(f"{request.node.originalname} {request.param}")


def some_work():
    return times(rng.randrange(30), lambda n: Step(word(), {"path": word()}, prose(rng.randint(1, 12))))


def test_one_write_with_new_receipts_is_flagged_at_the_fourth_whatever_came_before():
    before, note, start = some_work(), prose(1), rng.randrange(10**6)
    receipt = rng.choice([uuid, fresh_id, lambda: start + rng.randrange(999)])
    writes = times(9, lambda n: Step("store", {"text": note}, {"ok": True, "id": receipt()}))
    assert first_flag([*before, *writes]) == len(before) + 4


@pytest.mark.parametrize("start", [912_345, 4_812_345_678, 7_000_000_000_000])
@pytest.mark.parametrize("style", ["{}", "{:,}"])
def test_a_counter_of_any_size_that_rises_is_progress(start, style):
    polls = []
    for _ in range(30):
        start += rng.randint(9, 31)
        polls.append(Step("status", {}, f"{style.format(start)} rows copied"))
    assert refusals(polls) == []


def test_a_batch_is_no_loop_whatever_its_receipt():
    receipt, form = prose(rng.randrange(4)), f"{word()} --{word()} {{}} --{word()}"
    assert refusals(times(40, lambda n: Step("sh", {"c": form.format(word())}, receipt))) == []


def test_checks_that_pass_after_each_edit_are_no_loop():
    checks = times(rng.randint(1, 6), lambda n: Step(word(), {}, prose(rng.randint(1, 9))))
    assert refusals(laps(20, lambda n: [Step("edit", {"new": code(3)}, "ok"), *checks])) == []


def test_one_stuck_stretch_is_announced_once_despite_stray_new_calls():
    stuck, turns = Step("sh", {"c": "make"}, ""), []
    for _ in range(5):
        turns += [*[stuck] * rng.randint(6, 9), Step("sh", {"c": word()}, rng.choice(["", prose(1)]))]
    assert len(beginnings(turns, lighten=False)) == 1


def test_a_call_that_blocks_is_waiting_and_a_quick_one_is_not():
    def flagged_at(seconds):
        detector, step = Detector(POLICY), digested(Step("watch", {}, "No change"))
        for number in range(1, 16):
            if detector.after(step, number * seconds, None, seconds) or detector.close_turn():
                return number
        return None

    assert (flagged_at(rng.uniform(10, 55)), flagged_at(rng.uniform(0, 9))) == (None, 3)
