"""Enforcement for LangChain's `create_agent`.

The middleware wraps model and tool calls, and so adds no step to the graph. The messages are its only lasting state:
each invocation of the agent gets a run, which first catches up with the calls that the messages already hold.
"""

import time
import weakref
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple, Unpack

from otel_loop_guard.dialects.facts import Usage
from otel_loop_guard.enforce.enforcement import Callback, Enforcement, EnforcerOptions
from otel_loop_guard.enforce.modes import Mode, suggestion
from otel_loop_guard.enforce.run import EnforcedRun
from otel_loop_guard.extras import needs_extra

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ExtendedModelResponse, ModelResponse, ToolCallRequest
    from langchain_core.messages import AIMessage, ToolMessage
    from langgraph.config import get_config
    from langgraph.types import Command

    from otel_loop_guard.enforce import langchain_messages as transcript

__all__ = ["LoopGuardMiddleware"]


class LoopGuardMiddleware(AgentMiddleware[Any, Any, Any]):
    """`create_agent(..., middleware=[LoopGuardMiddleware(mode="block")])`. It takes the arguments of `Enforcer`.

    Each decision follows from the messages since the user's last, so one instance serves any number of threads and
    survives a restored checkpoint.
    """

    def __init__(
        self, *, mode: Mode = "warn", on_warn: Callback | None = None, **options: Unpack[EnforcerOptions]
    ) -> None:
        super().__init__()
        self._enforcement = Enforcement(mode, on_warn, options)
        self._runs: weakref.WeakKeyDictionary[object, dict[str, EnforcedRun]] = weakref.WeakKeyDictionary()

    def wrap_model_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        run, start = self._end_turn(request.state, request.runtime), time.time_ns()
        if run is not None and run.halt is not None:
            return self._halt(run, request)
        return self._model_called(run, request, start, handler(request))

    async def awrap_model_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        run, start = self._end_turn(request.state, request.runtime), time.time_ns()
        if run is not None and run.halt is not None:
            return self._halt(run, request)
        return self._model_called(run, request, start, await handler(request))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        if (run := self._run(request.state, request.runtime)) is None:
            return handler(request)
        return _refusal(run, request) or _after(run, request, handler(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        if (run := self._run(request.state, request.runtime)) is None:
            return await handler(request)
        return _refusal(run, request) or _after(run, request, await handler(request))

    def _end_turn(self, state: Any, runtime: Any) -> EnforcedRun | None:
        """Starts a new run if the messages do not end with this run's last turn, as when a graph restarts the agent."""
        with self._enforcement.contained:
            run = self._runs_of(runtime).get(_graph().path)
            if run is not None and not transcript.goes_on(run, state["messages"]):
                self._end(run, runtime)
            if (run := self._run(state, runtime)) is not None:
                transcript.add_newest_results(run, state["messages"])
                run.end_turn()
            return run
        return None

    def _model_called(self, run: EnforcedRun | None, request: Any, start: int, response: Any) -> Any:
        with self._enforcement.contained:
            message = next((item for item in response.result if isinstance(item, AIMessage)), None)
            if run is not None and message is not None:
                model = message.response_metadata.get("model_name")
                run.model_called(start, model, _usage(message), transcript.requests(message))
                if transcript.used_hosted_tool(message):
                    run.used_hosted_tool()
                if not message.tool_calls or response.structured_response is not None:
                    self._end(run, request.runtime)
        return response

    def _halt(self, run: EnforcedRun, request: Any) -> Any:
        """An agent that has a response format and no tools would ask the model again, unless it is sent to the end."""
        assert run.halt is not None
        response: ModelResponse[Any] = ModelResponse([AIMessage(run.halt.text, name=run.agent)])
        self._end(run, request.runtime)
        return ExtendedModelResponse(response, Command(update={"jump_to": "end"}))

    def _end(self, run: EnforcedRun, runtime: Any) -> None:
        run.end()
        with run.contained:
            self._runs_of(runtime).pop(_graph().path, None)

    def _run(self, state: Any, runtime: Any) -> EnforcedRun | None:
        with self._enforcement.contained:
            runs, (path, agent, *_) = self._runs_of(runtime), _graph()
            if path not in runs:
                run = EnforcedRun(self._enforcement, agent)
                transcript.catch_up(run, state["messages"], is_nested=bool(path))
                runs.setdefault(path, run)  # The calls of a batch run in threads.
            return runs[path]
        return None

    def _runs_of(self, runtime: Any) -> dict[str, EnforcedRun]:
        """Runs are kept under the invocation's stream writer. A crashed or paused run ends when that is freed."""
        return self._runs.setdefault(runtime.stream_writer, {}) if _graph().is_running else {}


class _Graph(NamedTuple):
    path: str = ""
    """This is the path to the agent within the graphs around it."""
    agent: str | None = None
    is_running: bool = False


def _graph() -> _Graph:
    with suppress(RuntimeError):  # There is no config outside a graph.
        config = get_config()
        path = config.get("configurable", {}).get("checkpoint_ns", "").rpartition("|")[0]
        metadata = config.get("metadata", {})
        return _Graph(path, metadata.get("lc_agent_name"), True)
    return _Graph()


def _refusal(run: EnforcedRun, request: ToolCallRequest) -> ToolMessage | None:
    """A call that raises or returns a `Command` stays open, and counts for the budget, until its result comes."""
    call = request.tool_call
    run.withdraw(call["id"])  # Another middleware may be trying the call again.
    refusal = run.before(call["id"], call["name"], call["args"], lets_repeats_run=True)
    return refusal and ToolMessage(refusal.text, tool_call_id=call["id"], name=call["name"], status="error")


def _after(run: EnforcedRun, request: ToolCallRequest, message: Any) -> Any:
    with run.contained:
        if isinstance(message, ToolMessage):
            intervention = run.after(request.tool_call["id"], transcript.result(message), message.status == "error")
            if (text := suggestion(intervention)) is not None:
                return transcript.with_text(message, f"\n\n{text}")
    return message


def _usage(message: AIMessage) -> Usage | None:
    if (usage := message.usage_metadata) is None:
        return None
    cache = usage.get("input_token_details", {})
    return Usage(
        usage["input_tokens"], cache.get("cache_read"), usage["output_tokens"], cache_write=cache.get("cache_creation")
    )
