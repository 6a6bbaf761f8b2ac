"""Tells two kinds of answer that say nothing about the work itself: acknowledgements and generic errors.

The vocabularies are plain English. In another language an acknowledgement is known only by being short.
"""

import re
import string
from collections.abc import Iterator, Mapping
from typing import Any

_NEWLINE = ord("\n")  # Given bytes to look for, `in` first raises and catches an error. `find` does not.
_BRIEF = 24
_ONE_SENTENCE = 120

_SUCCESS = frozenset(
    b"ok okay true done success successful successfully succeeded complete completed passed sent written saved created "
    b"updated deleted removed added recorded received accepted queued applied".split()
)
_FAILURE = frozenset(b"not t cannot unable already error failed failure denied rejected refused false".split())
_SAYS_ONLY_THAT_IT_FAILED = frozenset(
    b"a an the is are was while during with please try again something went wrong occurred running executing calling "
    b"call tool function command process execution failed failure unknown unexpected internal other non fatal zero "
    b"exit exited code status returncode returned output stdout stderr result success false true null none message "
    b"data details name redacted".split()
)
_LETTERS = bytes(
    ord(chr(byte).lower()) if chr(byte) in string.ascii_letters else byte if byte > 127 else 32 for byte in range(256)
)
_TRACEBACK = re.compile(rb"Traceback \(most recent call last\):\s*?\n(?:[ \t\r].*\n|\n)*+|\n[ \t]{1,8}at .*")
_QUOTATION = re.compile(rb"""(?<!\w)['"`\[]""")


def is_brief(text: bytes, value: Any) -> bool:
    """Whether different work could well get this same answer."""
    if len(text) <= _BRIEF:
        return True
    if len(text) > _ONE_SENTENCE or text.find(b"[]") >= 0:  # an empty list says that nothing was found
        return False
    if type(value) is dict and sum(len(str(item).strip()) for item in value.values()) <= _BRIEF:
        return True
    return _NEWLINE not in text.strip() and ends_in_success(text)


def ends_in_success(text: bytes) -> bool:
    """Whether the last line reports that something was done: "ok", "clicked", "31 passed", or nothing at all."""
    line = text[-_ONE_SENTENCE - 1 :].rstrip().rpartition(b"\n")[2]
    if len(line) > _ONE_SENTENCE:
        return False
    words = line.translate(_LETTERS).split()
    if len(text) <= _BRIEF and (words in ([], [b"none"], [b"null"]) or words[0].endswith(b"ed")):
        return _FAILURE.isdisjoint(words) and (bool(words) or not line)
    return not _SUCCESS.isdisjoint(words) and _FAILURE.isdisjoint(words)


def error_message(text: bytes, tool: str) -> bytes | None:
    """An error without its traceback and the tool's name, or `None` if it says no more than that the call failed."""
    if text.find(b"Traceback") >= 0 or text.find(b" at ") >= 0:
        text = _TRACEBACK.sub(b"", text)
    text = text.replace(tool.encode("utf-8", "surrogatepass"), b"") if len(tool) > 2 else text
    return None if _is_generic(text) else text


def error_kind(message: bytes, args: Any) -> bytes | None:
    """What a one-line error says before it quotes anything, the call's arguments included."""
    if len(message) > 600 or _NEWLINE in message.strip():
        return None
    for _, argument in zip(range(16), _strings(args), strict=False):
        if 2 < len(argument) <= len(message):
            message = message.replace(argument.encode("utf-8", "surrogatepass"), b"")
    kind = message if message.startswith(b"{") else _QUOTATION.split(message, maxsplit=1)[0]
    return None if _is_generic(kind) else kind


def _is_generic(text: bytes) -> bool:
    return len(text) < 200 and all(
        word in _SAYS_ONLY_THAT_IT_FAILED or word.endswith((b"error", b"exception"))
        for word in text.translate(_LETTERS).split()
    )


def _strings(args: Any) -> Iterator[str]:
    values = args.values() if isinstance(args, Mapping) else args if isinstance(args, list | tuple) else [args]
    return (value for value in values if isinstance(value, str))
