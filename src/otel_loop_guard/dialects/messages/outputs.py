"""Says which calls a model asked for, and what it answered. This runs for every model span, so it decodes little."""

from collections.abc import Iterable
from typing import Any

import msgspec

from otel_loop_guard.dialects.facts import NO_OUTPUT, ModelOutput
from otel_loop_guard.dialects.messages.flattened import Layout
from otel_loop_guard.dialects.messages.history import decoded
from otel_loop_guard.dialects.messages.shapes import ASSISTANT, ChatMessage, message_of
from otel_loop_guard.dialects.record import Attributes
from otel_loop_guard.guard.content import parse

_FOR_CALLS = ("tool_calls", "tool_call", "tool-calls", "tool_use", "function_call", "function_calls")


class _Part(msgspec.Struct, gc=False):
    type: str = ""
    id: str | None = None
    name: str | None = None


class _Choice(msgspec.Struct, gc=False):
    parts: list[_Part] = []


_skim = msgspec.json.Decoder(list[_Choice]).decode


def from_parts(recorded: Any) -> ModelOutput:
    """Reads `gen_ai.output.messages`."""
    if type(recorded) is str and (
        calls := recorded.count('"type":"tool_call"') or recorded.count('"type": "tool_call"')
    ):
        try:
            asked = [
                (part.id, part.name) for each in _skim(recorded) for part in each.parts if part.type == "tool_call"
            ]
        except (msgspec.DecodeError, ValueError, RecursionError):  # A length limit may have cut it off.
            return ModelOutput(calls)
        if not _may_hand_off(asked):
            return ModelOutput(calls, asked)
    return from_response(recorded)


def from_flattened(attributes: Attributes, layout: Layout) -> ModelOutput:
    numbers, asked = layout.numbers(attributes), []
    for number in numbers:
        asked += layout.asked(attributes, number)
    if asked and not _may_hand_off(asked):
        return ModelOutput(len(asked), asked)
    return _from_messages([layout.message(attributes, number) for number in numbers]) or NO_OUTPUT


def from_response(recorded: Any, otherwise: ModelOutput = NO_OUTPUT) -> ModelOutput:
    """Reads a provider's whole response, one message or a list of messages."""
    if type(recorded) is str:
        recorded = decoded(recorded) if recorded.startswith(("{", "[{")) else None
    if type(recorded) is dict:
        recorded = recorded.get("choices") or recorded.get("output") or recorded.get("generations") or [recorded]
    if not (isinstance(recorded, (list, tuple)) and recorded):
        return otherwise
    items = recorded[0] if type(recorded[0]) is list else recorded
    return _from_messages(message_of(item.get("message", item)) for item in items if type(item) is dict) or otherwise


def with_finish_reason(output: ModelOutput, reason: Any, stop_is_final: bool) -> ModelOutput:
    """Corrects or stands in for the messages, of which some writers leave the calls out.

    Gemini and the Responses API give the reason "stop" even if they ask for calls.
    """
    if reason and isinstance(reason, (list, tuple)):
        reason = reason[0]
    if type(reason) is not str:
        return output
    reason = reason.strip('[]"').rpartition(".")[2].lower()
    if reason in _FOR_CALLS:
        return ModelOutput(1)
    if reason == "end_turn" or (reason == "stop" and stop_is_final):
        return ModelOutput(0, answer=output.answer)
    return output


def _from_messages(messages: Iterable[ChatMessage]) -> ModelOutput | None:
    whole = ChatMessage(None)
    for message in messages:
        if message.role is ASSISTANT:
            whole = ChatMessage(ASSISTANT, whole.said + message.said, whole.calls + message.calls)
    if whole.role is None:
        return None
    asked = [(call.call_id, call.tool) for call in whole.calls]
    if _may_hand_off(asked):
        # What one agent passes to the next may be recorded nowhere but in these arguments.
        whole.said = [*filter(None, whole.said), parse(whole.calls[0].args)]
    elif asked:
        return ModelOutput(len(asked), asked)
    return ModelOutput(len(asked), asked, whole.content)


def _may_hand_off(asked: list[tuple[Any, Any]]) -> bool:
    """For a call such as `transfer_to_billing` the model's words are digested, in case a handoff's span follows."""
    tool = str(asked[0][1]) if len(asked) == 1 else ""
    return "transfer_to_" in tool or "handoff" in tool
