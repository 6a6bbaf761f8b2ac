"""Takes content off spans and log records before the SDK hands them to any processor.

A processor cannot do that, since those added before it get the span first. But what they all get is a `ReadableSpan`
that is copied from the live span, so that class's constructor is followed, and the copy is stripped. This also covers
the copies that vendors make, such as Logfire's of a span that has only begun. The guard judges the live span.

Nothing is patched until the first `Stripper` is made, and no part of this depends on the guard's judging.
"""

import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import wrapt
from opentelemetry.attributes import BoundedAttributes
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan, Span, SpanProcessor, TracerProvider
from opentelemetry.sdk.version import __version__ as sdk_version
from opentelemetry.trace import Link, SpanContext, Status, StatusCode

from otel_loop_guard.dialects.privacy import STRIPPED
from otel_loop_guard.live.patching import AfterEachCall
from otel_loop_guard.live.safe_parts import SafeParts, event_name, is_plain
from otel_loop_guard.live.view import key_of, outline_of, processors_of
from otel_loop_guard.runs.tree.node import Key
from otel_loop_guard.telemetry import sdk
from otel_loop_guard.telemetry.instruments import SCOPE


class CannotStrip(RuntimeError):
    """This SDK would export content in spite of `strip_content`."""


class Stripper:
    """Content is stripped for as long as this object is alive.

    Once its `owner` has been added to tracer providers, it covers their spans. Until then, as when the owner is wrapped
    in another processor, it cannot know which spans are meant, and covers all. It covers log records in either case.
    """

    def __init__(self, home_made: Any = None, owner: object = None) -> None:
        SAFE.learn(home_made or {})
        self.owner = None if owner is None else weakref.ref(owner)
        self.covers_all = True
        _strippers.append(weakref.ref(self, _strippers.remove))
        try:
            _patch_the_sdk()
            _try_it_out()
        except Exception as error:
            self.stop()
            raise CannotStrip(
                f"strip_content cannot take content off with opentelemetry-sdk {sdk_version} ({error}). Install a "
                "version that this release of otel-loop-guard is tested with, or strip in the Collector instead."
            ) from error

    def stop(self) -> None:
        _strippers[:] = [reference for reference in _strippers if reference() is not self]


@dataclass
class _Covered:
    """What is known of a live span whose copies are to be stripped."""

    span: "weakref.ref[Span]"
    is_within_model_span: bool = True
    has_failure_within: bool = False
    """A stripped span failed within this one, which may record the same exception."""

    def passes_on_content(self) -> bool:
        span = self.span()
        return self.is_within_model_span or span is None or SAFE.is_about_a_model(*outline_of(span))


SAFE = SafeParts()
_strippers: list["weakref.ref[Stripper]"] = []
_by_provider: weakref.WeakKeyDictionary[object, Stripper] = weakref.WeakKeyDictionary()
_covered: weakref.WeakValueDictionary[Key, _Covered] = weakref.WeakValueDictionary()


def unstripped(copy: Any) -> Any:
    """Gives the live span in place of its stripped copy."""
    return (covered.span() or copy) if (covered := _covered.get(key_of(copy))) else copy


@cache
def _patch_the_sdk() -> None:
    wrapt.wrap_function_wrapper(TracerProvider, "add_span_processor", _note_provider)
    wrapt.wrap_function_wrapper(Span, "start", _note_span)
    wrapt.wrap_function_wrapper(Span, "end", _note_span)  # It may have started before the stripper was made.
    AfterEachCall(ReadableSpan, "__init__", _strip_span)
    AfterEachCall(sdk.ReadWriteLogRecord, "__init__", _strip_log_record)


def _alive() -> list[Stripper]:
    return [stripper for reference in tuple(_strippers) if (stripper := reference())]


def _all_are_covered() -> bool:
    return any(stripper.covers_all for stripper in _alive())


def _note_provider(method: Callable[..., Any], provider: Any, args: Any, kwargs: Any) -> Any:
    for stripper in _alive():
        if stripper.owner and any(given is stripper.owner() for given in (*args, *kwargs.values())):
            with suppress(TypeError):  # A vendor's container of processors may not be hashable.
                _by_provider[processors_of(provider)] = stripper
                stripper.covers_all = False
    return method(*args, **kwargs)


