"""Turns arguments and results, however they were recorded, into values that can be compared, or says why it cannot."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from typing import Any, Final

import msgspec


class Unknown(Enum):
    """Content that is not there, by its cause. The rules take it as equal to nothing."""

    ABSENT = "absent"
    HIDDEN = "hidden"
    CUT = "cut"
    BINARY = "binary"


UNKNOWN: Final = Unknown.ABSENT
HIDDEN: Final = Unknown.HIDDEN
CUT: Final = Unknown.CUT
BINARY: Final = Unknown.BINARY

CLOSE_LOOK = 6144
"""Longer JSON is compared as the text that it is, unless an option needs its fields."""

NOTICE = "Loop guard: "
"""This opens each suggestion, so that one that was given to the model as a result is not taken for news."""

SHORT = 256
"""A secret that is scrubbed out of a text this short may be all that told it from another."""
_JSON_OPENINGS = ("{", '"', "[{", '["', "[[", "[\n", "[ ")
"""Other lists hold only numbers and the like, and are as good as text."""

_PLACEHOLDER = rb"""
    (?P<hidden>\*{3,}|_*redacted_*|hidden:[a-z-]{1,20}
      | [\[<](?:redacted|scrubbed|masked|hidden|omitted|filtered|not[ ]captured)[^\]>"]{0,80}[\]>])
    | [\[<](?:replaced|not[ ]serializable|non-serializable|binary|bytes|blob|base64|image|audio|[0-9]+[ ]bytes|PIL)
      (?![a-z])[^\]>"]{0,100}[\]>]"""
_WHOLE_PLACEHOLDER = re.compile(_PLACEHOLDER, re.VERBOSE | re.IGNORECASE)
_QUOTED_PLACEHOLDER = re.compile(rb'"(?=[\[<*_RH])(?i:%b)\\*"' % _PLACEHOLDER, re.VERBOSE)
_MEDIA_WITHOUT_BYTES = re.compile(
    rb'\{(?=[^{}]{0,120}"type": ?"(?:blob|binary|image|audio)")(?:"(?:type|modality|m\w+[tT]ype)": ?"[^"]*",? ?){2,3}\}'
)
"""An instrumentation that leaves out an image may still write its part, which then holds only the kind of media."""
_SCRUBBED = re.compile(
    rb"\[(?:REDACTED|Scrubbed due to)|<(?:PERSON|LOCATION|CREDIT_CARD|[A-Z_]{1,20}_(?:ADDRESS|NUMBER|SSN))>"
)
"""Scrubbers of personal data, such as Presidio, leave the kind of each thing in its place."""
_CUT_MARK = re.compile(r"(?:[\[<(]|\.\.\. ?|… ?)(?:[\w ]{0,20} )?truncated[^\n\"]{0,40}\Z", re.IGNORECASE)


def _number(text: str) -> float | int:
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


decode_json = msgspec.json.Decoder(float_hook=_number).decode
_skim = msgspec.json.Decoder(msgspec.Raw).decode
_encode = msgspec.json.Encoder(order="sorted").encode


def parse(content: Any, limit: float = CLOSE_LOOK) -> Any:
    """The value that recorded content stands for: JSON decoded, other text as it is, or `UNKNOWN`.

    This is for taking an envelope apart. `read` also looks for placeholders inside the value.
    """
    if type(content) is not str:
        return content
    value, is_cut = _decoded(content, limit)
    is_placeholder = type(value) is str and len(value) <= SHORT and _WHOLE_PLACEHOLDER.fullmatch(canonical(value))
    return UNKNOWN if is_cut or is_placeholder else value


def read(content: Any, limit: float = CLOSE_LOOK) -> tuple[Any, bytes, Unknown | None]:
    """The value that recorded content stands for, its canonical form, and why it is not the whole truth, if so."""
    if type(content) is Unknown:
        return content, b"", content
    value, is_cut = _decoded(content, limit) if type(content) is str else (content, False)
    text = canonical(value)
    if is_cut:
        return value, text, CUT
    if placeholder := (type(value) is str and _WHOLE_PLACEHOLDER.fullmatch(text)) or _QUOTED_PLACEHOLDER.search(text):
        return value, text, HIDDEN if placeholder["hidden"] else BINARY
    if b'ype":' in text and _MEDIA_WITHOUT_BYTES.search(text):
        return value, text, BINARY
    return value, text, HIDDEN if len(text) <= SHORT and _SCRUBBED.search(text) else None


def is_scrubbed(text: bytes) -> bool:
    """Whether a scrubber has replaced a secret somewhere inside this text."""
    return _SCRUBBED.search(text) is not None


def _decoded(text: str, limit: float) -> tuple[Any, bool]:
    """The value of JSON, or other text as it is, and whether it visibly breaks off."""
    if text.startswith(_JSON_OPENINGS):
        try:
            if len(text) > limit and (len(text) > CLOSE_LOOK or (text[0] != '"' and "\\u" not in text)):
                _skim(text)
                return text, False
            if type(value := decode_json(text)) is not str:
                return value, False
            text = value
        except msgspec.DecodeError as error:
            if "truncated" in str(error) or (text.startswith(("{'", "[{'")) and text[-1] not in "}]\n"):
                return text, True
        except (ValueError, RecursionError):
            pass
    tail = text[-64:].lower()
    return text, "truncated" in tail and _CUT_MARK.search(tail) is not None


def strings(value: Any) -> Iterator[str]:
    """Every string in a value, at any depth."""
    pending = [value]
    while pending:
        if type(item := pending.pop()) is str:
            yield item
        elif isinstance(item, list | tuple):
            pending += item
        elif isinstance(item, Mapping):
            pending += item.values()


def without_notice(text: str) -> Any:
    """A result as the tool gave it: `UNKNOWN` if the call was blocked, and without a suggestion that was added."""
    at = text.rfind(NOTICE, -1024)
    if at == 0:
        return UNKNOWN
    return text[: at - 2] if at > 0 and text.endswith("\n\n", 0, at) else text


def canonical(value: Any) -> bytes:
    """Text as it is, and anything else as JSON with sorted keys."""
    if type(value) is not str:
        try:
            return _encode(value)
        except (TypeError, ValueError, OverflowError):  # lone surrogates, huge integers, mappings other than dicts
            value = json.dumps(_plain(value), sort_keys=True, separators=(",", ":"), ensure_ascii=False)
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
