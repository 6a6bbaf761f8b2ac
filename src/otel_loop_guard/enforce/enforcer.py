"""`Enforcer`: the hook for plain functions and hand-written loops."""

import functools
import inspect
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, TypeVar, Unpack, cast, overload

from opentelemetry import trace

from otel_loop_guard.enforce.content import named_arguments, with_suggestion
from otel_loop_guard.enforce.desk import Callback, Desk, EnforcerOptions
from otel_loop_guard.enforce.engine import Attempt, Engine, Scope
from otel_loop_guard.enforce.referee import Action, Mode, Ruling
from otel_loop_guard.enforce.span_scope import SpanScopes, scopes_for
from otel_loop_guard.guard.content import NOTICE
from otel_loop_guard.guard.decision import Decision, Phase
from otel_loop_guard.guard.explain import decide
from otel_loop_guard.guard.signature import check_tool_name
from otel_loop_guard.telemetry.log import logger

F = TypeVar("F", bound=Callable[..., Any])

_MOST_UNANSWERED = 256

_scopes: ContextVar[dict[Engine, Scope]] = ContextVar("otel_loop_guard.scopes")


class LoopDetected(Exception):
    """The run was halted. `decision` says why."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision)
        self.decision = decision

    def __str__(self) -> str:
        return f"{self.decision.code}: {self.decision.reason}"


class Enforcer:
    """Warns of, blocks or halts a looping agent. One instance serves any number of runs, threads and tasks.

    `on_warn` is told once of each loop, and of a spent budget, in every mode. The other arguments are those of
    `LoopGuardSpanProcessor`; the providers default to a running processor's, else to the global ones.
    """

    def __init__(
        self, *, mode: Mode = "warn", on_warn: Callback | None = None, **options: Unpack[EnforcerOptions]
    ) -> None:
        self._engine = Engine(Desk(mode, on_warn, options))
        self._span_scopes: SpanScopes | None = None
        self._said_no_scope = False

    @overload
    def tool(self, function: F, /, *, name: str | None = None) -> F: ...
    @overload
    def tool(self, /, *, name: str) -> Callable[[F], F]: ...
    def tool(self, function: F | None = None, /, *, name: str | None = None) -> F | Callable[[F], F]:
        """Guards a sync or async function. `name` is the tool's name, if that is not the function's."""
        if function is None:
            return functools.partial(self.tool, name=name)
        if not callable(function):
            raise TypeError(f"tool takes a function, not {function!r}; to name a tool, write tool(name=...)")
        tool = getattr(function, "__name__", type(function).__name__) if name is None else name
        check_tool_name(tool)
        guarding = functools.partial(self._guarding, tool, inspect.signature(function))

        @functools.wraps(function)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            with guarding(args, kwargs) as outcome:
                if not outcome:
                    outcome.append(function(*args, **kwargs))
            return outcome[-1]

        @functools.wraps(function)
        async def guarded_async(*args: Any, **kwargs: Any) -> Any:
            with guarding(args, kwargs) as outcome:
                if not outcome:
                    outcome.append(await function(*args, **kwargs))
            return outcome[-1]

        is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        return cast(F, guarded_async if is_async else guarded)

    @contextmanager
    def run(self, agent: str | None = None) -> Iterator["GuardedRun"]:
        """One run of one agent: guarded calls in this block, and in tasks started from it, belong to it."""
        run = GuardedRun(self._engine, Scope(object(), agent))
        with self._within(run._scope):
            try:
                yield run
            finally:
                run._abandon_unanswered()

    @contextmanager
    def _guarding(
        self, tool: str, signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Iterator[list[Any]]:
        """Yields a list that is empty if the call is to be made. Its last item is what the caller gets."""
        engine, attempt = self._engine, Attempt(Scope(None))
        with engine.desk:
            if (scope := self._scope(tool)) is not None:
                attempt = engine.begin(scope, tool, named_arguments(signature, args, kwargs))
        if (ruling := _unless_halted(attempt.ruling)) is not None:
            yield [ruling.text]
            return
        outcome: list[Any] = []
        try:
            with self._within(Scope(attempt, attempt.scope.agent, attempt.scope.service)):  # for a sub-agent's calls
                yield outcome
        except Exception as error:
            if (ruling := _unless_halted(engine.finish(attempt, error, failed=True))) is not None:
                error.add_note(ruling.text)
            raise
        except BaseException:
            engine.abandon(attempt)
            raise
        if (ruling := _unless_halted(engine.finish(attempt, outcome[0]))) is not None:
            with engine.desk:
                outcome.append(with_suggestion(outcome[0], ruling.text))

    @contextmanager
    def _within(self, scope: Scope) -> Iterator[None]:
        outer = _scopes.get({})
        _scopes.set({**outer, self._engine: scope})
        try:
            yield
        finally:
            _scopes.set(outer)  # `reset` raises if a generator has carried the block into another context.
            self._engine.end(scope.key)

    def _scope(self, tool: str) -> Scope | None:
        engine = self._engine
        if (scope := _scopes.get({}).get(engine)) is not None:
            return scope
        if trace.get_current_span().get_span_context().is_valid:
            self._span_scopes = self._span_scopes or scopes_for(engine)
            return self._span_scopes.current(engine, tool)
        engine.desk.instruments.errors["no_scope",] += 1
        if not self._said_no_scope:
            self._said_no_scope = True
            logger.warning(
                "The tool %r was called with no run in scope and no current span, so it is not guarded. "
                "Put each run of the agent in `with enforcer.run():`.",
                tool,
            )
        return None


class GuardedRun:
    """Ask `before_call`, make the call if that is `allowed`, and tell `after_call`.

    Where a decision is not `allowed`, give the model its `suggestion_detail`. Under `warn` all are allowed, and `code`
    alone tells of a loop. Either method raises `LoopDetected` to halt. `turn` and `at` are as for `LoopGuard`.
    """

    def __init__(self, engine: Engine, scope: Scope) -> None:
        self._engine, self._scope = engine, scope
        self._turn: Hashable = None
        self._unanswered: list[tuple[str, Attempt]] = []

    def before_call(self, tool: str, args: Any, *, turn: Hashable = None, at: float | None = None) -> Decision:
        attempt = self._begin(tool, args, turn, at)
        if attempt.ruling is not None:
            self._end_lone_turn()
        if (ruling := _unless_halted(attempt.ruling)) is not None:
            return ruling.decision
        self._unanswered.append((tool, attempt))
        if len(self._unanswered) > _MOST_UNANSWERED:
            self._engine.abandon(self._unanswered.pop(0)[1])
        return self._answer(None, tool, "before")

    def after_call(
        self, tool: str, args: Any, result: Any, *, error: bool = False, turn: Hashable = None, at: float | None = None
    ) -> Decision:
        attempt = self._take(tool, args)
        if attempt is None:
            if isinstance(result, str) and result.startswith(NOTICE):  # It was blocked, and is already recorded.
                return self._answer(None, tool, "after")
            attempt = self._begin(tool, args, turn, at, made=True)
        _unless_halted(self._engine.finish(attempt, result, bool(error)))
        self._end_lone_turn()
        return self._answer(attempt.decision, tool, "after")

    def _end_lone_turn(self) -> None:
        """Without a `turn` each call is one, even while an earlier call has had no `after_call`."""
        if self._turn is None and self._unanswered:
            _unless_halted(self._engine.end_turn(self._scope, will_tell=False))

    def _begin(self, tool: str, args: Any, turn: Hashable, at: float | None, made: bool = False) -> Attempt:
        check_tool_name(tool)
        if turn != self._turn:
            self._turn = turn
            self._abandon_unanswered()
            self._engine.end_turn(self._scope, will_tell=turn is not None)
        return self._engine.begin(self._scope, tool, args, at=at, made=made)

    def _take(self, tool: str, args: Any) -> Attempt | None:
        """The attempt that `before_call` began for this call."""
        with self._engine.desk:
            candidates = [entry for entry in self._unanswered if entry[0] == tool]
            for entry in [e for e in candidates if e[1].args is args or e[1].args == args] or candidates:
                self._unanswered.remove(entry)
                return entry[1]
        return None

    def _answer(self, decision: Decision | None, tool: str, phase: Phase) -> Decision:
        decision = decision or decide(None, tool, phase)
        return replace(decision, allowed=True) if self._engine.desk.mode == "warn" else decision

    def _abandon_unanswered(self) -> None:
        while self._unanswered:
            self._engine.abandon(self._unanswered.pop()[1])


def _unless_halted(ruling: Ruling | None) -> Ruling | None:
    if ruling is not None and ruling.action is Action.HALT:
        raise LoopDetected(ruling.decision)
    return ruling
