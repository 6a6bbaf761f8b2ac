"""A tool call reduced to digests. Nothing past this module sees arguments or results."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest as digest

from otel_loop_guard.guard import answers
from otel_loop_guard.guard.content import (
    CLOSE_LOOK,
    UNKNOWN,
    as_lines,
    canonical,
    is_partly_hidden,
    parse,
    without,
    without_notice,
)
from otel_loop_guard.guard.masking import mask
from otel_loop_guard.guard.options import Policy, ToolPolicy
from otel_loop_guard.guard.signature import Identities, call_signature

_SLEEP = re.compile(rb'\bsleep[ (]+\.?\d|"(?:wait|sleep)"[,}]')
_LONGEST_SLEEP_COMMAND = 400  # Longer arguments are a program that happens to hold a sleep.
_MOST_STRAY_TIMES = 3


class Call(msgspec.Struct, array_like=True, gc=False):
    """`None` stands for unknown content, which matches nothing. The digests hold only within one process."""

    tool: str
    key: int | None
    """The tool and its arguments."""
    waits: bool = False
    result: int | None = None
    failed: bool = False

    # The rest is for the `balanced` preset, under which `result` is masked.
    unmasked: int | None = None
    """The result as it was, if ids were masked in it."""
    lines: tuple[int, ...] = ()
    brief: bool = True
    success: bool = False
    error: int | None = None
    error_kind: int | None = None


def recorded_call(policy: Policy, tool: str, args: Any, result: Any, failed: bool) -> Call:
    """A call as telemetry records it: JSON text, other text, decoded values or `UNKNOWN`."""
    options = policy.for_tool(tool)
    hidden = type(args) is str and is_partly_hidden(args)
    args = UNKNOWN if hidden else parse(args, math.inf if options.ignore_args or policy.signature else CLOSE_LOOK)
    if args is UNKNOWN:
        call = Call(tool, None, options.wait is True)
    else:
        call = _request(policy, options, tool, args, canonical)
    if result is not UNKNOWN and type(result) is not str:
        result = _text(canonical(result))
    result = parse(result, math.inf if options.ignore_result_fields or policy.result_signature else CLOSE_LOOK)
    if result is not UNKNOWN and (options.ignore_result_fields or policy.result_signature):
        result = _narrow(policy, options, result)
        result = parse(_text(canonical(result)))
    _answer(policy, call, args, result, failed)
    return call


def python_request(policy: Policy, tool: str, args: Any) -> Call:
    """A call with Python values as arguments, not yet answered."""
    return _request(policy, policy.for_tool(tool), tool, args, lambda value: canonical(call_signature(tool, value)))


def python_answer(policy: Policy, request: Call, args: Any, result: Any, failed: bool, identities: Identities) -> Call:
    """The request with a Python value as its result."""
    call = Call(request.tool, request.key, request.waits)
    result = _narrow(policy, policy.for_tool(call.tool), result)
    if not policy.balanced:
        result = identities.stringify(result)
    elif type(result) is str:
        result = parse(result)
    elif isinstance(result, BaseException):
        result = f"{type(result).__name__}: {result}"
    else:
        result = parse(_as_json(result, identities))
    _answer(policy, call, args, result, failed)
    return call


def _request(policy: Policy, options: ToolPolicy, tool: str, args: Any, write: Callable[[Any], bytes]) -> Call:
    waits = options.wait
    if isinstance(waits, Mapping) if waits else False:
        waits = isinstance(args, Mapping) and all(args.get(name, UNKNOWN) == v for name, v in waits.items())  # type: ignore[union-attr]
    if options.ignore_args:
        args = without(args, options.ignore_args)
    text = canonical(_string("signature", policy.signature(tool, args))) if policy.signature else write(args)
    if waits is None:
        waits = len(text) < _LONGEST_SLEEP_COMMAND and (b"sleep" in text or b"wait" in text) and _sleeps(text)
    return Call(tool, hash((tool, digest(text))), bool(waits))


def _sleeps(arguments: bytes) -> bool:
    return _SLEEP.search(arguments.replace(b"'", b'"').replace(b"\\n", b" ")) is not None


def _narrow(policy: Policy, options: ToolPolicy, result: Any) -> Any:
    """What of a result the user's options leave to compare."""
    if options.ignore_result_fields and (value := parse(result, math.inf)) is not UNKNOWN:
        result = without(value, options.ignore_result_fields)
    return _string("result_signature", policy.result_signature(result)) if policy.result_signature else result


def _answer(policy: Policy, call: Call, args: Any, value: Any, failed: bool) -> None:
    if type(value) is str and (value := without_notice(value)) is UNKNOWN:
        return
    call.failed = failed
    if not policy.balanced:
        call.result = None if value is UNKNOWN else digest(canonical(value))
        return
    if value is UNKNOWN:
        if not failed:
            return
        value = ""
    text = as_lines(value)
    masked, times, ids = mask(text)
    call.result = digest(masked)
    if ids:
        call.unmasked = digest(text)
    # Between different calls, a few times in a longer result are noise. In a short one, or when there are many, they
    # are the data, and a fresh id is the receipt for new work.
    noisy = times and times <= _MOST_STRAY_TIMES and not ids and masked.count(b"\n") > 1
    call.lines = tuple(map(hash, (masked if noisy else text).split(b"\n")))
    if not failed:
        call.brief = answers.is_brief(text, value)
        call.success = answers.ends_in_success(text)
    elif (message := answers.error_message(masked, call.tool)) is None:
        call.error = None if call.key is None else hash((call.key, call.result))
    else:
        call.brief, call.error = False, digest(message)
        kind = answers.error_kind(message, args)
        call.error_kind = None if kind is None else hash((call.tool, kind))


def _as_json(value: Any, identities: Identities) -> str:
    try:
        return msgspec.json.encode(value, enc_hook=identities.stringify, order="deterministic").decode()
    except (TypeError, ValueError, OverflowError, RecursionError):
        return "=" + identities.stringify(value)  # marked, so that it is not taken for broken JSON


def _text(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def _string(option: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{option} must return str, not {type(value).__name__}")
    return str(value)
