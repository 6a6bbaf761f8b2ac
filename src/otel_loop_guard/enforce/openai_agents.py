"""Enforcement for the OpenAI Agents SDK.

The agent's hooks see every call and turn. Guardrails on its tools block calls, and `tool_use_behavior` halts.
"""

import copy
import inspect
import time
import weakref
from typing import Any, TypeVar, Unpack

from otel_loop_guard.enforce.content import decoded_arguments
from otel_loop_guard.enforce.desk import Callback, Desk, EnforcerOptions
from otel_loop_guard.enforce.engine import Attempt, Engine, Scope
from otel_loop_guard.enforce.referee import Action, Mode, Ruling
from otel_loop_guard.extras import needs_extra

with needs_extra("openai-agents"):
    import agents
    from agents import Agent, FunctionToolResult, RunContextWrapper, ToolsToFinalOutputResult
    from agents import ToolGuardrailFunctionOutput as Verdict
    from agents.tool_context import ToolContext

__all__ = ["guard_agent"]

A = TypeVar("A", bound=Agent[Any])
Context = RunContextWrapper[Any]

_FAILED = "An error occurred while running the tool"  # The SDK hands on a failure as this text.
_LONGEST_REPR = 4000  # Longer ones are images and files.


def guard_agent(
    agent: A, *, mode: Mode = "warn", on_warn: Callback | None = None, **options: Unpack[EnforcerOptions]
) -> A:
    """Guards the agent in place, and returns it. It takes the arguments of `Enforcer`.

    Call it once the agent has its tools and hooks, and for each agent that it hands off to. The output of a halted run
    is a string that says why, whatever the agent's `output_type`.
    """
    if not isinstance(agent, Agent):
        raise TypeError(f"guard_agent takes an agents.Agent, not {type(agent).__name__}")
    engine = Engine(Desk(mode, on_warn, options))
    if isinstance(earlier := agent.hooks, _Guard):
        agent.hooks = earlier.hooks
        if agent.tool_use_behavior == earlier.halt_if_due:
            agent.tool_use_behavior = earlier.behavior
    guard = agent.hooks = _Guard(engine, agent)
    if mode != "warn":
        agent.tool_use_behavior = guard.halt_if_due
        agent.tools = [copy.copy(tool) if isinstance(tool, agents.FunctionTool) else tool for tool in agent.tools]
        for holder in (*agent.tools, *agent.mcp_servers):
            _add_guardrails(holder)
    return agent


def _add_guardrails(holder: Any) -> None:
    """Ours go last, so that the user's own always get their say."""
    for name, ours in (("tool_input_guardrails", _BEFORE), ("tool_output_guardrails", _AFTER)):
        if hasattr(holder, name):
            setattr(holder, name, [*(other for other in getattr(holder, name) or () if other is not ours), ours])


class _RunKey:
    """The contexts of one `Runner.run` share this record, and a nested run has its own."""

    def __init__(self, context: Context) -> None:
        self._record = getattr(context, "_tool_invocations", context.usage)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _RunKey) and other._record is self._record

    def __hash__(self) -> int:
        return id(self._record)


