"""What a file is split into. A position is a line in text, and the number of a batch in a binary file."""

from typing import Any, NamedTuple

from otel_loop_guard.otlp.span import Batch


class Value(NamedTuple):
    """Decoded JSON, of any shape."""

    position: int
    value: Any


class Spans(NamedTuple):
    """A record that was read in one step."""

    position: int
    batch: Batch


class Protobuf(NamedTuple):
    position: int
    data: bytes


class Broken(NamedTuple):
    position: int
    reason: str
    """It quotes nothing from the file."""
    stray: bool = False
    """Nothing shows that it was meant to hold spans, so in an application's log it is just another line."""


Record = Value | Spans | Protobuf | Broken

CUT_OFF = "the record is cut off"
