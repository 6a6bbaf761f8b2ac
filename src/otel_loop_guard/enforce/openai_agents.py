"""Enforcement for the OpenAI Agents SDK.

The agent's hooks see every turn, call and handoff. `openai_tools` blocks calls, and `openai_internals` ends a run.
"""

import copy
import time
from collections import deque
from itertools import islice
from typing import Any, TypeVar, Unpack

from otel_loop_guard.dialects.facts import Usage
from otel_loop_guard.enforce.calls import Request
from otel_loop_guard.enforce.content import decoded_arguments
from otel_loop_guard.enforce.enforcement import Callback, Enforcement, EnforcerOptions
from otel_loop_guard.enforce.modes import Mode
from otel_loop_guard.enforce.run import EnforcedRun
from otel_loop_guard.extras import needs_extra

with needs_extra("openai-agents"):
    import agents
    from agents import Agent
    from agents.tool_context import ToolContext

    from otel_loop_guard.enforce import openai_internals, openai_tools
    from otel_loop_guard.enforce.openai_runs import Context, Invocation

__all__ = ["guard_agent"]

A = TypeVar("A", bound=Agent[Any])

_MOST_ITEMS_OF_A_TURN = 256


def guard_agent(
    agent: A, *, mode: Mode = "warn", on_warn: Callback | None = None, **options: Unpack[EnforcerOptions]
) -> A:
    """Guards the agent in place, and returns it. It takes the arguments of `Enforcer`.

    Call it once the agent has its hooks, and for each agent that it hands off to. The output of a halted run
    is a string that says why, whatever the agent's `output_type`. It raises `RuntimeError` if the mode cannot be
    enforced on this release of the SDK.
    """
    if not isinstance(agent, Agent):
        raise TypeError(f"guard_agent takes an agents.Agent, not {type(agent).__name__}")
    own = agent.hooks.own if isinstance(agent.hooks, _Hooks) else agent.hooks
    enforcement = Enforcement(mode, on_warn, options)
    if mode != "warn":
        openai_internals.install(enforcement)
    agent.hooks = _Hooks(enforcement, own or agents.AgentHooks())
    return agent


class _Hooks(agents.AgentHooks[Any]):
    """The application may go on using its own hooks' attributes through `agent.hooks`."""

    own: agents.AgentHooks[Any]
    _enforcement: Enforcement

    def __init__(self, enforcement: Enforcement, own: agents.AgentHooks[Any]) -> None:
        vars(self).update(own=own, _enforcement=enforcement)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "own"), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.own, name, value)

    async def on_start(self, context: Any, agent: Agent[Any]) -> None:
        with self._enforcement.contained:  # The application may have kept the context of a run that raised.
            Invocation.end_that_of(context, agent)
        await self.own.on_start(context, agent)

    async def on_llm_start(self, context: Context, agent: Agent[Any], system_prompt: Any, input_items: Any) -> None:
        with self._enforcement.contained:
            invocation = Invocation.of_turn(context, agent) or Invocation.of(context)
            if (run := invocation.begin_turn(agent, self._enforcement)) is not None:
                if run.halt is not None:
                    raise RuntimeError("The SDK began a turn of a halted run without calling the guard's wrapper.")
                _add_results(run, input_items)
                run.end_turn()
                if (text := invocation.take_advice()) is not None:
                    input_items.append({"role": "system", "content": text})
        await self.own.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Context, agent: Agent[Any], response: agents.ModelResponse) -> None:
        with self._enforcement.contained:
            invocation, used = Invocation.of(context), response.usage
            calls: list[Any] = [item for item in response.output if item.type.endswith("_call")]
            requests = [_request(call) for call in calls if getattr(call, "call_id", None) is not None]
            start = invocation.end_model_call([call_id for call_id, _, _ in requests]) or time.time_ns()
            if (run := invocation.run) is not None:
                model = agent.model if isinstance(agent.model, str) else getattr(agent.model, "model", None)
                usage = Usage(used.input_tokens, used.input_tokens_details.cached_tokens, used.output_tokens)
                words = "".join(agents.ItemHelpers.extract_text(item) or "" for item in response.output)
                run.model_called(start, model, usage, requests, words)
                if len(requests) < len(calls):  # A hosted call has no `call_id`, since nobody is to answer it.
                    run.used_hosted_tool()
                if _may_ask_for_approval(agent, requests):
                    invocation.expect_pause(context, self._enforcement)
                if run.mode != "warn" and any(call.type != "function_call" for call in calls):
                    openai_tools.make_blockable(agent)
                invocation.computer_calls = deque((c, copy.copy(c)) for c in calls if c.type == "computer_call")
        await self.own.on_llm_end(context, agent, response)

    async def on_tool_start(self, context: Context, agent: Agent[Any], tool: agents.Tool) -> None:
        await self.own.on_tool_start(context, agent, tool)
        with self._enforcement.contained:
            if isinstance(tool, agents.ComputerTool):
                openai_tools.before_computer_call(Invocation.of(context))
            elif isinstance(tool, agents.FunctionTool) and isinstance(context, ToolContext):
                run = Invocation.run_of_call(context, self._enforcement)
                if run is not None and not run.is_open(context.tool_call_id):
                    run.begin(*openai_tools.function_request(context))

    async def on_tool_end(self, context: Context, agent: Agent[Any], tool: agents.Tool, result: object) -> None:
        with self._enforcement.contained:
            if isinstance(tool, agents.ComputerTool):
                openai_tools.after_computer_call(Invocation.of(context), result)
            elif isinstance(tool, agents.FunctionTool) and isinstance(context, ToolContext):
                openai_tools.after_function_call(context, result)
        await self.own.on_tool_end(context, agent, tool, result)

    async def on_handoff(self, context: Context, agent: Agent[Any], source: Agent[Any]) -> None:
        with self._enforcement.contained:
            Invocation.of(context).hand_off(agent.name, self._enforcement, isinstance(agent.hooks, _Hooks))
        await self.own.on_handoff(context, agent, source)

    async def on_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        with self._enforcement.contained:
            Invocation.end_that_of(context, agent)
        await self.own.on_end(context, agent, output)


def _request(call: Any) -> Request:
    """The calls of shell, patch and computer tools are named by their type."""
    if call.type == "function_call":
        namespace = getattr(call, "namespace", None)
        name = call.name if namespace in (None, "", call.name) else f"{namespace}.{call.name}"
        return call.call_id, name, decoded_arguments(call.arguments)
    args = call.model_dump(include={"action", "actions", "operation", "input"}, exclude_none=True, warnings=False)
    return call.call_id, getattr(call, "name", None) or call.type.removesuffix("_call"), args


def _may_ask_for_approval(agent: Agent[Any], requests: list[Request]) -> bool:
    names = {name.rpartition(".")[2] for _, name, _ in requests}
    if names and any(getattr(server, "_needs_approval_policy", True) for server in agent.mcp_servers):
        return True
    return any(tool.name in names and getattr(tool, "needs_approval", False) for tool in agent.tools)


def _add_results(run: EnforcedRun, input_items: Any) -> None:
    """Tells the run of the results that no hook was given, such as that of a tool that does not exist."""
    for item in islice(reversed(input_items), _MOST_ITEMS_OF_A_TURN if run.requested else 0):
        if str(item.get("type")).endswith("_call_output") and run.expected(item.get("call_id")):
            failed = item.get("status") == "failed" or item["type"] == "function_call_output"
            run.after(item["call_id"], item.get("output"), failed)
