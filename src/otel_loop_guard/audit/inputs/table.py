"""Reads a CSV file, giving each row as the JSON object of its columns."""

import csv
from collections.abc import Iterator
from typing import TextIO

from otel_loop_guard.audit.inputs import limits
from otel_loop_guard.audit.inputs.entries import Broken, Entry, Json


def entries(text: TextIO, separator: str) -> Iterator[Entry]:
    csv.field_size_limit(limits.RECORD_SIZE)
    reader = csv.reader(text, delimiter=separator, strict=True)
    line = 1
    try:
        header = next(reader)
        line = reader.line_num + 1
        for row in reader:
            if len(row) == len(header) and any(row):
                yield Json(line, dict(zip(header, row, strict=True)))
            elif any(map(str.strip, row)):
                yield Broken(line, f"the row has {len(row)} cells, and the header has {len(header)}")
            line = reader.line_num + 1
    except csv.Error as error:
        yield Broken(line, f"the row is not valid CSV ({error}), and nothing after it could be read")
