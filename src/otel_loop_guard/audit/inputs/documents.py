"""Takes a JSON document apart while it is read, so that a list of records may be of any length."""

import re
from collections.abc import Collection, Generator, Iterator
from decimal import Decimal
from typing import Any

import ijson

from otel_loop_guard.audit.inputs import limits
from otel_loop_guard.audit.inputs.entries import Json
from otel_loop_guard.audit.inputs.lines import Lines

_DEPTH_CHANGE = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
_NOT_STRICT = re.compile(r"(?:NaN|Infinity|-Infinity)(?=\s*[,\]}])")
"""Python writes these numbers, which JSON lacks."""


class Document:
    """Reads `text`, which comes from `lines`, up to the end of the line on which the document ends."""

    def __init__(self, lines: Lines, text: Iterator[str], envelopes: Collection[str]) -> None:
        self._lines = lines
        self._envelopes = envelopes
        self._events = ijson.basic_parse(ijson.from_iter(self._chunks(text)), multiple_values=True)
        self._line = lines.number
        self._size = self._containers = 0
        self._ended = False

    def entries(self) -> Generator[Json, None, bool]:
        """Gives the records that come before any damage, and returns whether the document was whole."""
        try:
            for event, value in self._events:
                self._ended = False
                yield from self._records(event, value)
                self._ended = True
        except limits.Refused:
            raise
        except (ijson.JSONError, ValueError, RecursionError):
            return False
        return self._ended

    def _chunks(self, text: Iterator[str]) -> Iterator[bytes]:
        while not self._ended:
            self._line = self._lines.number
            if not (chunk := next(text, "")):
                return
            self._size += len(chunk)
            self._containers += chunk.count("{") + chunk.count("[")
            if self._size > limits.RECORD_SIZE or self._containers > limits.RECORD_CONTAINERS:
                raise limits.TooLarge(f"line {self._line}")
            yield _NOT_STRICT.sub("null", chunk).encode(errors="xmlcharrefreplace")

    def _records(self, event: str, value: Any, in_list: bool = False) -> Iterator[Json]:
        line = self._line
        if event == "start_array":
            while (item := next(self._events))[0] != "end_array":
                yield from self._records(item[0], item[1], in_list=True)
        elif event == "start_map" and not in_list:
            members: dict[str, Any] = {}
            while (key := next(self._events)[1]) is not None:
                event, value = next(self._events)
                if key in self._envelopes and event in _DEPTH_CHANGE:
                    members[key] = []
                    yield from self._records(event, value)
                else:
                    members[key] = self._whole(event, value)
            yield Json(line, members)  # An emptied envelope may still say that it is one page of several.
        else:
            yield Json(line, self._whole(event, value))
            self._size = self._containers = 0

    def _whole(self, event: str, value: Any) -> Any:
        builder, depth = ijson.ObjectBuilder(), 0
        while True:
            # The parser's own switch for floats refuses integers of over 64 bits, such as trace ids.
            builder.event(event, float(value) if type(value) is Decimal else value)
            if not (depth := depth + _DEPTH_CHANGE.get(event, 0)):
                return builder.value
            event, value = next(self._events)
