"""Says how alike two attempts are, and two answers, from their sketches."""

from collections import Counter
from collections.abc import Collection, Sequence

from otel_loop_guard.guard.entries import Entry
from otel_loop_guard.guard.evidence import Asked, Got
from otel_loop_guard.guard.sketches import LENGTH_BITS, figures_of
from otel_loop_guard.guard.steps import Attempt, Outcome
from otel_loop_guard.guard.tuning import (
    BRIEF,
    FEW_WORDS,
    LONGEST_RECEIPT,
    MOST_PHRASES,
    MOST_WORDS,
    RELATED,
    SAME_ANSWER,
    SHORTEST_REASON,
)


def compare_attempts(new: Entry, old: Entry, tried: Sequence[Entry]) -> Asked:
    """`tried` are the recent attempts that got the same answer, oldest first. Their words are not new."""
    if new.attempt is None or old.attempt is None or new.tool != old.tool or old.step.outcome is None:
        return Asked.OTHER
    ours, theirs = new.step.attempt, old.step.attempt
    if ours.is_paged and ours.without_limit == theirs.without_limit:
        return Asked.REWORDED  # Another limit asks for the same thing, where another page asks for the next.
    is_document = ours.size > BRIEF and ours.target == theirs.target
    if ours.wording == theirs.wording and not is_document:
        return Asked.NEXT_ITEM
    words, before = words_of(ours), words_of(theirs)
    added, removed = differences(words, before, MOST_WORDS)
    is_nested = not added or not removed
    is_swap = len(added) == len(removed) == 1
    if is_nested and not ours.is_prose and ours.size <= BRIEF:
        return Asked.REWORDED  # A command has gained or lost some flags.
    shared = len(words & before)
    if shared < RELATED * (shared + max(len(added), len(removed))):
        return Asked.NEXT_ITEM if is_swap else Asked.OTHER
    if ours.target != theirs.target:
        return Asked.NEXT_ITEM
    if is_document and not new.failed:
        # Real edits build on each other, so a document moves ever further from its first version. Redrafts do not.
        drift, _ = differences(words, words_of(tried[0].step.attempt), MOST_WORDS)
        if len(drift) > len(added) + 1 and (removed or ours.is_prose):
            return Asked.NEXT_ITEM
    elif is_swap and not new.failed:
        return Asked.NEXT_ITEM  # This holds even for a word that has been used before, as in a grid of items.
    unheard = added.difference(*(words_of(entry.step.attempt) for entry in tried))
    if not unheard or (len(unheard) <= FEW_WORDS and (is_nested or is_document)):
        return Asked.REWORDED
    return Asked.NEXT_ITEM if is_swap else Asked.VARIED


def mix_their_words(entries: Sequence[Entry]) -> bool:
    """Whether attempts are phrasings of one question. In a batch, a word is either in all of them or in just one."""
    attempts = {entry.attempt: entry.step.attempt for entry in entries if entry.step.outcome}.values()
    uses = Counter(word for attempt in attempts for word in words_of(attempt))
    return any(1 < count < len(attempts) for count in uses.values())


def like_answers(new: Entry, peers: Sequence[Entry], meters: Collection[int]) -> dict[Entry, Got]:
    """Those of the earlier steps whose answer is like that of the new one, oldest first."""
    # Most of the peers are unlike it, so those whose sketches are gone get no more than a look at their digest.
    likeness = {
        old: compare_digests(new, old, meters)
        for old in peers
        if old.step.outcome or old.step.result == new.step.result
    }
    # "Saved a.py" and "Saved b.py" share most of their text, so brief replies are near only for the same call.
    is_brief_reply = new.outcome.size <= BRIEF and not new.failed and not new.outcome.is_on_topic
    if undecided := [
        old for old, got in likeness.items() if got is None and (not is_brief_reply or old.attempt == new.attempt)
    ]:
        phrases = phrases_of(new.outcome)
        in_common = {old: phrases.intersection(memoryview(old.outcome.phrases).cast("I")) for old in likeness}
        unseen = phrases.difference(*in_common.values())
        for old in undecided:
            shared = in_common[old]
            if len(shared) > FEW_WORDS or FEW_WORDS * len(shared) >= len(phrases) > 0:
                likeness[old] = _compare_phrases(new, old, phrases, shared, unseen)
    return {old: got for old, got in likeness.items() if got is not None and got is not Got.OTHER}


