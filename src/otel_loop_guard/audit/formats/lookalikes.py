"""Says what JSON looks like, when it is in no format that is read."""

import re
from typing import Any

_BY_FIELDS = {
    "Zipkin's spans": {"traceId", "id", "localEndpoint"},
    "Weave's calls": {"op_name", "trace_id", "started_at"},
    "Braintrust's logs": {"root_span_id", "span_attributes"},
    "Datadog's spans": {"span_id", "trace_id", "start_ns"},
    "a session file of Gemini CLI": {"sessionId", "projectHash"},
}
_OPIK_TYPES = ("general", "tool", "llm", "guardrail")
_PLAIN_NAME = re.compile(r"[A-Za-z_.]{1,24}")
"""Other keys may be data, such as ids or addresses, and a message quotes no data."""
_MOST_FIELDS = 5


def named(item: dict[str, Any]) -> str | None:
    """Gives the name of a format that holds agents' calls and is not read."""
    # Opik's spans have the fields that mark Langfuse's observations, whose types are in capitals.
    is_opik = item.get("type") in _OPIK_TYPES and item.keys() >= {"id", "trace_id", "start_time"}
    if is_opik and "parent_observation_id" not in item:
        return "Opik's spans"
    return next((name for name, fields in _BY_FIELDS.items() if item.keys() >= fields), None)


def described(item: Any) -> str:
    fields = [key for key in item if _PLAIN_NAME.fullmatch(key)] if type(item) is dict else []
    return f"JSON with the fields {', '.join(fields[:_MOST_FIELDS])}" if fields else "other JSON"
