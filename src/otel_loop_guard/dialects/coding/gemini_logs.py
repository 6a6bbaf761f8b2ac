"""The logs of Gemini CLI, which its fork Qwen Code shares. A call's result shows only in the next request."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

import msgspec
from msgspec.structs import replace

from otel_loop_guard.dialects.coding.fields import arguments, fields, is_false, seconds, text, user_id, with_media
from otel_loop_guard.dialects.facts import Call, Fact, ModelInput, ModelReply, ModelRequest, Prompt, Usage
from otel_loop_guard.dialects.record import Attributes, Record
from otel_loop_guard.dialects.tokens import count
from otel_loop_guard.guard.content import UNKNOWN

EVENTS = ("user_prompt", "api_request", "api_response", "tool_call")
SHELL = "run_shell_command"

Unwrap = Callable[[Call], Call]
"""It takes the program's own envelope off a call's result, and reads the exit code in it."""

_NARRATION = {SHELL: "description", "agent": "description", "replace": "instruction"}
_TURN_NUMBER = re.compile(r"(?<!#)#\d+\Z")
_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


def read(log: Record, program: str, unwrap: Unwrap) -> Fact:
    get = log.attributes.get
    match log.name.rpartition(".")[2]:
        case "user_prompt":
            fact: Fact = Prompt()
        case "api_request":
            fact = ModelRequest(partial(_last_calls, unwrap))
        case "api_response":
            fact = ModelReply(get("model"), _usage(log.attributes), response_id=get("response_id"))
        case _:
            fact = replace(call(get("function_name"), get("function_args"), get("call_id")), turn=get("response_id"))
            if is_false(get("success")):
                fact = unwrap(replace(fact, failed=True, result=text(get("error"))))
    fact = in_session(fact, get("session.id"), get("prompt_id"), program)
    user = user_id(get("user.id") or get("installation.id"))
    return replace(fact, agent=get("subagent_name") or fact.agent, user=user, seconds=seconds(get("duration_ms")))


def in_session(fact: Fact, session: Any, prompt_id: Any, program: str) -> Fact:
    """A sub-agent's prompt id ends with the number of its turn. The main agent's ends with several `#`, or has none."""
    run, in_subagent = _TURN_NUMBER.subn("", str(prompt_id))
    return replace(fact, session=session, conversation=session, run=run, agent=None if in_subagent else program)


def call(tool: Any, args: Any, call_id: Any) -> Call:
    waits = tool == "read_background_output"
    return Call(tool, arguments(args, _NARRATION.get(str(tool))), call_id=call_id, waits=waits, partial=True)


def answered(asked: Call, response: Any, unwrap: Unwrap, parts: Sequence[Any] = ()) -> Call:
    """Gives a call the result that the model was sent. Images are in the `parts` that begin with the response."""
    response = fields(response)
    result = response.get("error", response.get("output", response or UNKNOWN))
    known = unwrap(replace(asked, result=result, failed=asked.failed or "error" in response))
    return replace(known, result=with_media(known.result, _media(parts)))


def _media(parts: Sequence[Any]) -> list[Any]:
    """Newer models get them within the function's response, and older ones between it and the next response."""
    if not parts:
        return []
    beside = takewhile(lambda part: "functionResponse" not in fields(part), parts[1:])
    within = parts[0]["functionResponse"].get("parts")
    found = map(fields, [*(within if type(within) is list else ()), *beside])
    return [part for part in found if "inlineData" in part or "fileData" in part]


def _last_calls(unwrap: Unwrap, request: Record) -> ModelInput:
    """A request holds the whole history, of which only the last two messages are decoded."""
    calls = []
    try:
        asked, results = map(msgspec.json.decode, _split(request.attributes.get("request_text", "[]"))[-2:])
        args = {part.get("id"): part.get("args") for part in _parts(asked, "functionCall") if part.get("id")}
        for index, part in enumerate(results["parts"]):
            if answer := part.get("functionResponse"):
                made = call(answer["name"], args.get(answer.get("id")), answer.get("id"))
                calls.append(answered(made, answer["response"], unwrap, results["parts"][index:]))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return ModelInput()
    return ModelInput(calls)


def _parts(message: Any, kind: str) -> list[Any]:
    return [part[kind] for part in message["parts"] if kind in part]


def _usage(attributes: Attributes) -> Usage:
    """Whether the output count includes the model's thoughts depends on the provider. The total always does."""
    prompt, completion, total = (count(attributes.get(f"{name}_token_count")) for name in ("input", "output", "total"))
    if prompt is not None and total:
        completion = max(completion or 0, total - prompt)
    return Usage(prompt, count(attributes.get("cached_content_token_count")), completion)
