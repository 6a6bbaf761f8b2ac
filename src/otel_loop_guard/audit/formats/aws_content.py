"""Puts back the content that the AWS Distro for OpenTelemetry takes off spans.

The distro moves a span's inputs and outputs into a log record that has the span's ids. CloudWatch keeps the two in
different log groups, so either may come first, and they wait in a temporary database until the input ends.
"""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

from otel_loop_guard.dialects.record import Record

_SIDES = "input", "output"
_ATTRIBUTES = {
    "openinference.span.kind": ("input.value", "output.value"),
    "traceloop.span.kind": ("traceloop.entity.input", "traceloop.entity.output"),
    "gen_ai.operation.name": ("gen_ai.input.messages", "gen_ai.output.messages"),
}
"""For each convention's marker, the attributes in which its spans had their input and their output."""


def restored(records: Iterable[Record]) -> Iterator[Record]:
    with closing(sqlite3.connect("")) as database:
        database.executescript("CREATE TABLE spans (id, span); CREATE TABLE bodies (id PRIMARY KEY, body)")
        for record in records:
            is_content = record.is_log and record.name == record.scope and _is_content(record.body)
            if not is_content and not may_lack_content(record):
                yield record
                continue
            try:
                row = f"{record.trace_id:x}/{record.span_id:x}", pickle.dumps(record.body if is_content else record)
            except RecursionError:
                yield record
            else:
                database.execute(f"REPLACE INTO {'bodies' if is_content else 'spans'} VALUES (?, ?)", row)
        for pickled, body in database.execute("SELECT span, body FROM spans LEFT JOIN bodies USING (id)"):
            span = pickle.loads(pickled)
            attached = (fields for name, fields in span.events if name == span.scope and _is_content(fields))
            if content := pickle.loads(body) if body else next(attached, None):
                _restore(span, content)
            yield span


def may_lack_content(record: Record) -> bool:
    return not record.is_log and "aws.local.service" in record.attributes


def _is_content(body: Any) -> bool:
    return type(body) is dict and any(_messages(body, side) for side in _SIDES)


def _messages(body: Any, side: str) -> list[dict[str, Any]]:
    messages = body[side].get("messages") if type(body.get(side)) is dict else None
    return [message for message in messages if type(message) is dict] if type(messages) is list else []


def _restore(span: Record, body: Any) -> None:
    """A message holds either the attributes of one of the span's events, or the text of one of its attributes."""
    attributes, events = {**span.attributes}, [*span.events]
    names = next((names for key, names in _ATTRIBUTES.items() if key in attributes), ())
    for side, name in zip(_SIDES, names, strict=False):
        for message in _messages(body, side):
            content, role = message.get("content"), message.get("role")
            if type(content) is dict:
                events.append(("gen_ai.choice" if "message" in content else f"gen_ai.{role}.message", content))
            elif type(content) is str and role != "system":
                attributes.setdefault(name, content)
    span.attributes, span.events = attributes, events
