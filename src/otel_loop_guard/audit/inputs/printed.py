"""A span as the console exporter prints it, once it has been through a log.

Other lines may have come between its lines, and `docker compose logs` or `kubectl logs --timestamps` may have put a
prefix on each.
"""

import json
import re

from otel_loop_guard.audit.inputs import limits
from otel_loop_guard.audit.inputs.cursor import Cursor
from otel_loop_guard.audit.inputs.records import CUT_OFF, Broken, Record, Value

_OVER_LINES = r'\{\n(.{0,300}?) {4}"name": .*\n(?:.*\n){0,3}?.{0,300}? {4}"context": \{\n'
START = rf'{_OVER_LINES}|\{{"name": ?"[^"\n]{{0,300}}", ?"context"'
"""Printed over many lines, or on one."""
TAIL = re.compile(r'(?:.{0,300}? {4})?"links": \[')
"""A line that every printed span has near its end."""

_OPENING = re.compile(_OVER_LINES)
_OWN_LINE = re.compile(r' {4,}(?:".*"(?:: .+|,)?|[\[\]{}],?|\[\],?|[-+.\de]+,?|(?:true|false|null|NaN|-?Infinity),?)')
_CLOCK = re.compile(r"\d{2,}")


def span(cursor: Cursor) -> Record | None:
    """Moves over the span that starts here, if one does."""
    if (opening := cursor.match(_OPENING)) is None:
        return None
    first_line, start = cursor.line, cursor.offset
    width, writer = len(opening[1]), _CLOCK.sub("", opening[1])
    lines = ["{"]
    cursor.advance(2)
    while cursor.peek(1):
        line = cursor.peek_line(limits.RECORD_SIZE)
        if line is None or cursor.offset - start > limits.RECORD_SIZE:
            raise limits.TooLarge(f"line {first_line}")
        own = line[width:] if not width or _CLOCK.sub("", line[:width]) == writer else ""
        if own.startswith("}"):
            cursor.advance(width + 1)
            return _decode("".join([*lines, "}"]), first_line)
        if _OWN_LINE.fullmatch(own):
            lines.append(own)
        elif line.endswith("{"):
            break  # The next span begins.
        cursor.advance(len(line) + 1)
    return Broken(first_line, CUT_OFF)


def _decode(text: str, line: int) -> Record:
    try:
        return Value(line, json.loads(text))
    except (ValueError, RecursionError):
        return Broken(line, "the span is not valid JSON, or other output is mixed into its lines")
