"""Enforcement for Pydantic AI."""

import copy
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, Self, Unpack

from otel_loop_guard.enforce.content import decoded_arguments, with_suggestion
from otel_loop_guard.enforce.desk import Callback, Desk, EnforcerOptions
from otel_loop_guard.enforce.engine import Attempt, Engine, Scope
from otel_loop_guard.enforce.referee import Action, Mode, Ruling
from otel_loop_guard.extras import needs_extra

with needs_extra("pydantic-ai"):
    from pydantic_ai import RunContext, exceptions
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturn
    from pydantic_ai.models import ModelRequestContext
    from pydantic_ai.result import FinalResult
    from pydantic_graph import End

__all__ = ["LoopGuardCapability"]

_PUT_OFF = (exceptions.CallDeferred, exceptions.ApprovalRequired)


class LoopGuardCapability(AbstractCapability[Any]):
    """`Agent(..., capabilities=[LoopGuardCapability(mode="block")])`. It takes the arguments of `Enforcer`.

    The output of a halted run is a string that says why, whatever the agent's `output_type`.
    """

    def __init__(
        self, *, mode: Mode = "warn", on_warn: Callback | None = None, **options: Unpack[EnforcerOptions]
    ) -> None:
        self._engine = Engine(Desk(mode, on_warn, options))
        self._scope = Scope(None)
        self._model_start = 0
        self._halting: Ruling | None = None

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        run = copy.copy(self)
        run._scope = Scope(object(), getattr(ctx.agent, "name", None))
        return run

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Callable[[], Awaitable[Any]]) -> Any:
        try:
            return await handler()
        finally:
            self._engine.end(self._scope.key)

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        self._halting = self._engine.end_turn(self._scope)
        if self._halting is not None:
            raise exceptions.SkipModelRequest(ModelResponse([TextPart(self._halting.text)]))
        self._model_start = time.time_ns()
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        self._engine.model_called(self._scope, self._model_start, time.time_ns(), response.usage.total_tokens)
        return response

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        """An agent with structured output, or a validator, would refuse our last message and ask the model again."""
        if self._halting is None or isinstance(result, End):
            return result
        return End(FinalResult(self._halting.text))

    async def wrap_output_validate(
        self, ctx: RunContext[Any], *, output_context: Any, output: Any, handler: Callable[[Any], Awaitable[Any]]
    ) -> Any:
        """Under `run_stream` our last message is validated before any node ends."""
        return await handler(output) if self._halting is None else self._halting.text

    wrap_output_process = wrap_output_validate

    async def on_tool_validate_error(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: Any, args: Any, error: Exception
    ) -> Any:
        self._engine.finish(self._begin(call, made=True), error, failed=True)
        raise error

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: Any,
        args: dict[str, Any],
        handler: Callable[[dict[str, Any]], Awaitable[Any]],
    ) -> Any:
        attempt = self._begin(call)
        if attempt.ruling is not None:
            raise exceptions.SkipToolExecution(attempt.ruling.text)
        try:
            result = await handler(args)
        except exceptions.SkipToolExecution as skip:
            skip.result = self._finish(attempt, skip.result)
            raise
        except BaseException as error:
            if isinstance(error, _PUT_OFF) or not isinstance(error, Exception):
                self._engine.abandon(attempt)
            else:
                self._fail(attempt, error)
            raise
        return self._finish(attempt, result)

    def _begin(self, call: ToolCallPart, made: bool = False) -> Attempt:
        args = decoded_arguments(call.args)
        return self._engine.begin(self._scope, call.tool_name, args, call.tool_call_id, made=made)

    def _finish(self, attempt: Attempt, result: Any) -> Any:
        value = result.return_value if isinstance(result, ToolReturn) else result
        # What a `ToolReturn` shows the model beside its value is part of the result; its metadata is not.
        shown = [value, result.content] if isinstance(result, ToolReturn) and result.content else value
        if (ruling := self._engine.finish(attempt, shown)) is None or ruling.action is Action.HALT:
            return result
        value = with_suggestion(value if isinstance(value, str | dict | list) else [value], ruling.text)
        return replace(result, return_value=value) if isinstance(result, ToolReturn) else value

    def _fail(self, attempt: Attempt, error: Exception) -> None:
        if (ruling := self._engine.finish(attempt, error, failed=True)) is None or ruling.action is Action.HALT:
            return
        with self._engine.desk:
            if isinstance(error, exceptions.ModelRetry | exceptions.ToolFailed):
                error.message = with_suggestion(error.message, ruling.text)
            part = getattr(error, "tool_retry", None) or getattr(error, "tool_failed", None)
            if part is not None and isinstance(part.content, str):
                part.content = with_suggestion(part.content, ruling.text)
