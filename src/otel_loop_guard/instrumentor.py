"""Attaches the processor to every SDK tracer provider, with no change to the application."""

import os
import threading
import weakref
from collections.abc import Collection
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

from otel_loop_guard.config import Settings, stripping_despite_errors
from otel_loop_guard.live.patching import AfterEachCall
from otel_loop_guard.live.sampling import UnsampledRecording
from otel_loop_guard.live.set_up import set_up
from otel_loop_guard.live.stripping import CannotStrip, Stripper
from otel_loop_guard.live.view import processors_in, processors_of
from otel_loop_guard.processor import LoopGuardSpanProcessor, watching
from otel_loop_guard.telemetry import signs_of_life
from otel_loop_guard.telemetry.log import logger

_LOADER_ARGUMENTS = {"skip_dep_check", "raise_exception_on_conflict"}
_NOT_OPTIONS = ("meter_provider", "logger_provider", "on_decision", "tracer_provider")
_OUR_NAMES = {"loop_guard", "otel_loop_guard"}
_PATCHED = ("get_tracer", "add_span_processor")
_HOOKS = ("on_start", "_on_ending", "on_end")


class LoopGuardInstrumentor:
    """What `opentelemetry-instrument` loads. It takes the arguments of `LoopGuardSpanProcessor`.

    It has the interface of `BaseInstrumentor` without deriving from it, and so works without the `auto` extra.
    """

    @property
    def is_instrumented_by_opentelemetry(self) -> bool:
        return _Installation.current is not None

    def instrumentation_dependencies(self) -> Collection[str]:
        return ()

    def instrument(self, **options: Any) -> None:
        """Attaches to the global provider, to `tracer_provider` if given, and to any other when it is next used."""
        automatic = bool(options) and options.keys() <= _LOADER_ARGUMENTS
        if automatic and _is_disabled():
            return
        with _lock:
            if automatic:
                _install_for_the_loader()
            else:
                _install({k: v for k, v in options.items() if k not in _LOADER_ARGUMENTS})

    def uninstrument(self, **options: Any) -> None:
        with _lock:
            if _Installation.current is not None:
                _Installation.current.remove()
                _Installation.current = None
            while _strippers:
                _strippers.pop().stop()


_lock = threading.RLock()
_strippers: list[Stripper] = []
"""These strip content where the guard could not start, or had already started without `strip_content`."""


def _install(arguments: dict[str, Any]) -> None:
    settings = Settings({k: v for k, v in arguments.items() if k not in _NOT_OPTIONS})
    if _Installation.current is None:
        _Installation.current = _Installation(arguments, settings)
        return
    if settings.strip_content:
        _strippers.append(Stripper(settings.attributes))
    logger.warning("otel-loop-guard is already instrumented; call uninstrument() first to change options")


def _install_for_the_loader() -> None:
    signs_of_life.print_if_not_logged()
    try:
        _install({})
    except Exception as error:
        # Raising here would also stop the instrumentations that load after this one.
        wanted, home_made = stripping_despite_errors()
        if wanted:
            try:
                _strippers.append(Stripper(home_made))
            except CannotStrip as refusal:
                # The loader logs an ordinary exception, and then runs the application with its content exported.
                raise SystemExit(f"otel-loop-guard stopped this program: {refusal}") from None
        still = " (content is still stripped)" if wanted else ""
        logger.error("otel-loop-guard is off, and no loops will be reported%s: %s", still, error)


def _renew_lock() -> None:
    """The thread that held the lock does not exist in a forked child, whose `get_tracer` would wait for ever."""
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def _is_disabled() -> bool:
    names = os.environ.get("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "").replace("-", "_").split(",")
    sdk_disabled = os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    return sdk_disabled or not _OUR_NAMES.isdisjoint(name.strip() for name in names)


class _Installation:
    """One processor for all providers, since a trace may pass through several."""

    current: "_Installation | None" = None

    def __init__(self, arguments: dict[str, Any], settings: Settings) -> None:
        given_provider = arguments.pop("tracer_provider", None)
        self._unsampled = UnsampledRecording() if settings.record_unsampled else None
        self._processor = LoopGuardSpanProcessor(**{**arguments, "record_unsampled": False})
        self._attachments: weakref.WeakKeyDictionary[TracerProvider, _Attachment] = weakref.WeakKeyDictionary()
        self._removed = False
        # Patching `get_tracer` attaches us before the first span. Phoenix's `add_span_processor` removes the earlier
        # processors, so we attach again after it.
        self._patches = {name: AfterEachCall(TracerProvider, name, self._attach) for name in _PATCHED}
        for provider in (given_provider, trace.get_tracer_provider()):
            provider = getattr(provider, "provider", provider)  # Logfire's proxy
            if isinstance(provider, TracerProvider):
                self._attach(provider)

    def remove(self) -> None:
        self._removed = True
        for patch in self._patches.values():
            patch.remove()
        if self._unsampled is not None:
            self._unsampled.stop()
        for attachment in self._attachments.values():
            attachment.connect(False)
        self._processor.shutdown()
        if self._processor._stripper is not None:
            self._processor._stripper.stop()

    def _attach(self, provider: TracerProvider, tracer: object = None) -> None:
        try:
            with _lock:
                if not self._removed:
                    if self._unsampled is not None:
                        self._unsampled.cover(provider, tracer)
                    self._add_processor(provider)
            set_up.check_sampler(provider.sampler)
        except Exception as error:
            self._processor._reporter.fault("internal", error)

    def _add_processor(self, provider: TracerProvider) -> None:
        attachment = self._attachments.get(provider)
        if (present := processors_in(processors_of(provider))) is None:
            present = (attachment,)
        if attachment is None or attachment not in present:
            attachment = self._attachments[provider] = _Attachment(self._processor)
            self._patches["add_span_processor"].original(provider, attachment)
        # A processor that the application adds itself takes the place of ours.
        wanted = not any(isinstance(processor, LoopGuardSpanProcessor) for processor in present)
        if attachment.connected is not wanted:
            attachment.connect(wanted)
            if any(other.connected for other in self._attachments.values()):
                watching.setdefault(id(self._processor), self._processor)
            else:
                watching.pop(id(self._processor), None)


class _Attachment(SpanProcessor):
    """The shared processor, as one provider holds it. The SDK cannot remove it, so it can be disconnected."""

    def __init__(self, processor: LoopGuardSpanProcessor) -> None:
        self._processor = processor
        self.connected: bool | None = None

    def connect(self, connected: bool) -> None:
        """Binds the processor's hooks directly. Forwarding them would add three calls to every span."""
        self.connected = connected
        for hook in _HOOKS:
            setattr(self, hook, getattr(self._processor, hook) if connected else _ignore)

    def shutdown(self) -> None:
        """This also ends the open runs of other providers. Their loops are then found later, but none is invented."""
        if self.connected:
            self._processor._end_runs()
            self._processor._reporter.finish()

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._processor.force_flush(timeout_millis)


def _ignore(span: object, parent_context: object = None) -> None:
    pass
