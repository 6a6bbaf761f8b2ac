"""Finds the JSON records in text, whether they are lines, documents, items of a list or prints amid a log.

A list is never held whole: each of its items is a record. The same goes for the list in a large document such as
`{"data": [...]}`. After a broken record, reading goes on at the next line that is not indented under it.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from otel_loop_guard.audit.formats import ENVELOPES, exact_otlp
from otel_loop_guard.audit.inputs import limits, printed
from otel_loop_guard.audit.inputs.cursor import Cursor
from otel_loop_guard.audit.inputs.records import CUT_OFF, Broken, Record, Spans, Value

_WHOLE = 8 * limits.MIB
"""A longer document is taken apart."""
_FIRST_TRY = 16 * 1024

_SPACE = re.compile(r"[ \t\n,\ufeff\x1e]*")  # Files that were joined have byte-order marks in the middle.
_COLON = re.compile(r"\s*:\s*")
_JSON = re.compile(r'\{\s*["}]|\[\s*[\[{\]]')
_RECORD_START = rf'\{{\s*"resource(?:Spans|_spans)"|{printed.START}'
_RECORD = re.compile(_RECORD_START)
_RECORD_OR_LINE_END = re.compile(rf"\n|{_RECORD_START}")
_MEANT_AS_RECORD = re.compile(r'[\[\s]*\{(?:\n|\s*"(?:resourceSpans|resource_spans|batches|name)")')
_NEXT_INDENT = re.compile(r"\n+([ \t]*)")
_CLOSER = re.compile(r"\n+[ \t]*[}\]]")

_TOO_DEEP = "the record is nested too deeply"
_INVALID = "the record is not valid JSON"

_decode_line = msgspec.json.Decoder().decode
_decode_start = json.JSONDecoder().raw_decode


class _Unreadable(Exception):
    def __init__(self, reason: str, line: int | None = None) -> None:
        self.reason = reason
        self.line = line


class _Longer(Exception):
    """The value goes on past the size that was allowed."""


def records(cursor: Cursor) -> Iterator[Record]:
    cut_off = False
    for record in _text(cursor):
        # Where the text is cut off, so is everything around the record. That is one loss.
        was_cut_off, cut_off = cut_off, type(record) is Broken and record.reason == CUT_OFF and not cursor.peek(1)
        if not (was_cut_off and cut_off):
            yield record


def _text(cursor: Cursor) -> Iterator[Record]:
    previous_line = 0
    while True:
        indent = _skip_space(cursor) or 0
        if not cursor.peek(1):
            return
        line = cursor.line
        if line > previous_line and (record := _whole_line(cursor)):
            yield record
        elif span := printed.span(cursor):
            yield span
        elif cursor.match(_JSON):
            yield from _recovering(cursor, indent, 0)
        else:
            yield _other_text(cursor)
        previous_line = line


def _whole_line(cursor: Cursor) -> Record | None:
    """The quick way, for JSON lines."""
    if cursor.peek(2) != '{"' or (text := cursor.peek_line(_WHOLE)) is None:
        return None
    try:
        batch = exact_otlp.read(text)
        record = Value(cursor.line, _decode_line(text)) if batch is None else Spans(cursor.line, batch)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    cursor.advance_in_line(len(text))
    return record


def _other_text(cursor: Cursor) -> Broken:
    line, lost_span = cursor.line, cursor.match(printed.TAIL)
    cursor.advance(1)
    if not cursor.seek(_RECORD_OR_LINE_END, limits.RECORD_SIZE):
        raise limits.TooLarge(f"line {line}")
    return Broken(line, "the start of a span is missing") if lost_span else Broken(line, "the line is not JSON", True)


def _recovering(cursor: Cursor, indent: int, depth: int) -> Iterator[Record]:
    line, stray = cursor.line, not cursor.match(_MEANT_AS_RECORD)
    try:
        yield from _value(cursor, depth)
    except _Unreadable as error:
        _pass_over(cursor, indent)
        # The decoder may have run on into the next record before it noticed.
        within = error.reason == _INVALID and error.line is not None and line < error.line <= cursor.line
        yield Broken(line, f"{error.reason} (see line {error.line})" if within else error.reason, stray)


def _value(cursor: Cursor, depth: int) -> Iterator[Record]:
    line, opening = cursor.line, cursor.peek(2)
    if depth > limits.LIST_DEPTH:
        raise _Unreadable(_TOO_DEEP)
    if opening.startswith("["):
        yield from _items(cursor, depth + 1)
    elif not opening.startswith("{"):
        yield Value(line, _decode_record(cursor))
    else:
        try:
            yield Value(line, _decode(cursor, _WHOLE))
        except (_Longer, _Unreadable) as error:
            if type(error) is _Unreadable and opening != "{\n":
                cursor.advance(1)
                raise
            yield from _members(cursor, depth + 1)


def _items(cursor: Cursor, depth: int) -> Iterator[Record]:
    cursor.advance(1)
    while True:
        indent = _skip_space(cursor)
        if _closes(cursor, "]"):
            return
        yield from _value(cursor, depth) if indent is None else _recovering(cursor, indent, depth)


def _members(cursor: Cursor, depth: int) -> Iterator[Record]:
    """The records in an envelope; or, if it is none, the object itself."""
    line, start = cursor.line, cursor.offset
    members: dict[str, Any] = {}
    envelope = False
    cursor.advance(1)
    while True:
        _skip_space(cursor)
        if _closes(cursor, "}"):
            break
        if cursor.peek(1) != '"':
            raise _Unreadable(_INVALID, cursor.line)
        key = _decode_record(cursor)
        if not cursor.take(_COLON):
            raise _Unreadable(_INVALID if cursor.peek(1) else CUT_OFF, cursor.line)
        if key in ENVELOPES and cursor.peek(1) in ("[", "{"):
            envelope = True
            yield from _value(cursor, depth)
        elif envelope:
            _decode_record(cursor)
        else:
            members[key] = _decode_record(cursor)
            if cursor.offset - start > limits.RECORD_SIZE:
                raise limits.TooLarge(f"line {line}")
    if not envelope:
        yield Value(line, members)


def _closes(cursor: Cursor, bracket: str) -> bool:
    if not (letter := cursor.peek(1)):
        raise _Unreadable(CUT_OFF)
    if letter == bracket:
        cursor.advance(1)
    return letter == bracket


def _decode_record(cursor: Cursor) -> Any:
    try:
        return _decode(cursor, limits.RECORD_SIZE)
    except _Longer:
        raise limits.TooLarge(f"line {cursor.line}") from None
    except _Unreadable:
        cursor.advance(1)
        raise


def _decode(cursor: Cursor, longest: int) -> Any:
    """Moves over one value, or stays where it is. Its length is not known, so ever longer stretches are tried."""
    size = _FIRST_TRY
    while True:
        text = cursor.peek(size := min(size, longest))
        if size > _WHOLE and text.count("{") + text.count("[") > limits.RECORD_CONTAINERS:
            raise _Longer
        try:
            value, end = _decode_start(text)
        except json.JSONDecodeError as error:
            rest = text[error.pos : error.pos + 16]
            ran_out = error.msg.startswith("Unterminated") or (len(rest) < 16 and rest.isalnum()) or len(rest) < 2
            if len(text) == size and (ran_out or len(rest) < 16):
                if size == longest:
                    raise _Longer from None
                size *= 8
                continue
            cut_off = ran_out or rest.startswith("\n")
            raise _Unreadable(CUT_OFF if cut_off else _INVALID, cursor.line + error.lineno - 1) from None
        except RecursionError:
            raise _Unreadable(_TOO_DEEP) from None
        except ValueError:
            raise _Unreadable("the record holds a number of thousands of digits") from None
        cursor.advance(end)
        return value


def _skip_space(cursor: Cursor) -> int | None:
    """The indentation of what comes next, or `None` if that is on the same line."""
    indent = None
    while space := cursor.take(_SPACE):
        if "\n" in space:
            indent = len(space) - space.rindex("\n") - 1
    return indent


def _pass_over(cursor: Cursor, indent: int) -> None:
    """Moves past the rest of a broken record, which began at this indentation."""
    while True:
        cursor.seek(_RECORD_OR_LINE_END)
        if cursor.match(_RECORD) or not (following := cursor.match(_NEXT_INDENT)):
            return
        if len(following[1]) <= indent:
            if len(following[1]) == indent:
                cursor.take(_CLOSER)
            return
        cursor.advance(len(following[0]))
