"""Ways of taking values out of records that several dialects share."""

import math
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from otel_loop_guard.dialects import tokens
from otel_loop_guard.dialects.facts import Fact, Usage
from otel_loop_guard.dialects.record import Attributes, Record
from otel_loop_guard.guard.content import UNKNOWN, parse

_PAUSES = ("GraphInterrupt", "NodeInterrupt", "ApprovalRequired", "CallDeferred", "InterruptException")


def usage(values: Any, input: str, output: str, cached: str = "") -> Usage | None:
    """Reads the token counts of these names, from attributes or from JSON text."""
    if type(values) is str:
        values = parse(values)
    return tokens.of(values.get(input), values.get(cached), values.get(output)) if hasattr(values, "get") else None


def conversation_of(span: Record) -> Any:
    """Reads the attributes that all conventions share, as `user_of` does."""
    return span.attributes.get("gen_ai.conversation.id") or span.attributes.get("session.id")


def user_of(span: Record) -> Any:
    return span.attributes.get("user.id") or span.attributes.get("enduser.id")


def with_conversation(fact: Fact, span: Record, conversation: Any = None, user: Any = None) -> Fact:
    """Adds the conversation and the user. The last two arguments stand in where the shared attributes are missing."""
    conversation, user = conversation_of(span) or conversation, user_of(span) or user
    return replace(fact, conversation=conversation, user=user) if conversation or user else fact


def event(span: Record, name: str) -> Attributes:
    """The attributes of the span's last event of this name."""
    for found, attributes in reversed(span.events):
        if found == name:
            return attributes
    return {}


def is_pause(span: Record) -> bool:
    """The span raised an exception by which its framework stops to ask a human, and it will be run again."""
    raised = span.attributes.get("error.type") or (span.events and event(span, "exception").get("exception.type"))
    return type(raised) is str and raised.rpartition(".")[2] in _PAUSES


def unwrap(content: Any, *path: str) -> Any:
    """What lies at `path` in a JSON envelope; `UNKNOWN` if the envelope is cut off; else the content as it came."""
    value = parse(content, math.inf) if type(content) is str else content
    for key in path:
        if not (type(value) is dict or isinstance(value, Mapping)) or key not in value:
            return UNKNOWN if value is UNKNOWN else content
        value = value[key]
    return value


def keyword_arguments(content: Any) -> Any:
    """The arguments out of an `{"args": [], "kwargs": {...}}` envelope."""
    if type(content) is not str or not content.startswith(('{"args":', '{"kwargs":')):
        return content
    value = parse(content)
    if type(value) is dict and not value.get("args") and value.keys() <= {"args", "kwargs", "sanitize_inputs_outputs"}:
        return value.get("kwargs", {})
    return content
