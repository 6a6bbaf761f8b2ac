"""Reads a history that is recorded as one long text, from its end.

Decoding it all for every model call would make each turn of a run slower than the one before. So we cut out the
middle, from the opening of the list to the start of a late message, and decode the rest. A cut in any other place, such
as within a string or a nested list, leaves text that does not decode.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec

from otel_loop_guard.dialects.messages.shapes import ChatMessage, message_of
from otel_loop_guard.guard.content import decode_json

_LISTS = ("messages", "input", "contents")
_OPENING = re.compile(r'\A\[\[?|"(?:messages|input|contents)": ?\[\[?')
_BETWEEN_MESSAGES = re.compile(r"""\}, ?(?=\{["'](?:role|content|parts|lc|id|call_id|arguments)["'])""")
_FIRST_WINDOW = 1024
_CUTS_TRIED = 4


def backwards(recorded: Any) -> Iterator[ChatMessage]:
    """Gives the messages from the last to the first. It gives none if the text is cut off or is no history.

    `recorded` is a list of messages, or a request that holds one, as a value, as JSON or as Python's `repr`.
    """
    if type(recorded) is str:
        if not (recorded.startswith(("[", "{")) and recorded.endswith(("]", "}"))):
            return iter(())
        if len(recorded) > 2 * _FIRST_WINDOW:
            return _from_the_end(recorded)
        recorded = decoded(recorded)
    return map(message_of, reversed(_messages_in(recorded)))


def beginning(recorded: Any) -> Any:
    """Gives what comes before the second message, which holds the system prompt if there is one."""
    if type(recorded) is not str:
        return _messages_in(recorded)[:1]
    between = _BETWEEN_MESSAGES.search(recorded)
    return recorded[: between.start()] if between else ""


def decoded(text: str) -> Any:
    """Gives `None` for text that is neither JSON nor a Python literal."""
    try:
        return ast.literal_eval(text) if text.startswith(("[{'", "{'")) else decode_json(text)
    except (msgspec.DecodeError, ValueError, TypeError, SyntaxError, RecursionError):
        return None


def _from_the_end(recorded: str) -> Iterator[ChatMessage]:
    given = 0
    for messages in _ever_longer_ends(recorded):
        yield from map(message_of, islice(reversed(messages), given, None))
        given = len(messages)


def _ever_longer_ends(recorded: str) -> Iterator[Sequence[Any]]:
    window = _FIRST_WINDOW
    if opening := _OPENING.search(recorded):
        head = recorded[: opening.end()]
        while 2 * window < len(recorded) - len(head):
            for cut in islice(_BETWEEN_MESSAGES.finditer(recorded, len(recorded) - window), _CUTS_TRIED):
                if messages := _messages_in(decoded(head + recorded[cut.end() :])):
                    yield messages
                    break
            window *= 3
    yield _messages_in(decoded(recorded))


def _messages_in(value: Any) -> Sequence[Any]:
    if type(value) is dict:
        value = next(filter(None, map(value.get, _LISTS)), None)
        if type(value) is str:
            return [{"role": "user", "content": value}]
    if not isinstance(value, (list, tuple)):
        return ()
    # LangChain records a batch of histories, and a span's batch holds one.
    return value[0] if len(value) == 1 and type(value[0]) is list else value
