"""Wraps a function of any of the four kinds, so that each of its calls goes through an enforced run.

Nothing here uses `contextlib.contextmanager`. It sets `__traceback__` on an exception that passes through, so a tool
that raises a frozen dataclass would be seen to raise `FrozenInstanceError`.
"""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import suppress
from typing import Any

from xxhash import xxh3_64

from otel_loop_guard.enforce.content import is_pause, with_suggestion
from otel_loop_guard.enforce.modes import suggestion, unless_halted
from otel_loop_guard.enforce.run import EnforcedRun
from otel_loop_guard.enforce.scopes import Scope, Scopes
from otel_loop_guard.guard.content import canonical
from otel_loop_guard.guard.snapshots import spelt

_MOST_BYTES_KEPT = 65_536


class PlainCall:
    """One call of a wrapped function, whose code runs in `with call:`. This base class lets it through unguarded."""

    refusal: str | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        pass

    def returned(self, result: Any) -> Any:
        return result

    def yielded(self, item: object) -> None:
        pass

    def exhausted(self, closing: bool) -> str | None:
        """Gives a last item for a generator to yield, if there is one."""
        return None


class ScopedCall(PlainCall):
    """The code of this call runs within a scope."""

    def __init__(self, scopes: Scopes, scope: Scope) -> None:
        self._scopes, self._scope = scopes, scope

    def __enter__(self) -> None:
        self._scopes.enter(self._scope)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._scopes.leave(self._scope)
        if error is not None:
            self._scopes.end(self._scope)
            self._raised(error)

    def returned(self, result: Any) -> Any:
        self._scopes.end(self._scope)
        return result

    def exhausted(self, closing: bool) -> str | None:
        self._scopes.end(self._scope)
        return None

    def _raised(self, error: BaseException) -> None:
        pass


class GuardedCall(ScopedCall):
    """This is a tool's call, which its run judges."""

    def __init__(self, scopes: Scopes, run: EnforcedRun, tool: str, args: dict[str, Any]) -> None:
        super().__init__(scopes, Scope())
        refusal = unless_halted(run.before(self, tool, args, may_be_gathered=True))
        self._run, self.refusal = run, refusal and refusal.text
        self._items, self._digest, self._is_text = bytearray(), xxh3_64(), True

    def _raised(self, error: BaseException) -> None:
        if is_pause(error):
            self._run.withdraw(self)
        elif isinstance(error, GeneratorExit):
            self.exhausted(closing=True)
        else:
            intervention = self._run.after(self, error, failed=True)
            # A cancellation must not be replaced with `LoopDetected`, so the halt is then raised at the next call.
            if isinstance(error, Exception) and (text := suggestion(unless_halted(intervention))):
                with suppress(Exception):
                    error.add_note(text)

    def returned(self, result: Any) -> Any:
        super().returned(result)
        text = suggestion(unless_halted(self._run.after(self, result)))
        return result if text is None else with_suggestion(result, text)

    def yielded(self, item: object) -> None:
        """A generator's result is all that it has yielded. Of a long one only a digest is kept."""
        with self._run.contained:
            self._is_text = self._is_text and type(item) is str
            text = canonical(self._run.snapshots.of_result(item)) + (b"" if self._is_text else b"\n")
            self._items += text[: _MOST_BYTES_KEPT - len(self._items)]
            self._digest.update(text)

    def exhausted(self, closing: bool) -> str | None:
        """A generator of text carries the suggestion as its last item."""
        super().exhausted(closing)
        is_whole = len(self._items) < _MOST_BYTES_KEPT
        result = self._items.decode("utf-8", "surrogatepass") if is_whole else spelt(self._digest.hexdigest())
        intervention = self._run.after(self, result)
        text = None if closing else suggestion(unless_halted(intervention))
        return f"\n\n{text}" if text and self._is_text else None


Begin = Callable[[tuple[Any, ...], dict[str, Any]], PlainCall]
"""A function of this type is given a call's arguments."""


def guarded(function: Any, begin: Begin) -> Any:
    """The wrapper is of the same kind as the function, since frameworks look at that to know how to call it."""
    if isinstance(function, staticmethod | classmethod):
        return type(function)(guarded(function.__func__, begin))
    for is_kind, wrap in (
        (inspect.isasyncgenfunction, _async_generator),
        (inspect.isgeneratorfunction, _generator),
        (inspect.iscoroutinefunction, _coroutine),
    ):
        if is_kind(function) or is_kind(type(function).__call__):
            return functools.wraps(function)(wrap(function, begin))
    return functools.wraps(function)(_function(function, begin))


def _function(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (call := begin(args, kwargs)).refusal is not None:
            return call.refusal
        with call:
            result = function(*args, **kwargs)
        return call.returned(result)

    return wrapper


def _coroutine(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (call := begin(args, kwargs)).refusal is not None:
            return call.refusal
        with call:
            result = await function(*args, **kwargs)
        return call.returned(result)

    return wrapper


def _generator(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        if (call := begin(args, kwargs)).refusal is not None:
            yield call.refusal
            return None
        with call:
            items = function(*args, **kwargs)
        resume, sent = items.send, None
        while True:
            with call:
                try:
                    item = resume(sent)
                except StopIteration as stop:
                    result = stop.value
                    break
            call.yielded(item)
            try:
                resume, sent = items.send, (yield item)
            except BaseException as error:
                resume, sent = items.throw, error
        if result is not None:
            call.yielded(result)
        if (last := call.exhausted(closing=isinstance(sent, GeneratorExit))) is not None:
            yield last
        return result

    return wrapper


def _async_generator(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        if (call := begin(args, kwargs)).refusal is not None:
            yield call.refusal
            return
        with call:
            items = function(*args, **kwargs)
        resume, sent = items.asend, None
        while True:
            with call:
                try:
                    item = await resume(sent)
                except StopAsyncIteration:
                    break
            call.yielded(item)
            try:
                resume, sent = items.asend, (yield item)
            except BaseException as error:
                resume, sent = items.athrow, error
        if (last := call.exhausted(closing=isinstance(sent, GeneratorExit))) is not None:
            yield last

    return wrapper