def _note_span(method: Callable[..., Any], span: Any, args: Any, kwargs: Any) -> Any:
    # After a fault the span counts as being within a model's, and is stripped.
    with suppress(Exception):
        if hasattr(span, "_loop_guard"):
            _covered[key_of(span)] = span._loop_guard  # A span with the same ids may have replaced the entry.
        elif _all_are_covered() or processors_of(span) in _by_provider:
            # The span holds the only strong reference, so the entry lasts as long as the span does.
            covered = _covered[key_of(span)] = span._loop_guard = _Covered(weakref.ref(span))
            parent = _covered_at(span.parent)
            covered.is_within_model_span = parent is not None and parent.passes_on_content()
    return method(*args, **kwargs)


def _covered_at(context: Any) -> _Covered | None:
    return _covered.get(context[:2]) if isinstance(context, SpanContext) else None


def _strip_span(copy: Any, result: None) -> None:
    if isinstance(copy, Span):
        return
    own, parent = _covered_at(copy._context), _covered_at(copy._parent)
    if not (own or parent or _all_are_covered()):
        return
    try:
        scope, attributes, event_names = outline_of(copy)
        is_within = own.is_within_model_span if own else parent is not None and parent.passes_on_content()
        has_failure = own is not None and own.has_failure_within
        if SAFE.is_about_a_model(scope, attributes, event_names) or (is_within and not is_plain(attributes)):
            has_failure = has_failure or not copy.status.is_ok or "exception" in event_names
            _strip_all(copy, attributes)
        elif has_failure:
            _strip_failure(copy)
    except Exception:
        copy._name, copy._attributes, copy._events, copy._links = STRIPPED, BoundedAttributes(), [], []
        copy._status, has_failure = Status(), True
    if has_failure and parent is not None:
        parent.has_failure_within = True


def _strip_all(copy: Any, attributes: dict[str, Any]) -> None:
    """The copy shares its containers with the live span, so they are replaced and never changed."""
    kept, dropped = SAFE.attributes(attributes), copy.dropped_attributes
    copy._name = SAFE.span_name(str(copy.name), attributes, kept)
    copy._attributes = BoundedAttributes(attributes=kept, immutable=False)
    copy._attributes.dropped = dropped
    copy._events = [_stripped_event(event) for event in copy.events]
    copy._links = [Link(link.context, SAFE.attributes(link.attributes)) for link in copy.links]
    copy._status = Status(copy.status.status_code)


def _strip_failure(copy: Any) -> None:
    copy._events = [_stripped_event(event) if event.name == "exception" else event for event in copy.events]
    copy._status = Status(copy.status.status_code)


def _stripped_event(event: Event) -> Event:
    return Event(event_name(event.name), SAFE.attributes(event.attributes), event.timestamp)


def _strip_log_record(emitted: Any, result: None) -> None:
    record, scope = emitted.log_record, getattr(emitted.instrumentation_scope, "name", "")
    if scope == SCOPE or not _alive():
        return
    try:
        attributes = dict(record.attributes or {})
        if not SAFE.is_about_a_model(scope, attributes, [str(record.event_name or attributes.get("event.name"))]):
            return
        kept, name = SAFE.attributes(attributes), record.event_name and event_name(record.event_name)
    except Exception:
        kept, name = {}, None
    record.body, record.event_name = STRIPPED, name
    record.attributes = BoundedAttributes(attributes=kept, immutable=False)
    if getattr(record, "exception", None) is not None:
        record.exception = None


def _try_it_out() -> None:
    """Sends a span and a log record through the SDK, to see that its newest release still takes the patched path."""
    secret, seen = "a made-up prompt", list[str]()
    content = {"gen_ai.input.messages": secret}

    class Reader(SpanProcessor):
        def on_end(self, span: ReadableSpan) -> None:
            seen.append(span.to_json())

        def on_emit(self, emitted: Any) -> None:
            seen.append(f"{emitted.log_record.body} {dict(emitted.log_record.attributes)}")

        def enabled(self, *args: Any, **kwargs: Any) -> bool:
            return True

    class Trial(Span):
        """The SDK lets only a tracer make a `Span` itself, and a tracer would be seen by the instrumentor."""

    reader: Any = Reader()
    context = SpanContext(1, id(reader), is_remote=False)
    span = Trial(secret, context, resource=Resource.get_empty(), attributes=content, span_processor=reader)
    span.start()
    span.add_event(secret, content)
    span.set_status(StatusCode.ERROR, secret)
    span.end()
    logs = sdk.LoggerProvider(Resource.get_empty(), shutdown_on_exit=False)
    logs.add_log_record_processor(reader)
    logs.get_logger("trial").emit(body=secret, attributes=content)
    if not seen or secret in "".join(seen):
        raise RuntimeError("a trial span or log record kept its content")
