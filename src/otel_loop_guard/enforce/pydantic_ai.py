"""Enforcement for Pydantic AI."""

import copy
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, Self, Unpack

from otel_loop_guard.dialects.facts import Usage
from otel_loop_guard.enforce.calls import Request
from otel_loop_guard.enforce.content import decoded_arguments, is_pause, with_suggestion
from otel_loop_guard.enforce.enforcement import Callback, Enforcement, EnforcerOptions
from otel_loop_guard.enforce.modes import Mode, suggestion
from otel_loop_guard.enforce.run import EnforcedRun
from otel_loop_guard.extras import needs_extra

with needs_extra("pydantic-ai"):
    from pydantic_ai import DeferredToolRequests, RunContext, exceptions
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.messages import (
        ModelResponse,
        RetryFeedbackPart,
        SystemPromptPart,
        TextPart,
        ToolCallPart,
        ToolReturn,
        ToolReturnPart,
        UserPromptPart,
    )
    from pydantic_ai.models import ModelRequestContext
    from pydantic_ai.result import FinalResult
    from pydantic_graph import End

__all__ = ["LoopGuardCapability"]


class LoopGuardCapability(AbstractCapability[Any]):
    """`Agent(..., capabilities=[LoopGuardCapability(mode="block")])`. It takes the arguments of `Enforcer`.

    The output of a halted run is a string that says why, whatever the agent's `output_type`.
    """

    def __init__(
        self, *, mode: Mode = "warn", on_warn: Callback | None = None, **options: Unpack[EnforcerOptions]
    ) -> None:
        self._enforcement = Enforcement(mode, on_warn, options)
        self._run = EnforcedRun(self._enforcement)
        self._model_start = 0
        self._last_message: str | None = None
        """This is set once the guard has answered in the model's place."""

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        capability = copy.copy(self)
        paused = self._enforcement.paused.pop(_resumed_id(ctx), None)
        capability._run = paused or EnforcedRun(self._enforcement, getattr(ctx.agent, "name", None))
        return capability

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Callable[[], Awaitable[Any]]) -> Any:
        result = None
        try:
            return (result := await handler())
        finally:
            if isinstance(deferred := getattr(result, "output", None), DeferredToolRequests) and ctx.run_id:
                self._run.expect(map(_request, deferred.calls))
                self._enforcement.pause(ctx.run_id, self._run)
            else:
                self._run.end()

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        with self._run.contained:
            self._add_results(request_context.messages[-1])
        if (halt := self._run.end_turn()) is not None:
            self._last_message = halt.text
            raise exceptions.SkipModelRequest(ModelResponse([TextPart(halt.text)]))
        self._model_start = time.time_ns()
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        with self._run.contained:
            used = response.usage
            requests = map(_request, response.tool_calls)
            usage = Usage(
                used.input_tokens, used.cache_read_tokens, used.output_tokens, cache_write=used.cache_write_tokens
            )
            self._run.model_called(self._model_start, response.model_name, usage, requests, response.text or "")
            if response.native_tool_calls:
                self._run.used_hosted_tool()
        return response

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        """An agent with structured output, or a validator, would refuse our last message and ask the model again."""
        if self._last_message is None or isinstance(result, End):
            return result
        return End(FinalResult(self._last_message))

    async def wrap_output_validate(
        self, ctx: RunContext[Any], *, output_context: Any, output: Any, handler: Callable[[Any], Awaitable[Any]]
    ) -> Any:
        """Under `run_stream` our last message is validated before any node ends."""
        return await handler(output) if self._last_message is None else self._last_message

    wrap_output_process = wrap_output_validate

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: Any,
        args: dict[str, Any],
        handler: Callable[[dict[str, Any]], Awaitable[Any]],
    ) -> Any:
        if (refusal := self._run.before(*_request(call))) is not None:
            raise exceptions.SkipToolExecution(refusal.text)
        try:
            result = await handler(args)
        except exceptions.SkipToolExecution as skip:
            skip.result = self._returned(call, skip.result)
            raise
        except BaseException as error:
            self._raised(call, error)
            raise
        return self._returned(call, result)

    def _returned(self, call: ToolCallPart, result: Any) -> Any:
        value = result.return_value if isinstance(result, ToolReturn) else result
        # What a `ToolReturn` shows the model beside its value is part of the result; its metadata is not.
        shown = [value, result.content] if isinstance(result, ToolReturn) and result.content else value
        if (text := suggestion(self._run.after(call.tool_call_id, shown))) is None:
            return result
        value = with_suggestion(value if type(value) in (str, dict, list) else [value], text)
        return replace(result, return_value=value) if isinstance(result, ToolReturn) else value

    def _raised(self, call: ToolCallPart, error: BaseException) -> None:
        if is_pause(error):
            self._run.withdraw(call.tool_call_id)
        elif (text := suggestion(self._run.after(call.tool_call_id, error, failed=True))) is not None:
            with self._run.contained:
                if isinstance(error, exceptions.ModelRetry | exceptions.ToolFailed):
                    error.message = with_suggestion(error.message, text)
                part = getattr(error, "tool_retry", None) or getattr(error, "tool_failed", None)
                if part is not None and isinstance(part.content, str):
                    part.content = with_suggestion(part.content, text)

    def _add_results(self, request: Any) -> None:
        """Unknown tools, invalid arguments, rejected outputs and external calls never reach `wrap_tool_execute`."""
        for part in list(request.parts):
            text = None
            if isinstance(part, ToolReturnPart) and part.outcome in ("success", "retried", "failed"):
                text = suggestion(self._run.after(part.tool_call_id, part.content, part.outcome != "success"))
            elif isinstance(part, RetryFeedbackPart) and self._model_start:
                text = suggestion(self._run.answer_rejected())
            if text is not None and isinstance(part.content, str):
                part.content = with_suggestion(part.content, text)
            elif text is not None:  # A list of validation errors has no place for it.
                request.parts = [*request.parts, SystemPromptPart(text)]


def _resumed_id(ctx: RunContext[Any]) -> str | None:
    """Gives the id of the run that the history ends with, unless the user has said something since."""
    for message in reversed(ctx.messages if ctx.prompt is None else ()):
        if isinstance(message, ModelResponse):
            return message.run_id
        if any(isinstance(part, UserPromptPart) for part in message.parts):
            break
    return None


def _request(call: ToolCallPart) -> Request:
    return call.tool_call_id, call.tool_name, decoded_arguments(call.args)
