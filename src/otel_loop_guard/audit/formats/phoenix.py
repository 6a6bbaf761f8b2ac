"""Phoenix's spans: the pages of its REST API, and its DataFrame as JSON or CSV.

Phoenix keeps no resource and no scope, takes attributes apart at their dots, and adds some of its own.
"""

import ast
import re
from contextlib import suppress
from typing import Any

from otel_loop_guard.audit.formats import flat
from otel_loop_guard.audit.formats.fields import flattened, text
from otel_loop_guard.audit.formats.scopes import likely_scope
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.otlp.from_json import BadField

TRACE_COLUMN = "context.trace_id"
_NEEDED = ("context.span_id", "parent_id", "start_time", "end_time")
_NUMBERS = ("attributes.llm.token_count.", "attributes.llm.cost.")
_DECIMAL_COMMA = re.compile(r"\d+,\d{1,2}|\d+,\d{4,}|0,\d+")
"""A comma before exactly three digits may separate thousands, so such a number is not guessed at."""
_KIND = "openinference.span.kind"
_METADATA = "metadata."


def is_span(item: dict[str, Any]) -> bool:
    return TRACE_COLUMN in item or ("span_kind" in item and "context" in item and flat.is_span(item))


def rows(item: dict[str, Any]) -> list[dict[str, Any]] | None:
    """By default pandas writes JSON column by column. This gives the rows of such a table, if the item is one."""
    if type(index := item.get(TRACE_COLUMN)) is not dict or any(type(cells) is not dict for cells in item.values()):
        return None
    return [{column: cells.get(row) for column, cells in item.items()} for row in index]


def span(item: dict[str, Any]) -> Record:
    if TRACE_COLUMN in item:
        item = _nested(item)
    record = flat.span(item)
    if kind := item.get("span_kind"):
        record.attributes = {_KIND: kind, **record.attributes}
    return restored(record)


def restored(record: Record) -> Record:
    """Gives the span with the attributes that it was sent with, as far as the dialects need them."""
    attributes = dict(record.attributes)
    if keys := [key for key in attributes if key.startswith(_METADATA)]:
        attributes["metadata"] = text({key.removeprefix(_METADATA): attributes[key] for key in keys})
    # Phoenix gives a GenAI span an OpenInference kind too, but not its input. All calls of a tool would look alike.
    is_genai = "gen_ai.operation.name" in attributes or "gen_ai.tool.name" in attributes
    if attributes.get(_KIND) == "UNKNOWN" or (is_genai and "input.value" not in attributes):
        attributes.pop(_KIND, None)
    record.attributes, record.scope = attributes, record.scope or likely_scope(record.name, attributes)
    return record


def _nested(row: dict[str, Any]) -> dict[str, Any]:
    """Gives a row of the DataFrame the form that a span has in the REST API."""
    if missing := [column for column in _NEEDED if column not in row]:
        raise BadField(f"the table lacks {', '.join(missing)}; export every column")
    cells = {column: _cell(column, value) for column, value in row.items() if value not in (None, "")}
    attributes = {key.removeprefix("attributes."): cell for key, cell in cells.items() if key.startswith("attributes.")}
    context = {"trace_id": cells.get(TRACE_COLUMN), "span_id": cells.get("context.span_id")}
    events = cells.get("events") if type(cells.get("events")) is list else []
    return cells | {"context": context, "attributes": flattened(attributes), "events": events}


def _cell(column: str, value: Any) -> Any:
    """In CSV, pandas writes objects and lists as Python's `repr`. An input or an output is always text."""
    if type(value) is str and column.startswith(_NUMBERS):
        return _number(column, value)
    if type(value) is str and value.startswith(("{'", "[{'", "['")) and not column.endswith(".value"):
        with suppress(ValueError, SyntaxError):
            return ast.literal_eval(value)
    return value


def _number(column: str, written: str) -> float:
    try:
        return float(written.replace(",", ".") if _DECIMAL_COMMA.fullmatch(written) else written)
    except ValueError:
        raise BadField(f"`{column}` is not a plain number; save it without thousands separators") from None
