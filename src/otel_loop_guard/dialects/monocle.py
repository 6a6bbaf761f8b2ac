"""Monocle, which names things as numbered entities and keeps content in span events."""

from otel_loop_guard.dialects import tokens
from otel_loop_guard.dialects.facts import (
    AgentSpan,
    Call,
    Dialect,
    Fact,
    ModelReply,
)
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.dialects.values import event, with_people
from otel_loop_guard.guard.content import UNKNOWN


def read(span: Record) -> Fact | None:
    fact = _step(span)
    return fact and with_people(fact, span, span.attributes.get("scope.agentic.session"))


def _step(span: Record) -> Fact | None:
    get = span.attributes.get
    kind = get("span.type")
    if kind in ("agentic.tool.invocation", "agentic.mcp.invocation"):
        return Call(
            get("entity.1.name") or span.name,
            event(span, "data.input").get("input", UNKNOWN),
            event(span, "data.output").get("response", UNKNOWN),
            agent=get("entity.2.name") if str(get("entity.2.type")).startswith("agent") else None,
            mcp=kind == "agentic.mcp.invocation",
        )
    if kind == "agentic.invocation":
        return AgentSpan(agent=get("entity.1.name"))
    if kind in ("inference", "inference.framework"):
        model = get("entity.2.name") if str(get("entity.2.type")).startswith("model") else None
        return ModelReply(model, tokens.in_response(event(span, "metadata")))
    return None


DIALECT = Dialect("monocle", read, ("span.type",), "keep Monocle's data.input and data.output span events")
