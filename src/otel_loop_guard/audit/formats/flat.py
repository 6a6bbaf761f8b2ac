"""Spans and log records that each stand alone, with their attributes as a plain object.

The Python SDK's console exporter, CloudWatch, AgentCore, MLflow and any-agent all write OpenTelemetry's fields in this
way, and differ in how they spell them.
"""

from typing import Any

from otel_loop_guard.audit.formats.fields import check_parent, decoded, first, hex_id, iso_time, mapping
from otel_loop_guard.audit.formats.scopes import likely_scope
from otel_loop_guard.dialects.record import Attributes, Record, Resource, resource_of
from otel_loop_guard.otlp.batch import PARENT_IS_REMOTE, event_name
from otel_loop_guard.otlp.from_json import read_time

_TRACE_ID = "traceId", "trace_id"
_SPAN_ID = "spanId", "span_id"
_PARENT_ID = "parentSpanId", "parent_span_id", "parent_id", "parentId"
_START = "startTimeUnixNano", "start_time_unix_nano", "start_time_ns", "start_time", "startTime"
_END = "endTimeUnixNano", "end_time_unix_nano", "end_time_ns", "end_time", "endTime"
_LOG_TIME = "timeUnixNano", "time_unix_nano", "timestamp", "observedTimeUnixNano", "observed_timestamp"
_SCOPE = "scope", "instrumentationScope", "instrumentation_scope"
_ERROR_STATUS = "2", "ERROR", "STATUS_CODE_ERROR", "STATUSCODE.ERROR"
_YEAR_2001 = 10**18


def is_span(item: dict[str, Any]) -> bool:
    return not _ids(item).keys().isdisjoint(_SPAN_ID) and not item.keys().isdisjoint(_START)


def is_log(item: dict[str, Any]) -> bool:
    return "body" in item and "resource" in item and not item.keys().isdisjoint(_LOG_TIME)


def is_printed(item: dict[str, Any]) -> bool:
    """The record has the form that the console exporter prints, so other output may surround it."""
    return "context" in item or "observed_timestamp" in item


def span(item: dict[str, Any]) -> Record:
    ids, parent = _ids(item), mapping(first(item, "parent", "parentSpanContext"))
    name, attributes = str(first(item, "name", "span_name") or ""), _attributes(item)
    start = first(item, *_START)
    parent_id = hex_id(first(item, *_PARENT_ID) or first(parent, *_SPAN_ID), 8, "the parent's id")
    check_parent(item, parent_id)
    return Record(
        hex_id(_without_prefix(first(ids, *_TRACE_ID)), 16, "the trace id"),
        hex_id(first(ids, *_SPAN_ID), 8, "the span id"),
        parent_id,
        name,
        _time(start, "the start"),
        _time(first(item, *_END) or start, "the end"),
        attributes,
        _resource(item, attributes),
        _scope(item) or likely_scope(name, attributes),
        _error(item),
        [_event(event) for event in first(item, "events", "span_events") or ()],
        bool(parent.get("is_remote") or int(item.get("flags") or 0) & PARENT_IS_REMOTE),
        int(first(item, "droppedAttributesCount", "dropped_attributes_count") or 0),
    )


def log(item: dict[str, Any]) -> Record:
    attributes, time = _attributes(item), _time(first(item, *_LOG_TIME), "the time")
    return Record(
        hex_id(first(item, *_TRACE_ID), 16, "the trace id"),
        hex_id(first(item, *_SPAN_ID), 8, "the span id"),
        0,
        event_name(attributes, first(item, "eventName", "EventName", "event_name"), item["body"]),
        time,
        time,
        attributes,
        _resource(item, attributes),
        _scope(item),
        is_log=True,
        body=item["body"],
    )


def _ids(item: dict[str, Any]) -> dict[str, Any]:
    return context if type(context := item.get("context")) is dict else item


def _without_prefix(trace_id: Any) -> Any:
    """MLflow writes `tr-<hex>`, or `trace:/<location>/<hex>`."""
    if type(trace_id) is str and trace_id.startswith(("tr-", "trace:/")):
        return trace_id.rpartition("/")[2].removeprefix("tr-")
    return trace_id


def _time(value: Any, field: str) -> int:
    """A number counts seconds, milliseconds, microseconds or nanoseconds, whichever puts it in this century."""
    if type(value) is list:
        seconds, nanoseconds = value
        return read_time(int(seconds) * 10**9 + int(nanoseconds))
    if type(number := decoded(value or 0)) not in (int, float):
        return iso_time(value, field)
    units = (unit for unit in (10**9, 10**6, 10**3) if _YEAR_2001 <= number * unit < 10 * _YEAR_2001)
    return read_time(number * next(units, 1))


def _attributes(holder: dict[str, Any]) -> dict[str, Any]:
    return {**(decoded(holder.get("attributes")) or {})}


def _resource(item: dict[str, Any], attributes: Attributes) -> Resource:
    """AWS repeats the service and the environment on each span, and some of its exports keep only those."""
    resource = first(item, "resource", "resource_attributes") or {}
    on_span = {
        "service.name": attributes.get("aws.local.service"),
        "deployment.environment": attributes.get("aws.local.environment"),
    }
    return resource_of(on_span | resource.get("attributes", resource))


def _error(item: dict[str, Any]) -> str | None:
    status = item.get("status")
    if type(status) is not dict:
        status = {"code": status or item.get("status_code"), "message": item.get("status_message")}
    failed = str(first(status, "code", "status_code")).upper() in _ERROR_STATUS
    return str(first(status, "message", "description") or "") if failed else None


def _event(event: dict[str, Any]) -> tuple[str, Attributes]:
    """AWS's evaluation tools list a span's log records among its events, each with its body."""
    return str(first(event, "name", "event_name")), _attributes(event) | mapping(event.get("body"))


def _scope(item: dict[str, Any]) -> str:
    scope = first(item, *_SCOPE) or ""
    return scope if isinstance(scope, str) else str(scope.get("name") or "")
