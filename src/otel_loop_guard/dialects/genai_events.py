"""The GenAI conventions' message events, which OpenTelemetry's OpenAI instrumentation writes.

Each message of a model call is a log record within the call's span, and each call logs the whole history.
"""

from collections.abc import Mapping, Sequence

from otel_loop_guard.dialects.facts import (
    Dialect,
    Message,
    ModelInput,
    ModelOutput,
)
from otel_loop_guard.dialects.messages import outputs
from otel_loop_guard.dialects.messages.inputs import Input
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.guard.content import canonical

_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_CHOICE = "gen_ai.choice"
_INPUT = Input("messages")
_HINT = "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true"


def read(log: Record) -> Message | None:
    if not log.span_id:
        return None
    body = log.body if isinstance(log.body, Mapping) else {}
    if log.name != _CHOICE:
        message = {**body, "role": _ROLES[log.name], "tool_call_id": body.get("id")}
        return Message(canonical(message).decode("utf-8", "replace"))
    if body.get("index") or not isinstance(answer := body.get("message"), Mapping):
        return None
    return Message(output=outputs.from_response({**answer, "role": "assistant"}, otherwise=ModelOutput(0)))


def input_from(messages: Sequence[str]) -> ModelInput:
    """Takes what the `Message` facts of a model call have as `written`, in order."""
    return _INPUT.read(Record(0, 0, 0, "", 0, 0, {_INPUT.whole: f"[{','.join(messages)}]"}))


DIALECT = Dialect("genai_events", read, (), _HINT, events=(*_ROLES, _CHOICE))
