"""Monocle, which names things as numbered entities and keeps content in span events."""

from typing import Any

from otel_loop_guard.dialects import tokens
from otel_loop_guard.dialects.facts import AgentSpan, Call, Dialect, Fact, ModelReply
from otel_loop_guard.dialects.messages import history
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.dialects.values import event, with_conversation
from otel_loop_guard.guard.content import CLOSE_LOOK, UNKNOWN


def read(span: Record) -> Fact | None:
    fact = _step(span)
    return fact and with_conversation(fact, span, span.attributes.get("scope.agentic.session"))


def _step(span: Record) -> Fact | None:
    get = span.attributes.get
    kind = get("span.type")
    if kind in ("agentic.tool.invocation", "agentic.mcp.invocation"):
        return Call(
            get("entity.1.name") or span.name,
            _arguments(event(span, "data.input").get("input", UNKNOWN)),
            event(span, "data.output").get("response", UNKNOWN),
            agent=get("entity.2.name") if str(get("entity.2.type")).startswith("agent") else None,
            mcp=kind == "agentic.mcp.invocation",
            own_trace=True,
        )
    if kind == "agentic.invocation":
        return AgentSpan(agent=get("entity.1.name"))
    if kind in ("inference", "inference.framework"):
        model = get("entity.2.name") if str(get("entity.2.type")).startswith("model") else None
        return ModelReply(model, tokens.in_response(event(span, "metadata")))
    return None


def _arguments(recorded: Any) -> Any:
    """They may be written as Python's `repr`, and must equal those that the framework's own span has as JSON."""
    is_repr = type(recorded) is str and recorded.startswith("{'") and len(recorded) <= CLOSE_LOOK
    return (history.decoded(recorded) or recorded) if is_repr else recorded


DIALECT = Dialect("monocle", read, ("span.type",), "keep Monocle's data.input and data.output span events")
