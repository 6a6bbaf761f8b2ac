"""Compares a step with the recent ones, and gives the evidence. Nothing here changes any state."""

from collections.abc import Collection, Iterator, Sequence

from otel_loop_guard.guard import likeness, movement
from otel_loop_guard.guard.entries import Entry, Kind
from otel_loop_guard.guard.evidence import Asked, Between, Evidence, Got, Movement
from otel_loop_guard.guard.likeness import phrases_of, words_of
from otel_loop_guard.guard.tuning import (
    BACKOFF,
    BLOCKED_SECONDS,
    BRIEF,
    FEW_WORDS,
    IDLE_SECONDS,
    LONGEST_RECEIPT,
    MOST_WEIGHED,
    SENTENCE,
    SHORTEST_PAUSE,
    TURN_SECONDS,
)

_SAME = (Got.IDENTICAL, Got.SAME)


def compare(new: Entry, recent: Sequence[Entry], meters: Collection[int]) -> Iterator[tuple[Entry, Evidence]]:
    """The few earlier steps that are worth weighing, each with its evidence. A try of the same attempt comes first."""
    peers = [old for old in recent if old.step.tool == new.step.tool or (new.failed and old.failed)]
    if not peers:
        return
    tries = [old for old in peers if old.attempt == new.attempt is not None]
    if new.step.result is None:
        if tries:
            got = likeness.compare_visible(new, tries[-1])
            yield tries[-1], _of_the_same_attempt(new, tries[-1], got, tries, recent, meters)
        return
    peers = [old for old in peers if old.failed == new.failed and old.step.result is not None]
    if not (alike := likeness.like_answers(new, peers, meters)) and not new.failed:
        return
    if tries and tries[-1].failed == new.failed and (like_tries := [old for old in tries if old in alike]):
        # A page that goes A, B, A has made no progress, so an older exact match beats a later near one.
        old = ([old for old in like_tries if alike[old] in _SAME] or like_tries)[-1]
        yield old, _of_the_same_attempt(new, old, alike[old], tries, recent, meters)

    others = [old for old in alike if old.turn != new.turn and old not in tries]
    for old in reversed(others[-MOST_WEIGHED:]):
        yield old, _of_another_attempt(new, old, alike[old], others, recent)
    # A reworded query that fails has got nowhere, even if each error suggests other things to ask for.
    if not (new.failed and new.step.attempt.is_prose and peers):
        return
    last = peers[-1]
    if last.turn != new.turn and last not in (*alike, *tries):
        evidence = _of_another_attempt(new, last, Got.OTHER, [last], recent)
        if evidence.asked is Asked.REWORDED and evidence.between is not Between.WORK:
            yield last, evidence


def _of_the_same_attempt(
    new: Entry, old: Entry, got: Got, tries: Sequence[Entry], recent: Sequence[Entry], meters: Collection[int]
) -> Evidence:
    outcome, since = new.outcome, _steps_since(old, recent)
    between = _between(old, new, since)
    has_waited = _has_slept(new, since) or _has_blocked(new, old) or _has_paused(new, tries[-1])
    has_acted = any(entry.attempt != new.attempt and _is_bare_receipt(entry) for entry in since)
    has_stood_still = len(tries) > 1 and tries[-1].step.result == tries[-2].step.result
    return Evidence(
        asked=Asked.SAME,
        got=got,
        between=between,
        failed=new.failed,
        is_brief=outcome.size <= LONGEST_RECEIPT,
        is_refusal=outcome.is_refusal,
        is_passing_fault=outcome.is_passing_fault,
        has_waited=has_waited,
        is_unknown=new.step.result is None,
        is_same_turn=old.turn == new.turn,
        is_polling=not movement.is_write(new) and any(entry.outcome.is_unfinished for entry in (new, *since)),
        movement=Movement.NONE if got in _SAME else movement.of_tries([*tries, new], got, meters),
        has_moved=old is tries[-1] and between is not Between.WORK and _has_moved(new, tries, recent, meters),
        is_request=new.step.level == "request",
        pause=new.pause,
        is_at_once=new.pause < old.seconds / 2,
        has_cause=(
            between >= Between.NEWS
            or (has_stood_still and not new.failed)
            or (has_acted and not new.failed and got is not Got.RENUMBERED)
            or (has_waited and not new.failed and outcome.size <= BRIEF)
        ),
    )


