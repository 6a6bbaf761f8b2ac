"""Says what is new in a model's input: the results of the calls that it asked for, or a message from the user."""

from collections.abc import Iterator
from itertools import chain, dropwhile
from typing import Any

import msgspec

from otel_loop_guard.dialects.facts import Call, ModelInput
from otel_loop_guard.dialects.messages import history
from otel_loop_guard.dialects.messages.flattened import Layout
from otel_loop_guard.dialects.messages.shapes import ASSISTANT, SYSTEM, USER, ChatMessage
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.guard.content import UNKNOWN, canonical, parse

COUNT_LIMIT_HINT = "raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT, which dropped messages from model spans"
LENGTH_LIMIT_HINT = "raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT, which cut off the messages in model spans"
STORED_HISTORY_HINT = "give each tool call a span, since the provider keeps the history and the model spans lack it"


class _End(msgspec.Struct, gc=False):
    """What has happened since the model last spoke."""

    calls: list[Call] | None = []
    """These calls were answered. It is `None` if only their results are there."""
    asked: ChatMessage | None = None
    """This is the user's last message."""
    others: list[ChatMessage] = []
    """If the user sent several messages running, these are the earlier ones."""
    spoken: ChatMessage | None = None
    """The model's turn begins with this message."""
    words: int | None = None
    """A digest of the user's last message, unless a placeholder stands in for it."""

    def digest(self) -> int | None:
        """The results are left out, since frameworks shorten them as the history grows."""
        if self.calls:
            return hash(tuple((str(call.call_id), str(call.tool), canonical(parse(call.args))) for call in self.calls))
        return self.words


class Input(msgspec.Struct, frozen=True):
    """Where one dialect's model spans hold their input."""

    whole: str = ""
    """This attribute holds the whole history."""
    flattened: Layout | None = None

    def read(self, span: Record) -> ModelInput:
        whole, instructions = span.attributes.get(self.whole), span.attributes.get("gen_ai.system_instructions")
        if (messages := self._backwards(span)) is None:
            task = hash(canonical(instructions)) if instructions else 0
            return ModelInput(task=task, unread=True, is_hidden=bool(whole), hint=_limit_reached(span, whole))
        last = next(messages, ChatMessage(None))
        end = _end_of(chain((last,), messages))
        if end.calls is None:
            return ModelInput(unread=True, hint=_limit_reached(span, whole) or STORED_HISTORY_HINT)
        message, task = None, 0
        if end.words is not None:
            message = hash((end.words, canonical(instructions or history.beginning(whole))))
        if not end.calls:
            # An item may come before a fixed question about it, so all that is new in the prompt is the task.
            prompt = last, *end.others
            task = hash((message, *(canonical(part) for each in prompt for part in each.said if part is not UNKNOWN)))
        unread = not end.calls and message is None and (end.asked is not None or end.spoken is None)
        return ModelInput(
            end.calls,
            ending=end.digest(),
            earlier_ending=_end_of(dropwhile(_is_the_models, messages)).digest(),
            size=len(whole) if isinstance(whole, (str, list, tuple)) else len(span.attributes),
            message=message,
            task=task,
            follows_answer=bool(end.asked and end.spoken and not end.spoken.calls and not end.others),
            unread=unread,
            is_hidden=unread and end.asked is not None,
            hint=_limit_reached(span, whole) if unread else "",
        )

    def _backwards(self, span: Record) -> Iterator[ChatMessage] | None:
        if whole := span.attributes.get(self.whole):
            messages = history.backwards(whole)
            if (last := next(messages, None)) and last.role:
                return chain((last,), messages)
        if self.flattened is None:
            return None
        return (self.flattened.newest if span.dropped_attributes else self.flattened.backwards)(span.attributes)


def _limit_reached(span: Record, whole: Any) -> str:
    if span.dropped_attributes:
        return COUNT_LIMIT_HINT
    is_cut = type(whole) is str and whole.startswith(("[{", '{"')) and history.decoded(whole) is None
    return LENGTH_LIMIT_HINT if is_cut else ""


def _end_of(messages: Iterator[ChatMessage]) -> _End:
    """Takes messages, newest first, up to the start of the model's last turn."""
    end = _End()
    results: list[Call] = []
    calls: list[Call] = []
    for message in messages:
        if message.role is ASSISTANT:
            end.spoken, calls = message if message.calls else end.spoken or message, message.calls + calls
            if len(calls) >= len(results):
                break
        elif message.results and not end.spoken:
            results = message.results + results
        elif message.role is USER and not (end.asked or results):
            end.asked = message
        elif message.role is USER and not results:
            end.others.append(message)
        elif message.role is not SYSTEM:
            break
    if results:
        end.calls = _paired(calls, results) if calls else None
    if end.asked is not None and parse(words := end.asked.content, 0) is not UNKNOWN:
        end.words = hash(canonical(words))
    return end


def _is_the_models(message: ChatMessage) -> bool:
    """The Responses API writes one turn of the model as several messages."""
    return message.role is ASSISTANT


def _paired(calls: list[Call], results: list[Call]) -> list[Call]:
    """Some writers leave the ids out, or give a call another id than its result. The order is then all there is."""
    pairs = list(zip(calls, results, strict=True)) if len(calls) == len(results) else []
    if len(pairs) != 1:
        by_id = {result.call_id: result for result in results if type(result.call_id) is str}
        found = [(call, by_id[call.call_id]) for call in calls if type(call.call_id) is str and call.call_id in by_id]
        if not pairs or (found and len(by_id) == len(results)):
            pairs = found
    return [
        Call(call.tool, call.args, result.result, result.call_id or call.call_id, result.failed)
        for call, result in pairs
    ]
