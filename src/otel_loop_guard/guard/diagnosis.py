"""Says whether a history has come to a loop, and gives the loop its code."""

from collections.abc import Sequence
from itertools import groupby, takewhile

from msgspec.structs import replace

from otel_loop_guard.guard.decision import Code, Evidence
from otel_loop_guard.guard.entries import Entry
from otel_loop_guard.guard.evidence import Asked, Between
from otel_loop_guard.guard.findings import Finding, Pattern
from otel_loop_guard.guard.history import History
from otel_loop_guard.guard.tuning import SECONDS_PER_WAIT, STEADY

LOOP = 1 - 1e-9
"""The score that is a loop, less what sums of fractions may lose."""


def after_a_step(history: History) -> Finding | None:
    finding = _same_answer(history) if history.entries[-1].score >= LOOP else _endless_wait(history)
    return finding and _as_cycle(finding, history)


def after_a_turn(history: History) -> Finding | None:
    """Finds a drought: turn after turn, in any order, has brought only what the run had already seen."""
    steps = [*takewhile(lambda entry: entry.stale, reversed(history.entries))][::-1]
    thresholds = {history.policy.for_tool(entry.tool).no_progress_threshold for entry in steps}
    if not steps or None in thresholds or history.drought < max(filter(None, thresholds)):
        return None
    turns = len({entry.turn for entry in steps})
    return _as_cycle(_found(Code.NO_PROGRESS, Pattern.NOTHING_NEW, steps, turns), history)


def _same_answer(history: History) -> Finding:
    last = history.entries[-1]
    options, chain = history.policy.for_tool(last.tool), [*last.chain()][::-1]
    if last.step.result is None:
        return _found(Code.REPEATED_CALL, Pattern.SAME_CALL, chain)
    if last.failed and options.error_threshold:
        return _found(Code.ERROR_LOOP, Pattern.SAME_ERROR, chain)
    if options.stagnation_threshold and all(map(_is_running, chain[1:][1 - options.stagnation_threshold :])):
        # The other calls of a repeated batch are part of the loop too.
        batch = [entry for entry in history.entries if entry.turn >= chain[0].turn]
        repeated = {entry.attempt for entry in batch if entry.stale}
        steps = _in_order([*chain, *(entry for entry in batch if entry.attempt in repeated)])
        return _found(Code.STAGNANT_RESULT, Pattern.SAME_RESULT, steps, last.depth)
    is_one_call = len({entry.attempt for entry in chain}) == 1
    return _found(Code.NO_PROGRESS, Pattern.RECURRENCE if is_one_call else Pattern.REWORDING, chain)


def _is_running(entry: Entry) -> bool:
    """Whether a step repeats the same attempt, with no other turn between."""
    evidence = entry.evidence
    return evidence is None or (evidence.asked is Asked.SAME and evidence.between is Between.NOTHING)


def _endless_wait(history: History) -> Finding | None:
    """The agent has waited past its limit, and nothing has changed."""
    steps, last = history.waiting, history.entries[-1]
    limit = history.policy.for_tool(last.tool).max_wait
    if limit is None:
        steps.clear()
    if limit is None or len(steps) < STEADY or steps[-1] is not last:
        return None
    waited = 0 if steps[0].at is None or last.at is None else last.at - steps[0].at
    if max(waited, len(steps) * SECONDS_PER_WAIT) < limit:
        return None
    return _found(Code.NO_PROGRESS, Pattern.ENDLESS_WAIT, [*steps])


def _as_cycle(finding: Finding, history: History) -> Finding:
    """The finding renamed, if it has no more telling code and the history ends in a repeated block of turns."""
    if finding.code not in (Code.NO_PROGRESS, Code.REPEATED_CALL):
        return finding
    turns, laps = _turns(history), history.policy.cycle_threshold
    shapes = _shapes(turns)
    for length in range(2, min(history.policy.max_cycle_length, len(turns) // (laps or 1)) + 1):
        block = shapes[-length:]
        if shapes[-length * laps :] != block * laps or block == block[:1] * length:
            continue
        finding = replace(finding, code=Code.CYCLE_DETECTED, cycle_length=sum(map(len, turns[-length:])))
        if finding.pattern is Pattern.ENDLESS_WAIT:
            return finding
        first = len(turns) - length * laps
        while first and shapes[first - 1] == shapes[first - 1 + length]:
            first -= 1
        steps = _in_order([*finding.steps, *(entry for turn in turns[first:] for entry in turn)])
        laps = (len(turns) - first) // length
        return replace(finding, pattern=Pattern.CYCLE, count=laps, steps=steps, evidence=_evidence(steps))
    return finding


def _found(code: Code, pattern: Pattern, steps: Sequence[Entry], count: int = 0) -> Finding:
    last = steps[-1]
    count = count or max(len(steps), last.depth)
    return Finding(code, pattern, last.tool, count, steps, None, _evidence(steps), last.step.level)


def _evidence(steps: Sequence[Entry]) -> Evidence:
    if any(entry.stale and entry.step.result is None for entry in steps):
        return "arguments_only"
    return "exact" if all(entry.is_exact_repeat for entry in steps[1:] if entry.stale) else "similar"


def _in_order(steps: Sequence[Entry]) -> list[Entry]:
    return sorted(set(steps), key=lambda entry: entry.number)


def _turns(history: History) -> list[list[Entry]]:
    return [list(steps) for _, steps in groupby(history.entries, lambda entry: entry.turn)]


def _shapes(turns: list[list[Entry]]) -> list[set[tuple[int, int | None]]]:
    """What turns are compared by. A call with unknown arguments stands for itself."""
    return [{(entry.attempt or entry.number, entry.wording) for entry in turn} for turn in turns]
