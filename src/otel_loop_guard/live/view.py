"""An SDK span, as dialects see it.

This package reads a span's fields, not its properties: ten property calls would cost a tenth of a span. The fields have
kept their names since SDK 1.0, and the tests run on the oldest supported SDK and the newest.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
from opentelemetry.trace import StatusCode

from otel_loop_guard.dialects.reading import Attributes

_ERROR = StatusCode.ERROR


class LiveView(msgspec.Struct, gc=False):
    span: Any
    name: str
    scope: str
    attributes: Attributes
    error: str | None

    @property
    def events(self) -> Sequence[tuple[str, Attributes]]:
        return [(event.name, event.attributes or {}) for event in self.span.events]


def attributes_of(span: Any) -> dict[str, Any]:
    """A copy: looking keys up in the SDK's own mapping costs several times as much."""
    try:
        return span._attributes._dict.copy()  # type: ignore[no-any-return]
    except AttributeError:  # a span that was built by hand
        return dict(span.attributes or {})


def view(span: Any, attributes: Attributes) -> LiveView:
    scope, status = span._instrumentation_scope, span._status
    error = (status._description or "") if status._status_code is _ERROR else None
    return LiveView(span, f"{span._name}", "" if scope is None else scope._name, attributes, error)
