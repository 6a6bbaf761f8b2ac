"""Haystack's own tracer, which writes no GenAI attributes, and OpenInference's, which writes no span for a tool."""

from typing import Any

import msgspec

from otel_loop_guard.dialects import tokens
from otel_loop_guard.dialects.facts import AgentSpan, Call, Dialect, Fact, ModelOutput, ModelReply
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.guard.content import UNKNOWN

_OPENINFERENCE = "openinference.instrumentation.haystack"


class _Part(msgspec.Struct):
    text: str | None = None
    tool_call: dict[str, Any] | None = None


class _Reply(msgspec.Struct):
    meta: dict[str, Any] = {}
    content: list[_Part] = []


class _Output(msgspec.Struct):
    replies: list[_Reply]


_decode = msgspec.json.Decoder(_Output).decode


def read(span: Record) -> Fact | None:
    get = span.attributes.get
    if span.name == "haystack.agent.step.tool":
        return Call(
            get("haystack.tool.name"),
            get("haystack.agent.step.tool.input", UNKNOWN),
            get("haystack.agent.step.tool.output", UNKNOWN),
            failed=get("haystack.tool.error") is True,
            turn=span.parent_id,
        )
    if span.name == "haystack.agent.step.llm":
        return _model(get("haystack.agent.step.llm.output"))
    if span.name == "haystack.agent.run":
        return AgentSpan(agent="Agent")
    if span.scope == _OPENINFERENCE and span.name in ("Agent.run", "Agent.run_async"):
        return AgentSpan(agent="Agent")
    return None


def _model(output: Any) -> ModelReply:
    """The model's name and its token counts are in its reply, and so are recorded only with content."""
    try:
        reply = _decode(output).replies[0]
    except (TypeError, ValueError, IndexError, RecursionError, msgspec.DecodeError):
        return ModelReply()
    requested = sum(part.tool_call is not None for part in reply.content)
    answer = UNKNOWN if requested else "".join(part.text or "" for part in reply.content)
    used = tokens.in_response(reply.meta.get("usage"))
    return ModelReply(reply.meta.get("model"), used, ModelOutput(requested, answer=answer))


DIALECT = Dialect(
    "haystack",
    read,
    ("haystack.tool.name", "haystack.agent.max_steps", "haystack.agent.step.llm.output"),
    "set HAYSTACK_CONTENT_TRACING_ENABLED=true",
    scopes=("haystack", _OPENINFERENCE),
)
