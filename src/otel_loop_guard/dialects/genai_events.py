"""The GenAI conventions' message events, which OpenTelemetry's OpenAI instrumentation writes.

They are log records within a model call's span, and each call logs the whole history. The current conventions put it
in one record, and the older ones write a record for each message.
"""

import math
from collections.abc import Mapping, Sequence

from otel_loop_guard.dialects.facts import Dialect, Message, ModelInput, ModelOutput
from otel_loop_guard.dialects.messages import outputs
from otel_loop_guard.dialects.messages.inputs import Input
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.guard.content import canonical, parse

_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_CHOICE = "gen_ai.choice"
_DETAILS = "gen_ai.client.inference.operation.details"
_INPUT = Input("messages")
_HINT = "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true"


def read(log: Record) -> Message | None:
    if not log.span_id:
        return None
    if log.name == _DETAILS:
        return _details(log)
    body = log.body if isinstance(log.body, Mapping) else {}
    if log.name != _CHOICE:
        message = {**body, "role": _ROLES[log.name], "tool_call_id": body.get("id")}
        return Message(canonical(message).decode("utf-8", "replace"))
    if body.get("index") or not isinstance(answer := body.get("message"), Mapping):
        return None
    return Message(output=outputs.from_response({**answer, "role": "assistant"}, otherwise=ModelOutput(0)))


def _details(log: Record) -> Message | None:
    """The messages are structured values, or JSON text if a backend has stored them."""
    given, answer = (parse(log.attributes.get(f"gen_ai.{side}.messages"), math.inf) for side in ("input", "output"))
    if not (given and isinstance(given, list | tuple)):
        return None
    written = b",".join(map(canonical, given)).decode("utf-8", "replace")
    return Message(written, outputs.from_response(answer))


def input_from(messages: Sequence[str]) -> ModelInput:
    """Takes what the `Message` facts of a model call have as `written`, in order."""
    return _INPUT.read(Record(0, 0, 0, "", 0, 0, {_INPUT.whole: f"[{','.join(messages)}]"}))


DIALECT = Dialect("genai_events", read, (), _HINT, events=(*_ROLES, _CHOICE, _DETAILS))
