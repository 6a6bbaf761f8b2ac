"""Puts a message in one form, whichever provider or framework wrote it.

The shapes are those of the GenAI conventions, OpenAI's two APIs, Anthropic, Gemini, Bedrock, LangChain and Vercel.
They differ in little but their names for the same things.
"""

from typing import Any

import msgspec

from otel_loop_guard.dialects.facts import Call
from otel_loop_guard.guard.content import UNKNOWN, parse

SYSTEM, USER, ASSISTANT, TOOL = "system", "user", "assistant", "tool"

_CALLS = ("tool_call", "tool-call", "tool_use", "function_call", "custom_tool_call")
_RESULTS = ("tool_call_response", "tool-result", "tool_result", "function_call_output", "custom_tool_call_output")
_THOUGHTS = ("reasoning", "thinking", "redacted_thinking")
_TEXTS = ("text", "input_text", "output_text")
_ROLES = {
    **dict.fromkeys(("system", "developer"), SYSTEM),
    **dict.fromkeys(("user", "human"), USER),
    **dict.fromkeys(("assistant", "ai", "AIMessageChunk", "model", *_CALLS, *_THOUGHTS), ASSISTANT),
    **dict.fromkeys(("tool", "function", *_RESULTS), TOOL),
}
_WRAPPERS = {
    "toolUse": "tool_call",
    "function_call": "tool_call",
    "toolResult": "tool_result",
    "function_response": "tool_result",
    "text": "text",
    "reasoningContent": "reasoning",
}
"""Bedrock and Gemini give a part no type. They put it under one of these keys."""


class ChatMessage(msgspec.Struct, gc=False):
    role: str | None
    """It is `None` if the message is of no shape that we know."""
    said: list[Any] = []
    """These are its texts, and whatever else is no call, result or thought."""
    calls: list[Call] = []
    results: list[Call] = []

    @property
    def content(self) -> Any:
        return _joined(self.said)


def message_of(written: Any) -> ChatMessage:
    if type(written) is dict and "lc" in written:
        written = _constructed(written)
    if type(written) is not dict:
        return ChatMessage(None)
    get = written.get
    kind = get("type")
    message = ChatMessage(_ROLES.get(str(get("role") or kind)))
    if kind is not None and (kind in _CALLS or kind in _RESULTS):
        _add(message, written)  # The Responses API lists calls and results among the messages.
    else:
        for part in _listed(get("parts") or get("content")):
            _add(message, part)
    if get("tool_calls") or get("invalid_tool_calls"):
        calls = *_listed(get("tool_calls")), *_listed(get("invalid_tool_calls"))
        message.calls = [_call(call) for call in calls if type(call) is dict]
    if message.role is TOOL and not message.results:
        result = message.content if message.said or get("content") != "" else ""
        message.results = [Call(None, UNKNOWN, result, get("tool_call_id"), _failed(written))]
    return message


def _constructed(call: dict[str, Any]) -> Any:
    """LangChain writes a message as a call of its constructor. In JavaScript only the class's name gives the role."""
    match call:
        case {"id": [*_, str(name)], "kwargs": dict(arguments)} if "type" not in arguments:
            return {"type": name.partition("Message")[0].lower(), **arguments}
    return call.get("kwargs")


def _add(message: ChatMessage, part: Any) -> None:
    if type(part) is not dict:
        message.said.append(part)
        return
    kind = part.get("type")
    if kind is None and (key := next((key for key in _WRAPPERS if part.get(key) is not None), None)):
        kind, part = _WRAPPERS[key], part[key] if type(part[key]) is dict else part
    if kind in _TEXTS:
        message.said.append(_first(part, "content", "text"))
    elif kind in _CALLS:
        message.calls.append(_call(part))
    elif kind in _RESULTS:
        message.results.append(_result(part))
    elif kind not in _THOUGHTS:
        message.said.append(part)


def _call(part: dict[str, Any]) -> Call:
    call_id = _id(part)
    if type(part.get("function")) is dict:
        part = part["function"]
    args = _first(part, "arguments", "input", "args")
    tool = part.get("name") or part.get("toolName")
    return Call(tool, "{}" if args is None or args == "" else args, UNKNOWN, call_id)


def _result(part: dict[str, Any]) -> Call:
    result, failed = _first(part, "response", "result", "output", "content"), _failed(part)
    if type(result) is dict and result.keys() == {"type", "value"}:  # Vercel says here how the call ended.
        result, failed = result["value"], str(result["type"]).startswith("error")
    elif type(result) is list and result and all(type(block) is dict and _is_text(block) for block in result):
        result = _joined([block["text"] for block in result])
    return Call(None, UNKNOWN, result, _id(part), failed)


def _is_text(block: dict[str, Any]) -> bool:
    return "text" in block and block.keys() <= {"type", "text", "cache_control"}


def _id(part: dict[str, Any]) -> Any:
    get = part.get
    return get("call_id") or get("tool_use_id") or get("toolCallId") or get("toolUseId") or get("id")


def _failed(part: dict[str, Any]) -> bool:
    return part.get("is_error") is True or part.get("tool_call_error") is True or part.get("status") == "error"


def _first(part: dict[str, Any], *keys: str) -> Any:
    for key in keys:
        if key in part:
            return part[key]
    return UNKNOWN


def _listed(value: Any) -> Any:
    return value if isinstance(value, (list, tuple)) else (value,) if value else ()


def _joined(pieces: list[Any]) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    if not pieces or any(parse(piece, 0) is UNKNOWN for piece in pieces):
        return UNKNOWN
    return "\n".join(pieces) if all(type(piece) is str for piece in pieces) else pieces
