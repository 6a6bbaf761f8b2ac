"""Finds the `with enforcer.run()` block, or the guarded call, that the running code is within.

A context variable follows tasks and threads, but not generators, which share the context of whoever iterates them. A
block that a generator has entered is therefore also known by that generator's frame, and is passed over while the
generator is paused.
"""

import inspect
import sys
import time
from contextvars import ContextVar
from types import FrameType

from otel_loop_guard.enforce.gathered import task_id
from otel_loop_guard.enforce.run import EnforcedRun

_GENERATORS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_ENTERING = ("__enter__", "__aenter__", "enter_context", "enter_async_context")

_latest: ContextVar["dict[Scopes, Scope]"] = ContextVar("otel_loop_guard.scopes")


class Scope:
    """This is a block, which has a run, or a guarded call, which has none."""

    def __init__(self, run: EnforcedRun | None = None, ends_run: bool = False) -> None:
        self.run, self.ends_run = run, ends_run
        self.start = time.time_ns()
        self.ended_at: int | None = None
        """This many blocks had begun when the scope ended."""
        self.outer: Scope | None = None
        """The code that entered this scope was within that one."""
        self.previous: Scope | None = None
        """The scope to put back in the context on leaving. Unlike `outer`, it may belong to a paused generator."""
        self.generator: _Generator | None = None

    def is_within(self, other: "Scope") -> bool:
        scope: Scope | None = self
        while scope is not None and scope is not other:
            scope = scope.outer
        return scope is other


class _Generator:
    """This is the generator that entered a scope."""

    def __init__(self, frame: FrameType) -> None:
        self.frame: FrameType | None = frame
        self.is_async = bool(frame.f_code.co_flags & inspect.CO_ASYNC_GENERATOR)
        self.task = task_id()
        self.has_called = False
        self.is_interleaved = False
        """Another generator's scope was open in the same context."""

    @property
    def may_be_running(self) -> bool:
        """This is for code that is not within the generator's frame, but may have been started from it."""
        if self.frame is None:
            return False
        return self.task != task_id() if self.is_async else self.frame.f_back is not None


class Scopes:
    """These are the open scopes of one enforcer."""

    def __init__(self) -> None:
        self._in_generators: dict[FrameType, Scope] = {}
        self._blocks = 0

    def new_block(self, run: EnforcedRun, ends_run: bool) -> Scope:
        self._blocks += 1
        return Scope(run, ends_run)

    def end(self, scope: Scope) -> None:
        scope.ended_at = self._blocks
        if scope.run is not None and scope.ends_run:
            scope.run.end()

    def enter(self, scope: Scope, frame: FrameType | None = None) -> None:
        """`frame` is that of the `with` statement, if it can be a generator's."""
        scopes = _latest.get({})
        scope.outer, scope.previous = self.innermost(), scopes.get(self)
        if (frame := _generator_frame(frame)) is not None:
            scope.generator, self._in_generators[frame] = _Generator(frame), scope
            other = scope.previous and scope.previous.generator
            if other and other.frame and scope.previous is not scope.outer:
                scope.generator.is_interleaved = other.is_interleaved = True
        _latest.set({**scopes, self: scope})

    def leave(self, scope: Scope) -> None:
        """A generator, or a task that is destroyed, may leave its scope in another context than its own."""
        scopes, generator, outer = dict(_latest.get({})), scope.generator, scope.outer
        latest = scopes.get(self)
        while generator is None and latest is not None and latest is not scope:  # A generator may be paused within it.
            latest = latest.previous or latest.outer
        if latest is scope:
            scopes.pop(self, None)
            _latest.set(scopes if scope.previous is None else {**scopes, self: scope.previous})
        scope.previous = None
        if generator is not None and (frame := generator.frame) is not None:
            generator.frame = None
            if outer and outer.generator and outer.generator.frame is frame:
                self._in_generators[frame] = outer
            else:
                self._in_generators.pop(frame, None)

    def current(self) -> Scope | None:
        """Gives the scope of a call that is being made now. `is_unclear` says whether to trust it."""
        if (scope := self.innermost()) is not None:
            if scope.generator is not None:
                scope.generator.has_called = True
            return scope
        # A lone generator that makes no calls of its own, such as a test's fixture, lends its scope to its caller.
        generator = (scope := _latest.get({}).get(self)) and scope.generator
        return (
            scope if generator and generator.frame and not (generator.has_called or generator.is_interleaved) else None
        )

    def is_outlived(self, scope: Scope) -> bool:
        """A task that outlives its scope may be a worker that serves the runs that have begun since."""
        return scope.ended_at is not None and scope.ended_at != self._blocks

    def is_unclear(self, scope: Scope) -> bool:
        """If two generators take turns in one context, a task that either started could belong to either's run."""
        generator = scope.generator
        return generator is not None and generator.is_interleaved and self._on_stack() is not scope

    def innermost(self) -> Scope | None:
        on_stack, scope = self._on_stack(), _latest.get({}).get(self)
        while scope and scope.generator and scope is not on_stack and not scope.generator.may_be_running:
            scope = scope.previous or scope.outer
        return scope if on_stack is None or (scope and scope.is_within(on_stack)) else on_stack

    def _on_stack(self) -> Scope | None:
        frame: FrameType | None = sys._getframe() if self._in_generators else None
        while frame is not None:
            if (scope := self._in_generators.get(frame)) is not None:
                return scope
            frame = frame.f_back
        return None


def _generator_frame(frame: FrameType | None) -> FrameType | None:
    """A context manager that enters a scope does so for the code that uses it, even if it is a generator itself."""
    while frame is not None:
        caller, is_generator = frame.f_back, frame.f_code.co_flags & _GENERATORS
        if not (frame.f_code.co_name in _ENTERING or (is_generator and caller and caller.f_code.co_name in _ENTERING)):
            return frame if is_generator else None
        frame = caller
    return None
