"""Turns arguments and results, however they were recorded, into bytes that can be compared."""

import json
import re
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, Final

import msgspec
from xxhash import xxh3_128_hexdigest


class _Unknown(Enum):
    UNKNOWN = "unknown"


UNKNOWN: Final = _Unknown.UNKNOWN
"""Content that was not recorded, was replaced or is cut off. It is equal to nothing, not even itself."""

CLOSE_LOOK = 6144
"""Of longer content this many bytes are looked at closely, half from each end. The rest is only digested."""

SHORT = 256
JSON_OPENINGS = ("{", '"', "[{", '["', "[[", "[\n", "[ ")
"""Other lists hold only numbers and the like, and are as good as text."""

NOTICE = "Loop guard: "
"""Opens each suggestion, so that one that was given to the model as a result is not taken for news."""

_PLACEHOLDER = re.compile(
    r"redacted|\*{3,}|[\[<](?:redacted|scrubbed|masked|hidden|omitted|filtered|not captured)[^\]>]*[\]>]", re.IGNORECASE
)
_CUT_MARK = re.compile(r"(?:[\[<(]|\.\.\. ?|… ?)(?:[\w ]{0,20} )?truncated[^\n\"]{0,40}\Z", re.IGNORECASE)


def _number(text: str) -> float | int:
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


decode_json = msgspec.json.Decoder(float_hook=_number).decode
_skim = msgspec.json.Decoder(msgspec.Raw).decode
_encoder = msgspec.json.Encoder(order="sorted")
encode_json = _encoder.encode


def parse(content: Any, limit: float = CLOSE_LOOK) -> Any:
    """The value that recorded content stands for: JSON decoded, other text as it is, or `UNKNOWN`.

    JSON longer than `limit` stays text.
    """
    if type(content) is not str:
        return content
    if content.startswith(JSON_OPENINGS):
        try:
            if len(content) > limit:
                if content[-1] not in '}]"':
                    _skim(content)
            elif type(value := decode_json(content)) is str:
                content = value
            else:
                return UNKNOWN if len(content) <= SHORT and is_partly_hidden(content) else value
        except msgspec.DecodeError as error:
            if "truncated" in str(error) or (content.startswith(("{'", "[{'")) and content[-1] not in "}]\n"):
                return UNKNOWN
        except (ValueError, RecursionError):
            pass
    if len(content) <= SHORT and (_PLACEHOLDER.fullmatch(content) or is_partly_hidden(content)):
        return UNKNOWN
    tail = content[-64:].lower()
    return UNKNOWN if "truncated" in tail and _CUT_MARK.search(tail) else content


def without_notice(text: str) -> Any:
    """A result as the tool gave it: `UNKNOWN` if the call was blocked, and without a suggestion that was added."""
    at = text.rfind(NOTICE, -1024)
    if at == 0:
        return UNKNOWN
    return parse(text[: at - 2]) if at > 0 and text.endswith("\n\n", 0, at) else text


def is_partly_hidden(text: str) -> bool:
    """Scrubbers replace single values, and different values then look alike."""
    return "[REDACTED" in text or "__REDACTED__" in text or "[Scrubbed due to" in text


def canonical(value: Any) -> bytes:
    """Text as it is, and anything else as JSON with sorted keys."""
    if type(value) is not str:
        try:
            return encode_json(value)
        except (TypeError, ValueError, OverflowError):  # lone surrogates, huge integers, mappings other than dicts
            value = json.dumps(_plain(value), sort_keys=True)
    return value.encode("utf-8", "surrogatepass")  # type: ignore[no-any-return]


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if isinstance(value, str) else hex(value) if isinstance(value, int) else repr(value)


def without(value: Any, names: Sequence[str]) -> Any:
    """The value with these keys removed at any depth."""
    if isinstance(value, Mapping):
        return {key: without(item, names) for key, item in value.items() if key not in names}
    if isinstance(value, list | tuple):
        return [without(item, names) for item in value]
    return value


def as_lines(value: Any) -> bytes:
    """A parsed value with each piece of information on a line of its own, cut down to `CLOSE_LOOK`."""
    if type(value) is str:
        text = value.encode("utf-8", "surrogatepass")
    else:
        pieces: list[bytes] = []
        _lay_out(value, b"", pieces)
        text = b"\n".join(pieces)
    if len(text) > CLOSE_LOOK:
        text = _shorten(text)
    if type(value) is str and value.startswith(("{", "[{", '["')):  # JSON that is too long or too broken to decode
        text = text.replace(b"\\n", b"\n").replace(b'\\"', b'"')
    return text


def _lay_out(value: Any, label: bytes, pieces: list[bytes]) -> None:
    """A line for each record, each list item and each line of a string.

    An object's plain fields stay together, since a new combination of known values is news. An item carries the name
    of its list, since moving to another list is news too.
    """
    if type(value) is str and "\n" in value:
        pieces.append(canonical(value))
        return
    written = canonical(value)
    has_lines = written.find(b"\\n") >= 0
    if type(value) is list and value:
        if has_lines:
            for item in value:
                _lay_out(item, label, pieces)
        else:
            pieces.append(label + _encoder.encode_lines(value)[:-1].replace(b"\n", b"\n" + label))
    elif type(value) is dict and (has_lines or written.find(b'":[') >= 0):
        fields = {}
        for key in sorted(value):
            item = value[key]
            if "\n" in item if type(item) is str else (type(item) is dict or type(item) is list) and item:
                _lay_out(item, encode_json(key[:64]), pieces)
            else:
                fields[key] = item
        if fields:
            pieces.append(label + canonical(fields))
    else:
        pieces.append(label + written)


def _shorten(text: bytes) -> bytes:
    """Both ends, cut between lines where there are any, around a digest of the middle."""
    half = CLOSE_LOOK // 2
    head = text.rfind(b"\n", half // 2, half) + 1 or half
    tail = text.find(b"\n", -half, -half // 2) + 1 or len(text) - half
    # Spelt without digits, or masking would take it for a fresh id.
    middle = xxh3_128_hexdigest(memoryview(text)[head:tail]).encode().translate(_DIGITS_TO_LETTERS)
    return b"%b\n%b\n%b" % (text[:head], middle, text[tail:])


_DIGITS_TO_LETTERS = bytes.maketrans(b"0123456789", b"ghijklmnop")