class _Guard(agents.AgentHooks[Any]):
    def __init__(self, engine: Engine, agent: Agent[Any]) -> None:
        self.hooks = agent.hooks or agents.AgentHooks()
        self.behavior = agent.tool_use_behavior
        self._engine = engine
        self._name = agent.name
        self._attempts: weakref.WeakKeyDictionary[Context, Attempt] = weakref.WeakKeyDictionary()
        self._model_starts: weakref.WeakKeyDictionary[Context, int] = weakref.WeakKeyDictionary()

    def begin(self, context: ToolContext[Any], made: bool = False) -> Ruling | None:
        if (earlier := self._attempts.pop(context, None)) is not None:  # asked before an approval too
            self._engine.abandon(earlier)
        scope, args = self._scope(context, context.agent), decoded_arguments(context.tool_arguments)
        attempt = self._engine.begin(scope, context.tool_name, args, context.tool_call_id, made=made)
        if attempt.ruling is None:
            self._attempts[context] = attempt
        return attempt.ruling

    def finish(self, context: Context, result: object) -> Ruling | None:
        if (attempt := self._attempts.pop(context, None)) is None:
            return None
        return self._engine.finish(attempt, result, failed=isinstance(result, str) and result.startswith(_FAILED))

    async def halt_if_due(self, context: Context, results: list[FunctionToolResult]) -> ToolsToFinalOutputResult:
        verdict = await self._own_verdict(context, results)
        if verdict.is_final_output or (ruling := self._engine.end_turn(self._scope(context))) is None:
            return verdict
        return ToolsToFinalOutputResult(True, ruling.text)

    async def _own_verdict(self, context: Context, results: list[FunctionToolResult]) -> ToolsToFinalOutputResult:
        """What the agent's own `tool_use_behavior` says."""
        behavior = self.behavior
        if callable(behavior):
            verdict = behavior(context, results)
            return await verdict if inspect.isawaitable(verdict) else verdict
        last_tools = set(behavior.get("stop_at_tool_names", ()) if isinstance(behavior, dict) else ())
        for result in results:
            if behavior == "stop_on_first_tool" or last_tools & {result.tool.name, result.tool.qualified_name}:
                return ToolsToFinalOutputResult(True, result.output)
        return ToolsToFinalOutputResult(False)

    def _scope(self, context: Context, agent: Any = None) -> Scope:
        return Scope(_RunKey(context), getattr(agent, "name", self._name))

    # The hooks

    async def on_start(self, context: Any, agent: Agent[Any]) -> None:
        await self.hooks.on_start(context, agent)

    async def on_llm_start(self, context: Context, agent: Agent[Any], system_prompt: Any, input_items: Any) -> None:
        await self.hooks.on_llm_start(context, agent, system_prompt, input_items)
        if context not in self._model_starts:  # No hook tells of a run that raises.
            weakref.finalize(context, self._engine.end, _RunKey(context)).atexit = False
        self._engine.end_turn(self._scope(context, agent))
        self._model_starts[context] = time.time_ns()

    async def on_llm_end(self, context: Context, agent: Agent[Any], response: agents.ModelResponse) -> None:
        now, tokens = time.time_ns(), response.usage.total_tokens
        self._engine.model_called(self._scope(context, agent), self._model_starts.get(context, now), now, tokens)
        await self.hooks.on_llm_end(context, agent, response)

    async def on_tool_start(self, context: Context, agent: Agent[Any], tool: agents.Tool) -> None:
        await self.hooks.on_tool_start(context, agent, tool)
        if isinstance(context, ToolContext) and context not in self._attempts:
            self.begin(context, made=True)

    async def on_tool_end(self, context: Context, agent: Agent[Any], tool: agents.Tool, result: object) -> None:
        self.finish(context, result)
        await self.hooks.on_tool_end(context, agent, tool, result)

    async def on_handoff(self, context: Context, agent: Agent[Any], source: Agent[Any]) -> None:
        self._engine.end(_RunKey(context))
        await self.hooks.on_handoff(context, agent, source)

    async def on_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        self._engine.end(_RunKey(context))
        await self.hooks.on_end(context, agent, output)


# An MCP server may serve several agents, so a guardrail asks each call's agent for its guard.


def _before(data: agents.ToolInputGuardrailData) -> Verdict:
    guard = data.agent.hooks
    ruling = guard.begin(data.context) if isinstance(guard, _Guard) else None
    return Verdict.allow() if ruling is None else Verdict.reject_content(ruling.text)


def _after(data: agents.ToolOutputGuardrailData) -> Verdict:
    guard = data.agent.hooks
    ruling = guard.finish(data.context, data.output) if isinstance(guard, _Guard) else None
    if ruling is None or ruling.action is Action.HALT:
        return Verdict.allow()
    text = str(data.output)
    worth_showing = isinstance(data.output, str) or len(text) <= _LONGEST_REPR
    return Verdict.reject_content(f"{text}\n\n{ruling.text}" if worth_showing else ruling.text)


_BEFORE: agents.ToolInputGuardrail[Any] = agents.ToolInputGuardrail(_before, "loop_guard")
_AFTER: agents.ToolOutputGuardrail[Any] = agents.ToolOutputGuardrail(_after, "loop_guard")
