"""An SDK span as a record. No other file reads the SDK's private fields, and only `stripping.py` writes them.

The public properties are slower, and some take a lock. If the garbage collector ends a span while this thread holds
that lock, they would deadlock. The fields have kept their names since SDK 1.0, and CI tests the oldest SDK and the
newest.
"""

from typing import Any

from opentelemetry.trace import StatusCode

from otel_loop_guard.dialects.record import Record, Resource, resource_of
from otel_loop_guard.runs.tree.node import Key

_ERROR = StatusCode.ERROR
_SAMPLED = 1
_last_resource: tuple[object, Resource] = None, Resource()


def key_of(span: Any) -> Key:
    return span._context[:2]  # type: ignore[no-any-return]


def identity_of(span: Any) -> tuple[Key, int, bool, str, bool, int]:
    """Gives the span's key, its parent's id, whether that is remote, its name, whether it is sampled, and its start."""
    context, parent = span._context, span._parent
    parent_id, remote = (0, False) if parent is None else parent[1:3]
    return context[:2], parent_id, remote, f"{span._name}", context[3] & _SAMPLED == 1, span._start_time or 0


def attribute_count(span: Any) -> int:
    return len(span._attributes._dict)


def outline_of(span: Any) -> tuple[str, dict[str, Any], list[str]]:
    """Gives the scope, the attributes and the events' names of a span, whether it is live or a copy."""
    scope, attributes, events = span._instrumentation_scope, span._attributes, span._events
    names = [f"{event.name}" for event in tuple(getattr(events, "_dq", events))]
    return "" if scope is None else f"{scope._name}", dict(getattr(attributes, "_dict", attributes) or {}), names


def record_of(span: Any) -> Record:
    global _last_resource
    try:
        # Looking keys up in the SDK's own mapping costs several times as much as in a copy.
        attributes, dropped = span._attributes._dict.copy(), span._attributes.dropped
        events, cut_at = span._events._dq, span._limits.max_span_attribute_length
    except AttributeError:  # The span was built by hand, or is a copy of one that has ended.
        attributes, dropped, events, cut_at = dict(span.attributes or {}), 0, span.events, None
    given, resource = _last_resource
    if span._resource is not given:
        resource = resource_of(span._resource.attributes)
        _last_resource = span._resource, resource
    context, parent, scope, status = span._context, span._parent, span._instrumentation_scope, span._status
    return Record(
        context[0],
        context[1],
        0 if parent is None else parent[1],
        f"{span._name}",
        span._start_time or 0,
        span._end_time or 0,
        attributes,
        resource,
        "" if scope is None else scope._name,
        (status._description or "") if status._status_code is _ERROR else None,
        [(event.name, event.attributes or {}) for event in tuple(events)] if events else (),
        parent is not None and parent[2],
        dropped,
        False,
        None,
        cut_at,
    )


def processors_of(holder: Any) -> Any:
    """Gives the container of the processors of a tracer provider, or of the provider that made a span."""
    return getattr(holder, "_active_span_processor", None) or getattr(holder, "_span_processor", None)


def processors_in(container: Any) -> tuple[Any, ...] | None:
    """A provider may have a container of its own kind, which does not show its processors."""
    return getattr(container, "_span_processors", None)


def sampler_of(span: Any) -> Any:
    return getattr(span, "_sampler", None)


def tracers_of(provider: Any) -> list[Any]:
    """Later SDKs keep a provider's tracers. Under earlier ones they are out of reach."""
    return list(getattr(provider, "_tracers", {}).values())
