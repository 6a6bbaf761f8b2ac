"""Makes steps out of what telemetry has recorded."""

import math
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

from xxhash import xxh3_64_intdigest as digest

from otel_loop_guard.guard.content import (
    CLOSE_LOOK,
    CUT,
    HIDDEN,
    NOTICE,
    SHORT,
    UNKNOWN,
    Unknown,
    canonical,
    is_scrubbed,
    read,
    strings,
    without,
    without_notice,
)
from otel_loop_guard.guard.cuts import SHORTEST_LIMIT, is_usual_limit
from otel_loop_guard.guard.options import Policy, ToolPolicy
from otel_loop_guard.guard.signs import asks_to_sleep
from otel_loop_guard.guard.sketches import joined_figures, sketch_attempt, sketch_outcome
from otel_loop_guard.guard.steps import NO_ATTEMPT, NO_OUTCOME, Level, Outcome, ToolCall

_LONGEST_DECODED_RESULT = 1024
"""Decoding costs more than sketching, and a sketch of a longer result depends little on the order of its keys."""

Limits = tuple[int | None, int | None]
"""The lengths at which strings are known to be cut: by the SDK, and by the option."""
_NO_LIMITS = (None, None)


def recorded_call(
    policy: Policy,
    options: ToolPolicy,
    args: Any,
    result: Any,
    failed: bool,
    *,
    cut_at: int | None = None,
    level: Level = "tool",
) -> ToolCall:
    """`args` and `result` are JSON text, other text, decoded values or an `Unknown`.

    `cut_at` is the length at which the sender silently cuts strings, where that is known.
    """
    limits = (cut_at, policy.attribute_length_limit)
    value, text, no_args = read(args, math.inf if options.ignore_args or policy.signature else CLOSE_LOOK)
    waits = is_wait(options, value, text)
    if options.ignore_args and no_args is not CUT:
        value, text, no_args = read(without(value, options.ignore_args))
    if limits != _NO_LIMITS and _cut_length(args, value, limits) in limits:
        no_args = CUT
    elif not no_args and len(text) > SHORT and is_scrubbed(text):
        no_args = HIDDEN
    if policy.signature and not no_args:
        text = canonical(value := checked("signature", policy.signature(options.name, value)))
    key = None if no_args else digest(text, options.seed)

    if type(result) is str and NOTICE in result:
        decoded = read(result)[0]
        result = without_notice(decoded) if type(decoded) is str else result
        failed = failed and result is not UNKNOWN  # A call that was blocked did not run.
    if options.ignore_result_fields or policy.result_signature:
        result = _narrowed_recording(policy, options, result, limits)
    waits = waits or (options.named_for_waiting and not failed)
    return answered(policy, options, key, no_args, waits, value, text, result, failed, level, limits)


def answered(
    policy: Policy,
    options: ToolPolicy,
    key: int | None,
    no_args: Unknown | None,
    waits: bool,
    args: Any,
    args_text: bytes,
    result: Any,
    failed: bool,
    level: Level = "tool",
    limits: Limits | None = None,
) -> ToolCall:
    """The step for arguments that have been read and a result that has not. Without `limits`, nothing cuts results."""
    answer, text, no_result = read(result, _LONGEST_DECODED_RESULT if policy.balanced else CLOSE_LOOK)
    cut_length = 0
    if limits is not None and (len(text) >= SHORTEST_LIMIT or limits != _NO_LIMITS):
        cut_length = _cut_length(result, answer, limits)
        no_result = CUT if cut_length in limits else no_result
    exact = None if no_result else digest(text)
    attempt, outcome = NO_ATTEMPT, None
    if policy.balanced:
        if failed and no_result is UNKNOWN and key is not None:
            exact, text, no_result = hash((key, "failed")), b"", None  # That the call failed is known, though not how.
        elif failed and len(options.name) > 2:
            text = text.replace(canonical(options.name), b"")  # Tools that fail for one cause may each name themselves.
        attempt, asked = (attempt, set()) if no_args else sketch_attempt(args_text, args, options.seed)
        outcome = sketch_outcome(text, args, asked, failed) if text or not no_result else None
    unknown = no_result or no_args
    return ToolCall(
        options.name, key, exact, failed, unknown and unknown.value, level, waits, attempt, outcome, cut_length
    )


