"""Asks the dialects about a single record."""

from otel_loop_guard.dialects import DIALECTS
from otel_loop_guard.dialects.record import Record


def record(attributes, name="span", parent_id=1, **fields):
    return Record(1, 2, parent_id, name, 10, 20, attributes, **fields)


def fact_of(span):
    asked = (d for d in DIALECTS if span.scope in d.scopes or any(marker in span.attributes for marker in d.markers))
    return next(filter(None, (dialect.read(span) for dialect in asked)), None)
