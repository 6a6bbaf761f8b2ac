"""Tells the format of decoded JSON by its shape, and reads the spans and log records in it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from otel_loop_guard.audit.formats import (
    atif,
    aws_content,
    claude_code,
    clickhouse,
    cloudwatch,
    codex,
    flat,
    jaeger,
    langfuse,
    langsmith,
    lookalikes,
    mlflow,
    phoenix,
)
from otel_loop_guard.audit.formats.fields import add_record, mapping
from otel_loop_guard.dialects.openinference import LANGSMITH
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.otlp import from_json
from otel_loop_guard.otlp.batch import Batch

_DEEPEST = 16
"""A record may lie within this many lists and envelopes."""
_NO_RECORDS = {"resource", "schemaUrl", "schema_url", "resourceMetrics", "resource_metrics"}
_ENVELOPES = (
    *("data", "result", "results", "items", "runs"),
    *("trace", "traces", "observations", "logEvents", "sessionSpans"),
)
_SMALL_ENVELOPES = ("spans", "events", "raw_otel_json")
"""These keys also occur within records, so they count only once the whole object is known to be no record."""

ENVELOPES = frozenset((*from_json.RESOURCE_LISTS, *_ENVELOPES))
"""What lies under these keys can be read without the object around it."""


@dataclass
class Found:
    batch: Batch = field(default_factory=Batch)
    known: int = 0
    unknown: int = 0
    """This and `known` count the items by whether they were in one of the formats."""
    looks_like: str = ""
    """This describes the first item that was in none."""
    has_records: bool = False
    """There were records, though they may be copies of earlier ones or be held back."""
    printed: bool = False
    """The console exporter printed a record."""
    is_session: bool = False
    """An item was a line of a coding agent's session file."""


class Memory:
    """What is kept from one item to the next, for the formats in which a record takes several."""

    def __init__(self) -> None:
        self.claude_code = claude_code.Sessions()
        self.codex = codex.Sessions()
        self.langsmith = langsmith.Runs()

    def end_file(self, is_last: bool) -> Batch:
        """Gives the records that were held back until now."""
        self.codex.end_file()
        batch = Batch(self.claude_code.end_file())
        if is_last:
            self.langsmith.finish(batch)
        return batch


def read(value: Any, memory: Memory | None = None) -> Found:
    """Raises `ValueError` if the value is a damaged OTLP request."""
    found = Found()
    _read(value, found, memory or Memory(), {}, 0)
    found.has_records |= bool(found.batch.records)
    return found


def content_hint(record: Record) -> str | None:
    """How to get a call's missing content, where that depends on the file and not on the instrumentation."""
    if record.scope == atif.SCOPE:
        return "have the agent write each call's arguments and observation into its trajectory"
    if record.scope == LANGSMITH:
        return "export the runs with their inputs and outputs, and unset LANGSMITH_HIDE_INPUTS and _OUTPUTS"
    if aws_content.may_lack_content(record):
        return "also audit the log records of the agent's own CloudWatch log group, to which AWS moves them"
    return None


def _read(value: Any, found: Found, memory: Memory, trace: dict[str, Any], depth: int) -> None:
    """`trace` is the Langfuse trace that the value is listed with."""
    if depth > _DEEPEST or type(value) not in (list, dict):
        found.unknown += 1
    elif type(value) is list:
        for item in value:
            _read(item, found, memory, trace, depth + 1)
    elif rows := phoenix.rows(value):
        _read(rows, found, memory, trace, depth)
    elif _read_item(value, found, trace) or _read_part(value, found, memory):
        found.known += 1
    elif inner := [value[key] for key in (*_ENVELOPES, *_SMALL_ENVELOPES) if type(value.get(key)) in (list, dict)]:
        trace = value if langfuse.is_trace(value) else mapping(value.get("trace")) or trace
        _read(inner, found, memory, trace, depth)
    elif cloudwatch.is_event(value):
        _read(cloudwatch.messages(value), found, memory, trace, depth)
    elif value.keys() <= _NO_RECORDS or langfuse.is_trace(value):
        found.known += 1
    else:
        found.unknown += 1
        found.looks_like = found.looks_like or lookalikes.described(value)


def _read_item(item: dict[str, Any], found: Found, trace: dict[str, Any]) -> bool:
    """Returns whether the item is in one of the formats whose items each stand alone."""
    batch = found.batch
    if (request := _as_otlp(item)) is not None:
        otlp = from_json.read_request(request)
        # Phoenix lists OTLP spans one by one, with nothing around them.
        batch.records += map(phoenix.restored, otlp.records) if flat.is_span(item) else otlp.records
        batch.rejected += otlp.rejected
    elif name := lookalikes.named(item):
        batch.rejected.append(f"it looks like {name}, a format that is not read")
    elif langfuse.is_observation(item):
        add_record(batch, langfuse.span, item, trace)
    elif phoenix.is_span(item):
        add_record(batch, phoenix.span, item)
    elif clickhouse.is_row(item):
        add_record(batch, clickhouse.record, item)
    elif flat.is_span(item) or flat.is_log(item):
        add_record(batch, flat.span if flat.is_span(item) else flat.log, item)
        found.printed |= flat.is_printed(item)
    elif jaeger.is_trace(item):
        for span in item["spans"]:
            add_record(batch, jaeger.span, span, item)
    elif mlflow.is_trace(item):
        mlflow.add_trace(batch, item)
    elif atif.is_trajectory(item):
        _add_all(batch, atif.spans(item))
    else:
        return False
    return True


def _read_part(item: dict[str, Any], found: Found, memory: Memory) -> bool:
    """Returns whether the item is in one of the formats in which a record takes several items."""
    if langsmith.is_run(item):
        memory.langsmith.add(found.batch, item)
        found.has_records = True
    elif memory.codex.owns(item):
        _add_all(found.batch, memory.codex.read(item))
        found.has_records = found.is_session = True
    elif claude_code.is_line(item):
        _add_all(found.batch, memory.claude_code.read(item))
        if "parentUuid" in item:
            found.has_records = found.is_session = True
    else:
        return False
    return True


def _add_all(batch: Batch, records: Iterator[Record]) -> None:
    try:
        batch.records += list(records)
    except from_json.BAD_SHAPE as error:
        batch.rejected.append(from_json.why_rejected(error))


def _as_otlp(item: dict[str, Any]) -> dict[str, Any] | None:
    """The request that the item is, or is a part of."""
    if not item.keys().isdisjoint(from_json.RESOURCE_LISTS):
        return item
    if not item.keys().isdisjoint(from_json.SCOPE_LISTS):
        return {"resourceLogs" if "scopeLogs" in item or "scope_logs" in item else "resourceSpans": [item]}
    if type(item.get("attributes")) is list and flat.is_span(item):
        return {"resourceSpans": [{"resource": item.get("resource"), "scopeSpans": [{**item, "spans": [item]}]}]}
    return None
