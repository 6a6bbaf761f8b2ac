"""Lets the guard refuse the calls of each kind of tool that the OpenAI Agents SDK runs locally."""

import inspect
from collections.abc import Callable, Hashable
from typing import Any

import agents
from agents.tool_context import ToolContext
from openai.types.responses.response_computer_tool_call import ActionScreenshot

from otel_loop_guard.enforce.calls import Request
from otel_loop_guard.enforce.content import decoded_arguments, with_suggestion
from otel_loop_guard.enforce.modes import suggestion
from otel_loop_guard.enforce.openai_runs import Invocation
from otel_loop_guard.enforce.run import EnforcedRun

_FAILED = agents.default_tool_error_function(agents.RunContextWrapper(None), Exception())
"""The SDK hands on a failure as text that begins like this."""


def make_blockable(agent: agents.Agent[Any]) -> None:
    """Other agents may share these tools. What is put around them acts only on the calls of a guarded agent."""
    for tool in agent.tools:
        if isinstance(tool, agents.ShellTool | agents.LocalShellTool) and tool.executor is not None:
            tool.executor = _Executor(tool.executor, lambda request: (request.ctx_wrapper, request.data.call_id))
        elif isinstance(tool, agents.CustomTool):
            tool.on_invoke_tool = _Executor(tool.on_invoke_tool, lambda context, text: (context, context.tool_call_id))
        elif isinstance(tool, agents.ApplyPatchTool) and not isinstance(tool.editor, _Editor):
            tool.editor = _Editor(tool.editor)


# Function tools are asked about after their guardrails.


def function_request(context: ToolContext[Any]) -> Request:
    return context.tool_call_id, context.qualified_tool_name, decoded_arguments(context.tool_arguments)


def before_function_call(context: ToolContext[Any]) -> str | None:
    """Gives the refusal, if the call is not to be made."""
    if (invocation := Invocation.of_call(context)) is None or (run := invocation.run) is None:
        return None
    run.withdraw(context.tool_call_id)  # The SDK may also have asked before an approval.
    if (refusal := run.before(*function_request(context))) is None:
        return None
    invocation.own_words = refusal.text  # The agent's `tool_use_behavior` may make this its output.
    return refusal.text


def after_function_call(context: ToolContext[Any], result: object) -> str | None:
    if (run := Invocation.run_of_call(context)) is None:
        return None
    return suggestion(run.after(context.tool_call_id, result, type(result) is str and result.startswith(_FAILED)))


# Shell, custom and patch tools have a function that does the work.


class _Executor:
    """`identify` is given the function's arguments, and gives the call's context and id."""

    def __init__(self, function: Any, identify: Callable[..., tuple[Any, Hashable]]) -> None:
        self.function: Callable[..., Any] = function.function if isinstance(function, _Executor) else function
        self._identify = identify

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "function"), name)

    def __call__(self, *args: Any) -> Any:
        context, call_id = self._identify(*args)
        is_custom = isinstance(context, ToolContext) and context.tool_call_id == call_id
        run = Invocation.run_of_call(context) if is_custom else getattr(Invocation.find(context), "run", None)
        if run is None or (request := run.expected(call_id)) is None:
            return self.function(*args)
        return self._guarded(run, request, args)

    async def _guarded(self, run: EnforcedRun, request: Request, args: tuple[Any, ...]) -> Any:
        if (refusal := run.before(*request)) is not None:
            return refusal.text
        try:
            result = self.function(*args)
            result = await result if inspect.isawaitable(result) else result
        except BaseException as error:
            run.after(request[0], error, failed=True)
            raise
        shown = result.output if isinstance(result, agents.ShellResult) else result
        text = suggestion(run.after(request[0], shown, getattr(result, "status", None) == "failed"))
        return result if text is None else with_suggestion(result, text)


class _Editor:
    def __init__(self, editor: Any) -> None:
        self._editor = editor

    def __getattr__(self, name: str) -> Any:
        member = getattr(object.__getattribute__(self, "_editor"), name)
        if name in ("create_file", "update_file", "delete_file"):
            return _Executor(member, lambda operation: (operation.ctx_wrapper, operation.call_id))
        return member


# The API needs a screenshot in reply to each computer call. So a refused call is run with that as its only action.


def before_computer_call(invocation: Invocation) -> None:
    if (run := invocation.run) is not None and invocation.computer_calls:
        call, _ = invocation.computer_calls[0]
        if (request := run.expected(call.call_id)) and (refusal := run.before(*request)) is not None:
            call.action, call.actions, run.advice = ActionScreenshot(type="screenshot"), None, refusal.text


def after_computer_call(invocation: Invocation, screenshot: object) -> None:
    if (run := invocation.run) is not None and invocation.computer_calls:
        call, as_asked = invocation.computer_calls.popleft()
        if call.action is not as_asked.action:
            call.action, call.actions = as_asked.action, as_asked.actions
            call.model_fields_set.intersection_update(as_asked.model_fields_set)
        run.advice = suggestion(run.after(call.call_id, screenshot)) or run.advice