def delegation(agent: str, task: ToolCall | None, parts: Sequence[ToolCall]) -> ToolCall:
    """One run of an agent as a step of its request. Its task is the attempt, and what it did and said the outcome."""
    key = None if task and task.key is None else hash((agent, task and task.key))
    attempt, waits = task.attempt if task else NO_ATTEMPT, any(map(attrgetter("waits"), parts))
    if unknown := next(filter(None, map(attrgetter("unknown"), parts)), None):
        # The calls that were made are all that is left to tell one run from another.
        calls = tuple(part.key for part in parts if part.level != "model")
        visible = tuple(part.outcome.wording for part in parts if part.outcome)
        key = None if key is None or None in calls else hash((key, calls, visible))
        return ToolCall(agent, key, None, False, unknown, "agent", waits, attempt)
    outcomes = [part.outcome or NO_OUTCOME for part in parts]
    outcome = Outcome(
        gist=joined_gist(parts),
        wording=hash((_made(parts), *[seen.wording for seen in outcomes])),
        figures=joined_figures([seen for seen in outcomes if seen.figures]),
        size=sum([seen.size for seen in outcomes]),
    )
    result = hash(tuple([(part.key, part.result) for part in parts]))
    return ToolCall(
        agent, key, result, False, task.unknown if task and key is None else None, "agent", waits, attempt, outcome
    )


def request_step(agent: str, whole: int, failed: bool) -> ToolCall:
    """A request as a step of its conversation. `whole` digests all of it, so anything new makes it another attempt."""
    result = hash((whole, failed))
    return ToolCall(agent, whole, result, failed, level="request", outcome=Outcome(gist=result, wording=result))


def joined_gist(parts: Sequence[ToolCall]) -> int:
    """A digest of several steps that leaves out the times and ids in their results."""
    return hash((_made(parts), *[(part.outcome or NO_OUTCOME).gist for part in parts]))


def _made(parts: Sequence[ToolCall]) -> tuple[int | None, ...]:
    """A tool's result may have noise in it. What a model says has none, so it is compared exactly."""
    return tuple([part.result if part.level == "model" else part.key for part in parts])


def is_wait(options: ToolPolicy, args: Any, text: bytes) -> bool:
    """Whether the tool's options, or else a sleep in its arguments, say that this call waits."""
    if options.wait is None:
        return asks_to_sleep(text)
    if isinstance(options.wait, bool):
        return options.wait
    return isinstance(args, Mapping) and all(args.get(name, UNKNOWN) == value for name, value in options.wait.items())


def narrowed(policy: Policy, options: ToolPolicy, result: Any) -> Any:
    """What of a result the user's options leave to compare."""
    if options.ignore_result_fields:
        result = without(read(result, math.inf)[0] if type(result) is str else result, options.ignore_result_fields)
    return checked("result_signature", policy.result_signature(result)) if policy.result_signature else result


def _narrowed_recording(policy: Policy, options: ToolPolicy, result: Any, limits: Limits) -> Any:
    """The user's options get only a result that is there. They may drop a field that is hidden."""
    value, _, unknown = read(result, math.inf)
    if limits != _NO_LIMITS and _cut_length(result, value, limits) in limits:
        return CUT
    if unknown and not (options.ignore_result_fields and isinstance(value, Mapping | list)):
        return result
    return narrowed(policy, options, value)


def checked(option: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{option} must return str, not {type(value).__name__}")
    return str(value)


def _cut_length(recorded: Any, value: Any, limits: Limits) -> int:
    """The length of the longest string that a limit may have cut. JSON text that is closed is whole."""
    if type(recorded) is not str:
        recorded = "" if type(recorded) is Unknown else max(strings(recorded), key=len, default="")
    elif value is not recorded or (recorded[:1] + recorded[-1:] in ("{}", "[]") and len(recorded) not in limits):
        return 0
    if recorded.isascii() or len(recorded) in limits:
        return len(recorded)
    # The SDKs count characters, and backends count bytes. A backend leaves out a character that does not fit, or keeps
    # its first bytes, which are then read as U+FFFD.
    size = len(canonical(recorded.rstrip("\ufffd")))
    possible = range(size, size + 4)
    if stated := next((limit for limit in limits if limit in possible), None):
        return stated
    if is_usual_limit(len(recorded)):
        return len(recorded)
    return next(filter(is_usual_limit, reversed(possible)), len(recorded))
