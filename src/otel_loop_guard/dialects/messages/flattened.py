"""Reads messages that are spread over numbered attributes, as OpenInference and early OpenLLMetry write them."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import count
from typing import Any

from otel_loop_guard.dialects.messages.shapes import ChatMessage, message_of
from otel_loop_guard.dialects.record import Attributes


class Layout:
    """The names of the attributes. Each `{}` stands for a number."""

    def __init__(self, message: str, call_id: str, call_function: str) -> None:
        self._message, self._call_function = message, call_function
        self._first_role, self._second_role = message.format(0) + "role", message.format(1) + "role"
        self._role_key = lru_cache(maxsize=256)(f"{message}role".format)
        self._id_key = lru_cache(maxsize=256)(f"{message}{call_id}".format)
        self._tool_key = lru_cache(maxsize=256)(f"{message}{call_function}name".format)

    def numbers(self, attributes: Attributes) -> range:
        """Gives the numbers of the messages. Some writers keep the first one for a system prompt or a thought."""
        first = 0 if self._first_role in attributes else 1
        if self._second_role not in attributes:
            return range(first, 1)
        end = bisect_left(range(len(attributes) + 2), True, 2, key=lambda at: self._role_key(at) not in attributes)
        return range(first, end)

    def newest(self, attributes: Attributes) -> Iterator[ChatMessage] | None:
        """Gives the whole messages that are left, if the oldest attributes were dropped, as SDKs before 1.46 do."""
        prefix = self._message.partition("{")[0]
        if self._first_role in attributes:
            return None
        numbers = (key[len(prefix) :].partition(".")[0] for key in attributes if key.startswith(prefix))
        found = sorted({int(number) for number in numbers if number.isdecimal()})[1:]
        return map(partial(self.message, attributes), reversed(found)) if found else None

    def asked(self, attributes: Attributes, number: int) -> list[tuple[Any, Any]]:
        """Gives the id and the tool of each call that a message asks for."""
        calls: list[tuple[Any, Any]] = []
        while tool := attributes.get(self._tool_key(number, len(calls))):
            calls.append((attributes.get(self._id_key(number, len(calls))), tool))
        return calls

    def backwards(self, attributes: Attributes) -> Iterator[ChatMessage] | None:
        numbers = self.numbers(attributes)
        return map(partial(self.message, attributes), reversed(numbers)) if numbers else None

    def message(self, attributes: Attributes, number: int) -> ChatMessage:
        get, prefix = attributes.get, self._message.format(number)
        calls = []
        for at, (call_id, name) in enumerate(self.asked(attributes, number)):
            arguments = get(f"{prefix}{self._call_function.format(at)}arguments")  # Empty ones are left out.
            calls.append({"name": name, "arguments": arguments, "id": call_id})
        content = get(prefix + "content") or list(_blocks(attributes, prefix))
        role, answered = get(prefix + "role"), get(prefix + "tool_call_id")
        return message_of({"role": role, "content": content, "tool_calls": calls, "tool_call_id": answered})


def _blocks(attributes: Attributes, prefix: str) -> Iterator[Any]:
    for at in count():
        block = f"{prefix}contents.{at}.message_content."
        if (kind := attributes.get(block + "type")) is None:
            return
        if kind == "text" and block + "text" in attributes:
            yield attributes[block + "text"]
        elif kind == "image":
            yield attributes.get(block + "image.image.url", "__REDACTED__")


_OPENINFERENCE_CALL = "tool_calls.{}.tool_call.id", "tool_calls.{}.tool_call.function."
OPENINFERENCE_INPUT = Layout("llm.input_messages.{}.message.", *_OPENINFERENCE_CALL)
OPENINFERENCE_OUTPUT = Layout("llm.output_messages.{}.message.", *_OPENINFERENCE_CALL)
PROMPT = Layout("gen_ai.prompt.{}.", "tool_calls.{}.id", "tool_calls.{}.")
COMPLETION = Layout("gen_ai.completion.{}.", "tool_calls.{}.id", "tool_calls.{}.")
