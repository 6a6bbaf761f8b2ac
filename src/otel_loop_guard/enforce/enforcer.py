"""`Enforcer`: the hook for plain functions and hand-written loops."""

import functools
import sys
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, Unpack, cast, overload

from otel_loop_guard.enforce.content import Parameters
from otel_loop_guard.enforce.decorator import GuardedCall, PlainCall, ScopedCall, guarded
from otel_loop_guard.enforce.enforcement import Callback, Enforcement, EnforcerOptions
from otel_loop_guard.enforce.guarded_run import GuardedRun
from otel_loop_guard.enforce.modes import Mode
from otel_loop_guard.enforce.run import EnforcedRun
from otel_loop_guard.enforce.scopes import Scope, Scopes
from otel_loop_guard.enforce.traced_calls import TracedCalls
from otel_loop_guard.guard.signature import check_tool_name

F = TypeVar("F", bound=Callable[..., Any])


class Enforcer:
    """Warns of, blocks or halts a looping agent. One instance serves any number of runs, threads and tasks.

    `on_warn` is told once of each loop, and of a spent budget, in every mode. The other arguments are those of
    `LoopGuardSpanProcessor`; the providers default to a running processor's, else to the global ones.
    """

    def __init__(
        self, *, mode: Mode = "warn", on_warn: Callback | None = None, **options: Unpack[EnforcerOptions]
    ) -> None:
        self._enforcement = Enforcement(mode, on_warn, options)
        self._scopes = Scopes()
        self._traced = TracedCalls(self._enforcement)
        self._keyed: OrderedDict[Hashable, EnforcedRun] = OrderedDict()
        """The run whose key has gone unused for longest comes first."""

    @overload
    def tool(self, function: F, /, *, name: str | None = None) -> F: ...
    @overload
    def tool(self, /, *, name: str) -> Callable[[F], F]: ...
    def tool(self, function: F | None = None, /, *, name: str | None = None) -> F | Callable[[F], F]:
        """Guards a function or generator, sync or async. `name` is the tool's name, if that is not the function's."""
        if function is None:
            return functools.partial(self.tool, name=name)
        plain = function.__func__ if isinstance(function, staticmethod | classmethod) else function
        if not callable(plain):
            raise TypeError(f"tool takes a function, not {function!r}; to name a tool, write tool(name=...)")
        parameters = Parameters(plain)
        check_tool_name(tool := parameters.function_name if name is None else name)
        return cast(F, guarded(function, functools.partial(self._begin, tool, parameters)))

    def run(self, agent: str | None = None, *, key: Hashable = None) -> "RunBlock":
        """One run of one agent: guarded calls in this block, and in tasks started from it, belong to it.

        Blocks with one `key`, such as the id of a tool server's client, are one run until `idle_timeout` passes.
        """
        hash(key)  # A key that cannot be hashed is refused here, where the traceback shows it.
        return RunBlock(self._scopes, functools.partial(self._new_block, agent, key))

    def _new_block(self, agent: str | None, key: Hashable) -> Scope:
        run = EnforcedRun(self._enforcement, agent, knows_turns=False)
        keyed = None if key is None else self._enforcement.do(self._keyed_run, (agent, key), run)
        return self._scopes.new_block(keyed or run, ends_run=keyed is None)

    def _keyed_run(self, key: Hashable, new: EnforcedRun) -> EnforcedRun:
        """This is called under the lock. A run that is dropped here ends, since nothing else holds it."""
        settings, now = self._enforcement.settings, time.monotonic()
        run = self._keyed.pop(key, new)
        if now - run.last_active >= settings.idle_timeout and not run.running:
            run = new
        self._keyed[key] = run
        if len(self._keyed) > settings.max_runs:
            self._keyed.popitem(last=False)
        return run

    def _begin(self, tool: str, parameters: Parameters, args: tuple[Any, ...], kwargs: dict[str, Any]) -> PlainCall:
        run = named = None
        with self._enforcement.contained:
            if (run := self._current_run(tool)) is not None:
                named = parameters.named(args, kwargs, run.snapshots.identity)
        return PlainCall() if run is None or named is None else GuardedCall(self._scopes, run, tool, named)

    def _current_run(self, tool: str) -> EnforcedRun | None:
        if (scope := self._scopes.current()) is None:
            return self._traced.in_no_scope(tool)
        if self._scopes.is_unclear(scope):
            when = "in a task that one of several interleaved generators started"
            self._enforcement.cannot_guard(tool, when, "Iterate each generator in a task of its own.")
        elif self._scopes.is_outlived(scope):
            when = "in a task that has outlived the run that started it"
            self._enforcement.cannot_guard(tool, when, "Put each of that task's jobs in `with enforcer.run():`.")
        elif scope.run is None:
            return self._traced.in_tool(tool, scope.start)
        else:
            return self._traced.in_block(tool, scope.run, scope.start)
        return None


class RunBlock:
    """This is what `Enforcer.run` gives: a context manager, which can also decorate a function."""

    def __init__(self, scopes: Scopes, new_block: Callable[[], Scope]) -> None:
        self._scopes, self._new_block = scopes, new_block
        self._open: list[Scope] = []

    def __enter__(self) -> GuardedRun:
        self._open.append(scope := self._new_block())
        self._scopes.enter(scope, sys._getframe(1))
        assert scope.run is not None
        return GuardedRun(scope.run)

    def __exit__(self, *exception: object) -> None:
        scope = self._scopes.innermost()
        if scope is None or scope not in self._open:  # It is being left in another context than its own.
            scope = self._open[-1]
        self._open.remove(scope)
        self._scopes.leave(scope)
        self._scopes.end(scope)

    def __call__(self, function: F) -> F:
        return cast(F, guarded(function, lambda *_: ScopedCall(self._scopes, self._new_block())))
