"""An SDK span, as dialects see it."""

from collections.abc import Sequence
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import StatusCode

from otel_loop_guard.dialects.reading import Attributes


def attributes_of(span: ReadableSpan) -> dict[str, Any]:
    """A copy: looking keys up in the SDK's own mapping costs several times as much."""
    attributes: Any = span.attributes
    try:
        return attributes.copy()  # type: ignore[no-any-return]
    except AttributeError:
        return dict(attributes or {})


def scope_of(span: ReadableSpan) -> str:
    scope = span.instrumentation_scope
    return "" if scope is None else scope.name


class LiveView:
    __slots__ = ("_span", "attributes", "name", "scope")

    def __init__(self, span: ReadableSpan, scope: str, attributes: Attributes) -> None:
        self._span = span
        self.name = str(span.name)
        self.scope = scope
        self.attributes = attributes

    @property
    def error(self) -> str | None:
        status = self._span.status
        return (status.description or "") if status.status_code is StatusCode.ERROR else None

    @property
    def events(self) -> Sequence[tuple[str, Attributes]]:
        return [(event.name, event.attributes or {}) for event in self._span.events]