def _of_another_attempt(new: Entry, old: Entry, got: Got, alike: Sequence[Entry], recent: Sequence[Entry]) -> Evidence:
    """`alike` are all the other attempts that got this answer."""
    outcome, attempt, since = new.outcome, new.step.attempt, _steps_since(old, recent)
    asked = likeness.compare_attempts(new, old, alike)
    same_tool = [entry for entry in recent if entry.step.tool == new.step.tool]
    different = []
    if outcome.size > BRIEF or attempt.is_paged:
        different = [old for old in same_tool if old.step.outcome and old not in alike and old.attempt != new.attempt]
    successes = [entry for entry in same_tool if not entry.failed] if new.failed else []
    is_same_target = attempt.target == old.step.attempt.target
    is_phrase = attempt.is_prose and attempt.size <= BRIEF and is_same_target
    is_rephrased = is_phrase and likeness.mix_their_words([*alike, new])
    is_on_topic = is_rephrased and (outcome.size > BRIEF or any(entry.outcome.is_on_topic for entry in (new, *alike)))
    # The last full page, or a batch's last success, may have left the window, so the step before is asked too.
    before = old.evidence
    had_more = (before is not None and before.is_past_the_end) or any(
        entry.step.attempt.wording == attempt.wording and entry.outcome.size > outcome.size for entry in different
    )
    has_succeeded = (before is not None and before.is_in_batch) or bool(successes)
    return Evidence(
        asked=asked,
        got=got,
        between=_between(old, new, [entry for entry in since if entry not in alike]),
        failed=new.failed,
        is_brief=outcome.size <= BRIEF,
        is_refusal=outcome.is_refusal,
        is_passing_fault=outcome.is_passing_fault,
        has_waited=_has_slept(new, since) or (new.failed and _has_paused(new, recent[-1])),
        is_document=attempt.size > BRIEF,
        is_answer=got is Got.KNOWN or is_on_topic or likeness.is_answer(new, different),
        is_phrase=is_phrase,
        is_rephrased=is_rephrased,
        is_past_the_end=attempt.is_paged and asked is Asked.NEXT_ITEM and outcome.size <= BRIEF and had_more,
        is_shrinking=got is Got.KNOWN and not attempt.is_paged and likeness.has_shrunk(outcome, alike[-1].outcome),
        is_in_batch=new.failed and has_succeeded and (asked is Asked.NEXT_ITEM or not is_same_target),
        may_be_item=new.attempt is not None and new.tool == old.tool,
        is_bare_item=asked is Asked.NEXT_ITEM and len(words_of(attempt)) <= FEW_WORDS,
        says_why=new.failed and likeness.says_why(new, successes),
    )


def _steps_since(old: Entry, recent: Sequence[Entry]) -> list[Entry]:
    """The steps after `old`. If it was a first try, its own batch is left out, since that could not react to it."""
    first_turn = old.turn + 1 if old.is_first_try else old.turn
    return [entry for entry in recent if entry.turn >= first_turn and entry is not old]


def _between(old: Entry, new: Entry, since: Sequence[Entry]) -> Between:
    most = Between.NOTHING
    for entry in reversed(since):
        if entry.attempt == new.attempt is not None:
            continue
        if _is_work(entry, new):
            return Between.WORK
        if not entry.is_first_try and entry.may_be_progress:
            most = Between.NEWS
        elif old.turn < entry.turn < new.turn:
            most = max(most, Between.REPEATS)
    return most


def _is_work(entry: Entry, new: Entry) -> bool:
    """Whether a step may have changed what a later call gets."""
    if not entry.is_first_try or entry.failed or entry.outcome.is_refusal:
        return False
    if entry.wording == new.wording and entry.tool == new.tool:
        # It got the same answer. If it also has all of the call's words, it is only another form of that call.
        return not entry.stale and not words_of(new.step.attempt) <= words_of(entry.step.attempt)
    return entry.may_be_progress


def _is_bare_receipt(entry: Entry) -> bool:
    """Such a call was made for its effect, like a click on "Next"."""
    return not entry.failed and entry.outcome.size <= SENTENCE


def _has_moved(new: Entry, tries: Sequence[Entry], recent: Sequence[Entry], meters: Collection[int]) -> bool:
    """Whether the call got another result of the same kind before, and no work was done since."""
    if (before := tries[-1].evidence) and (before.has_moved or before.movement is Movement.PROGRESS):
        return before.between is not Between.WORK
    outcome = new.outcome
    old = next((old for old in reversed(tries) if old.step.outcome and old.outcome.gist != outcome.gist), None)
    if old is None or _between(old, new, _steps_since(old, recent)) is Between.WORK:
        return False
    if old.wording == new.wording:
        is_renumbered = likeness.compare_digests(new, old, meters) is Got.RENUMBERED
        return is_renumbered and (new.step.result == tries[-1].step.result or not new.failed)
    if old.failed or new.failed or outcome.size > LONGEST_RECEIPT:
        return False
    # One wholly new reply may only be a tool's way of saying that it has been asked before.
    is_next_status = old.outcome.is_unfinished or not phrases_of(outcome).isdisjoint(phrases_of(old.outcome))
    return is_next_status or len({entry.wording for entry in tries}) > 2


def _has_slept(new: Entry, since: Sequence[Entry]) -> bool:
    return new.step.waits or any(entry.step.waits for entry in since)


def _has_blocked(new: Entry, old: Entry) -> bool:
    """A long poll blocks every time. A write that is slow to hand back its receipt is no poll."""
    return min(new.seconds, old.seconds) >= BLOCKED_SECONDS and not (new.failed or movement.is_write(new))


def _has_paused(new: Entry, last: Entry) -> bool:
    """Whether the agent backed off before this try. A 60-second timeout, or a minute of other calls, is no backoff."""
    turns = new.turn - last.turn
    idle = new.pause - last.seconds if last.failed else new.pause
    if idle >= max(IDLE_SECONDS, TURN_SECONDS * turns):
        return True
    if turns != 1 or last.pause < SHORTEST_PAUSE:
        return False
    has_grown = new.pause >= BACKOFF * last.pause
    if last.kind is Kind.WAIT:
        return has_grown or new.pause >= BLOCKED_SECONDS  # Backoff levels off at some length.
    return has_grown and last.depth <= 2  # After some tries at an even pace, one longer pause is chance.
