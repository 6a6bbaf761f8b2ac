"""Rows of `otel_traces` and `otel_logs`, as the Collector's ClickHouse exporter fills them, in `JSONEachRow`.

In its default schema every attribute is text. In its JSON schema, attributes are nested at their dots.
"""

from typing import Any

from otel_loop_guard.audit.formats.fields import decoded, flattened, hex_id, iso_time
from otel_loop_guard.dialects.record import Record, resource_of
from otel_loop_guard.otlp.batch import event_name
from otel_loop_guard.otlp.from_json import BadField, read_time

_SPAN_COLUMNS = ("TraceId", "SpanId", "ParentSpanId", "SpanName", "Duration", "StatusCode")


def is_row(item: dict[str, Any]) -> bool:
    return "Timestamp" in item and ("SpanAttributes" in item or "LogAttributes" in item)


def record(row: dict[str, Any]) -> Record:
    ids = hex_id(row.get("TraceId"), 16, "TraceId"), hex_id(row.get("SpanId"), 8, "SpanId")
    start, scope = iso_time(row["Timestamp"], "Timestamp"), str(row.get("ScopeName") or "")
    resource = resource_of({"service.name": row.get("ServiceName"), **flattened(row.get("ResourceAttributes") or {})})
    if "LogAttributes" in row:
        attributes, body = flattened(row["LogAttributes"]), decoded(row.get("Body"))
        name = event_name(attributes, row.get("EventName"), body)
        return Record(*ids, 0, name, start, start, attributes, resource, scope, is_log=True, body=body)
    if missing := [column for column in _SPAN_COLUMNS if column not in row]:
        raise BadField(f"the row lacks {', '.join(missing)}; select every column")
    failed = row["StatusCode"] in ("Error", "STATUS_CODE_ERROR")
    events = zip(row.get("Events.Name") or (), map(flattened, row.get("Events.Attributes") or ()), strict=False)
    return Record(
        *ids,
        hex_id(row["ParentSpanId"], 8, "ParentSpanId"),
        str(row["SpanName"]),
        start,
        read_time(start + int(row["Duration"])),
        flattened(row["SpanAttributes"]),
        resource,
        scope,
        str(row.get("StatusMessage") or "") if failed else None,
        list(events),
    )
