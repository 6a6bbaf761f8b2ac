"""Says whether the results of one call show progress. Progress keeps to one direction, and noise does not."""

from collections.abc import Collection, Sequence
from itertools import pairwise

from otel_loop_guard.guard.entries import Entry
from otel_loop_guard.guard.evidence import Got, Movement
from otel_loop_guard.guard.likeness import differences, length_of, phrases_of
from otel_loop_guard.guard.sketches import Figures, figures_of
from otel_loop_guard.guard.steps import Outcome
from otel_loop_guard.guard.tuning import BRIEF, FEW_WORDS, MOST_PHRASES, SENTENCE, SERIAL_NUMBER, STEADY


def of_tries(tries: Sequence[Entry], got: Got, meters: Collection[int]) -> Movement:
    """`tries` come oldest first, and `got` says how the last of them differs. `meters` label numbers to pass over."""
    new, results = tries[-1], [entry.step.outcome for entry in tries if entry.step.outcome]
    if len(results) < 2:
        return Movement.NONE
    if got is not Got.RENUMBERED and not new.failed and _text_moves_on(results):
        return Movement.PROGRESS
    is_brief = new.outcome.size <= BRIEF
    moves = _figures_that_moved([figures_of(result) for result in results], meters, is_brief)
    if not moves or (got is not Got.RENUMBERED and Movement.PROGRESS not in moves):
        return Movement.NONE
    if new.failed:
        # In "attempt 3 failed after 41 ms", the count shows that the numbers are about the retry and not the work.
        return Movement.JITTER if Movement.COUNT in moves or Movement.SERIAL in moves else max(moves)
    if is_write(new):
        return Movement.SERIAL
    if len(results) <= STEADY and not tries[-len(results)].is_first_try:
        return Movement.PROGRESS  # The earlier tries are forgotten, as when many jobs are polled in turn.
    if is_brief and len(moves) > 1 and Movement.JITTER in moves:
        return Movement.PROGRESS  # A status such as "cpu 40, queue 7" gives fresh readings each time.
    if max(moves) is Movement.COUNT and (_is_message(new) or new.outcome.is_receipt):
        return Movement.SERIAL  # A note was stored as number 8, and then as number 9.
    return max(moves)


def is_write(entry: Entry) -> bool:
    """Whether a call sends some text and gets a reply such as "saved". A poll sends only the id of what it checks."""
    if entry.outcome.has_id:
        return _is_message(entry) and not entry.is_exact_repeat  # Each letter is "queued" under a new id.
    return entry.outcome.is_receipt and entry.step.attempt.has_sentence


def _is_message(entry: Entry) -> bool:
    return entry.step.attempt.is_prose and entry.step.attempt.has_sentence


def meters_among(first: Figures, second: Figures, third: Figures) -> set[int]:
    """The labels of the numbers that rose twice, or fell twice, over three unrelated results."""
    shared = first.keys() & second.keys() & third.keys()
    return {label for label in shared if (second[label] - first[label]) * (third[label] - second[label]) > 0}


def _text_moves_on(results: Sequence[Outcome]) -> bool:
    """Whether a text gains several lines, slides on, grows or shrinks. A banner that rotates does none of these."""
    now = phrases_of(results[-1])
    since_last, _ = differences(now, phrases_of(results[-2]), MOST_PHRASES)
    since_first, _ = differences(now, phrases_of(results[0]), MOST_PHRASES)
    if len(since_last) > FEW_WORDS and length_of(since_last) > SENTENCE:
        return True
    if since_last and len(since_first) >= STEADY * len(since_last):
        return True
    changes = [later.size - earlier.size for earlier, later in pairwise(results)]
    return len(changes) >= STEADY and changes[-1] != 0 and _keep_one_way(changes)


def _figures_that_moved(results: Sequence[Figures], meters: Collection[int], is_brief: bool) -> list[Movement]:
    *_, before, now = results
    moves = []
    for label, following in pairwise([*now, None]):
        if label is None or label in meters or before.get(label, now[label]) == now[label]:
            continue
        # In "3 of 40", the figure that follows stands still and is no smaller.
        has_total = following is not None and now[label] <= now[following] == before.get(following)
        moves.append(_of_one_figure([figures[label] for figures in results if label in figures], has_total, is_brief))
    return moves


def _of_one_figure(values: Sequence[float], has_total: bool, is_brief: bool) -> Movement:
    steps = [later - earlier for earlier, later in pairwise(values)]
    if not has_total and all(step == 1 for step in steps):
        return Movement.SERIAL if values[0] >= SERIAL_NUMBER else Movement.COUNT
    if not is_brief:  # Among the many numbers of a long result, some go one way for a while by chance.
        return Movement.PROGRESS if len(steps) >= STEADY and _keep_one_way(steps) else Movement.JITTER
    # A loss that falls may rise now and then, but it keeps reaching new lows. Jitter soon stops doing so.
    *earlier, now = values
    has_risen = now > max(earlier) and earlier[-1] >= earlier[0]
    has_fallen = now < min(earlier) and earlier[-1] <= earlier[0]
    return Movement.PROGRESS if len(steps) > 1 and (has_risen or has_fallen) else Movement.JITTER


def _keep_one_way(steps: Sequence[float]) -> bool:
    return min(steps) >= 0 or max(steps) <= 0