def compare_visible(new: Entry, old: Entry) -> Got:
    """Two truncated results differ if their visible parts do. Otherwise they are taken as one repeated call."""
    if new.step.outcome is None or old.step.outcome is None or new.outcome.gist == old.outcome.gist:
        return Got.SAME
    return Got.OTHER


def is_answer(new: Entry, different: Sequence[Entry]) -> bool:
    """What the tool also says in its `different` results is its frame, and only the rest is the answer."""
    size, asked_size = new.outcome.size, new.step.attempt.size
    if size <= max(BRIEF, asked_size) or not different:
        return size > max(LONGEST_RECEIPT, asked_size)
    phrases = phrases_of(new.outcome)
    frame = phrases.intersection(*(phrases_of(entry.outcome) for entry in different))
    own_share = 1 - length_of(frame) / (length_of(phrases) or 1)
    return size * own_share > max(BRIEF, asked_size)


def has_shrunk(new: Outcome, old: Outcome) -> bool:
    added, _ = differences(phrases_of(new), phrases_of(old), MOST_PHRASES)
    return not added and SAME_ANSWER * old.size < new.size < old.size


def says_why(failure: Entry, successes: Sequence[Entry]) -> bool:
    """Whether a failure has words of its own, beyond the tool's frame and an exit code of 1."""
    outcome = failure.outcome
    own = phrases_of(outcome).difference(*(phrases_of(entry.outcome) for entry in successes))
    is_exit_code = [*figures_of(outcome).values()] == [1]
    return length_of(own) > SHORTEST_REASON * (FEW_WORDS if is_exit_code else 1)


def words_of(attempt: Attempt) -> set[int]:
    return set(memoryview(attempt.words).cast("I"))


def phrases_of(outcome: Outcome) -> set[int]:
    return set(memoryview(outcome.phrases).cast("I"))


def length_of(phrases: set[int]) -> int:
    return sum([phrase & LENGTH_BITS for phrase in phrases])


def differences(new: set[int], old: set[int], most: int) -> tuple[set[int], set[int]]:
    """What was added and what was removed. A full sample has the smallest digests, and says nothing of larger ones."""
    added, removed = new - old, old - new
    if tops := [max(sample) for sample in (new, old) if len(sample) == most]:
        is_covered = min(tops).__ge__
        return set(filter(is_covered, added)), set(filter(is_covered, removed))
    return added, removed


def compare_digests(new: Entry, old: Entry, meters: Collection[int]) -> Got | None:
    """It gives `None` if the wording differs, so that only the phrases can tell."""
    if new.step.result == old.step.result:
        return Got.IDENTICAL
    ours, theirs = new.step.outcome, old.step.outcome
    if ours is None or theirs is None:
        return Got.OTHER
    if ours.gist == theirs.gist:
        return Got.SAME
    if ours.wording == theirs.wording:
        now, before = figures_of(ours), figures_of(theirs)
        changed = [label for label in now if now[label] != before.get(label)]
        return Got.SAME if changed and all(label in meters for label in changed) else Got.RENUMBERED
    is_reordered = ours.size == theirs.size <= BRIEF and ours.phrases == theirs.phrases != b""
    return Got.SAME if is_reordered and not (ours.figures or ours.has_checksum) else None


def _compare_phrases(new: Entry, old: Entry, phrases: set[int], shared: set[int], unseen: set[int]) -> Got:
    """`unseen` are the sampled phrases of the new answer that were in no recent result."""
    size = new.outcome.size
    added, removed = differences(phrases, phrases_of(old.outcome), MOST_PHRASES)
    common = length_of(shared)
    share = common / (common + max(length_of(added), length_of(removed)))
    # The log of a build that fails again may be half noise, such as the names of temporary folders.
    is_near = share >= (RELATED if new.failed and new.attempt == old.attempt else SAME_ANSWER)
    if is_near and len(phrases) == MOST_PHRASES and size >= SAME_ANSWER * old.outcome.size:
        return Got.NEAR  # A sample of a large page may miss its one new line, so the page is not taken as known.
    if size > BRIEF and len(shared) > max(FEW_WORDS, RELATED * len(added)) and added.isdisjoint(unseen):
        return Got.KNOWN
    return Got.NEAR if is_near else Got.OTHER
