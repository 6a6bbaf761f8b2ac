"""Records as the rows that the Collector's ClickHouse exporter makes of them, in which every attribute is text."""

import json
from datetime import UTC, datetime


def row(record):
    seconds, nanoseconds = divmod(record.start, 10**9)
    shared = {
        "Timestamp": f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}.{nanoseconds:09}",
        "TraceId": f"{record.trace_id:032x}" if record.trace_id else "",
        "SpanId": f"{record.span_id:016x}" if record.span_id else "",
        "ServiceName": record.resource.service,
        "ResourceAttributes": {"service.name": record.resource.service},
        "ScopeName": record.scope,
    }
    if record.is_log:
        return shared | {"EventName": record.name, "Body": _text(record.body), "LogAttributes": _map(record.attributes)}
    return shared | {
        "ParentSpanId": f"{record.parent_id:016x}" if record.parent_id else "",
        "SpanName": record.name,
        "SpanAttributes": _map(record.attributes),
        "Duration": record.end - record.start,
        "StatusCode": "Unset" if record.error is None else "Error",
        "StatusMessage": record.error or "",
        "Events.Timestamp": [shared["Timestamp"] for _ in record.events],
        "Events.Name": [name for name, _ in record.events],
        "Events.Attributes": [_map(attributes) for _, attributes in record.events],
    }


def _map(attributes):
    return {key: _text(value) for key, value in attributes.items()}


def _text(value):
    return "" if value is None else value if type(value) is str else json.dumps(value, separators=(",", ":"))
