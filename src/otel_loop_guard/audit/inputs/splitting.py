"""Splits a file into entries, in the way that its first bytes call for."""

import io
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import BinaryIO, Literal, NamedTuple

from otel_loop_guard.audit.inputs import binary, json_text, table
from otel_loop_guard.audit.inputs.entries import CUT_OFF, Broken, Entry
from otel_loop_guard.audit.inputs.lines import Lines
from otel_loop_guard.audit.inputs.unpacking import Unpacker

_ARCHIVE = re.compile(rb"PK\x03\x04|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|.{257}ustar[\0 ]", re.DOTALL)
_HEAD_SIZE = 1024
_SPAN_TABLE = re.compile(r'(?![\s\[{]).*([,;\t])"?context\.trace_id\b')
"""The header of Phoenix's DataFrame, which is the only CSV that is read. The group is its separator."""
_TRACE_COLUMN = re.compile(r"context.trace.id", re.IGNORECASE)
_TABLE_HEADER = re.compile(r'[\w." ]*[,;\t][\w." ,;\t]*\r?\n')


class Contents(NamedTuple):
    kind: Literal["text", "binary", "archive"]
    entries: Iterable[Entry]
    looks_like: str = ""
    """This describes the file, in case none of its entries is of use."""


def split(file: BinaryIO, on_read: Callable[[int], None], envelopes: Collection[str]) -> Contents:
    unpacker = Unpacker(on_read)
    stream = unpacker.open(file)
    head = stream.peek()[:_HEAD_SIZE]
    if _ARCHIVE.match(head):
        return Contents("archive", ())
    if binary.BATCHES.match(head):
        return Contents("binary", _with_damage(binary.batches(stream, unpacker), unpacker))
    if binary.ONE_REQUEST.match(head):
        return Contents("binary", _with_damage([binary.batch(stream, unpacker, 1)], unpacker))
    # In a Latin-1 file, "é" and "è" would both be replaced with U+FFFD, and two results could look the same.
    encoding = json.detect_encoding(head)
    opening = head.decode(encoding, "ignore")
    text = io.TextIOWrapper(stream, encoding, "surrogateescape" if encoding.startswith("utf-8") else "replace")
    if header := _SPAN_TABLE.match(opening):
        return Contents("text", _with_damage(table.entries(text, header[1]), unpacker))
    entries = _with_damage(json_text.entries(Lines(text), envelopes), unpacker)
    return Contents("text", entries, _described(opening))


def _described(opening: str) -> str:
    if opening.startswith(("PAR1", "SQLite format")):
        return "a Parquet file" if opening.startswith("PAR1") else "a SQLite database"
    if not "".join(opening.split()).isprintable():
        return "binary data"
    if _TRACE_COLUMN.search(opening):
        return "Phoenix's CSV, whose first row must be the header as pandas wrote it, with `context.trace_id`"
    return "a CSV table other than Phoenix's" if _TABLE_HEADER.match(opening) else "plain text"


def _with_damage(entries: Iterable[Entry], unpacker: Unpacker) -> Iterator[Entry]:
    """Adds what ended the file early, unless the last entry has told of it."""
    last: Entry | None = None
    for last in entries:
        yield last
    is_told = isinstance(last, Broken) and not last.stray and last.reason in (CUT_OFF, unpacker.damage)
    if unpacker.damage and not is_told:
        yield Broken(last.position + 1 if last else 1, unpacker.damage)
