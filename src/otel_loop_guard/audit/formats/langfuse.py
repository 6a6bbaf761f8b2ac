"""Langfuse observations, from its UI, its API or a blob export, as the spans that its SDK would have sent.

A blob export writes an empty string for what was not recorded, and flattens the metadata to keys such as
`attributes.tool.name`.
"""

from typing import Any

from otel_loop_guard.audit.formats.fields import check_parent, decoded, first, iso_time, mapping, present, text, text_id
from otel_loop_guard.dialects.record import Record, Resource, resource_of

_PREFIX = "langfuse.observation."
_TOOL_NAMES = ("gen_ai.tool.name", "ai.toolCall.name", "tool.name")
_AGENT_NAMES = ("gen_ai.agent.name", "ai.telemetry.functionId", "gen_ai.agent.id")
_SECTIONS = ("attributes", "resourceAttributes", "scope")
_BEEAI = {"beeai.version"}, {"target", "traceId"}, {"metadata.path", "metadata.id"}
"""Only their own attributes tell BeeAI's spans for events from calls and agents."""
# Langfuse files some of these under a vaguer type, and keeps the span's own attributes in the metadata.
_TYPES = {
    ("gen_ai.operation.name", "execute_tool"): "tool",
    ("gen_ai.operation.name", "invoke_agent"): "agent",
    ("openinference.span.kind", "TOOL"): "tool",
    ("traceloop.span.kind", "tool"): "tool",
    ("ai.operationId", "ai.toolCall"): "tool",
    ("ai.operationId", "ai.generateText"): "agent",
    ("ai.operationId", "ai.streamText"): "agent",
}


def is_observation(item: dict[str, Any]) -> bool:
    return "id" in item and "type" in item and ("traceId" in item or "trace_id" in item)


def is_trace(item: dict[str, Any]) -> bool:
    """Scores match too. Neither a trace nor a score is a span."""
    return "id" in item and "timestamp" in item and ("projectId" in item or "project_id" in item)


def span(item: dict[str, Any], trace: dict[str, Any]) -> Record:
    """`trace` is the trace that the export lists the observation with, if it does."""
    metadata = mapping(item.get("metadata"))
    original = _section(metadata, "attributes")
    kind = _kind(item, original)
    name = first(original, *{"tool": _TOOL_NAMES, "agent": _AGENT_NAMES}.get(kind, ())) or item.get("name")
    content = {side: None if item.get(side) == "" else text(item.get(side)) for side in ("input", "output")}
    if any(original.keys() >= keys for keys in _BEEAI):
        attributes = present({"output.value": content["output"]}) | original
    else:
        own = {f"metadata.{key}": text(value) for key, value in metadata.items() if not key.startswith(_SECTIONS)}
        fields = {"type": kind, "level": item.get("level"), **content, **own, **_model_call(item)}
        attributes = {_PREFIX + key: value for key, value in fields.items()}
    session = first(item, "sessionId", "session_id") or first(trace, "sessionId", "session_id")
    attributes["session.id"] = session or first(original, "gen_ai.conversation.id", "session.id")
    attributes["user.id"] = first(item, "userId", "user_id") or first(trace, "userId", "user_id")
    start = first(item, "startTime", "start_time")
    parent_id = text_id(first(item, "parentObservationId", "parent_observation_id"), 8)
    check_parent(item, parent_id)
    return Record(
        text_id(first(item, "traceId", "trace_id"), 16),
        text_id(item["id"], 8),
        parent_id,
        str(name or ""),
        iso_time(start, "startTime"),
        iso_time(first(item, "endTime", "end_time") or start, "endTime"),
        present(attributes),
        _resource(item, trace, _section(metadata, "resourceAttributes")),
        error=str(first(item, "statusMessage", "status_message") or "") if item.get("level") == "ERROR" else None,
    )


def _section(metadata: dict[str, Any], name: str) -> dict[str, Any]:
    prefix = name + "."
    flat = {key.removeprefix(prefix): value for key, value in metadata.items() if key.startswith(prefix)}
    return mapping(metadata.get(name)) | flat


def _kind(item: dict[str, Any], original: dict[str, Any]) -> str:
    if original.get("gen_ai.tool.name") and "gen_ai.operation.name" not in original:
        return "tool"  # Koog names no operation.
    return next((kind for (key, value), kind in _TYPES.items() if original.get(key) == value), item["type"].lower())


def _model_call(item: dict[str, Any]) -> dict[str, Any]:
    """Langfuse writes zero for tokens that it was not told of, and for a model whose price it does not know."""
    totals = {
        "input": first(item, "inputUsage", "promptTokens", "prompt_tokens"),
        "output": first(item, "outputUsage", "completionTokens", "completion_tokens"),
    }
    usages = (*map(item.get, ("usageDetails", "usage_details", "providedUsageDetails", "usage")), totals)
    usage = next(filter(None, map(_amounts, usages)), None)
    costs = _amounts(first(item, "costDetails", "cost_details", "providedCostDetails"))
    total = first(item, "totalCost", "total_cost", "calculatedTotalCost", "calculated_total_cost")
    return {
        "model.name": first(item, "model", "providedModelName", "provided_model_name"),
        "usage_details": text(usage),
        "cost_details": text(costs or _amounts({"total": total}) or None),
    }


def _amounts(details: Any) -> dict[str, float]:
    """The numbers in the details, which some exports write as text. If all are zero, there are none."""
    amounts = {key: n for key, value in mapping(details).items() if type(n := decoded(value)) in (int, float)}
    return amounts if any(amounts.values()) else {}


def _resource(item: dict[str, Any], trace: dict[str, Any], attributes: dict[str, Any]) -> Resource:
    release = item.get("release") or trace.get("release") or attributes.get("service.version")
    environment = item.get("environment") or trace.get("environment")
    stated = {
        "service.version": release or item.get("version") or trace.get("version"),
        "deployment.environment.name": None if environment == "default" else environment,
    }
    return resource_of(attributes | present(stated))
