"""Enforcement for Google's Agent Development Kit.

Results are read from the events that carry them. `after_tool_callback` misses unknown tools, and a plugin that changes
a result there keeps the agent's own callbacks from being called.
"""

import time
import weakref
from dataclasses import dataclass
from typing import Any, Unpack

from otel_loop_guard.dialects.facts import Usage
from otel_loop_guard.enforce.content import with_suggestion
from otel_loop_guard.enforce.enforcement import Callback, Enforcement, EnforcerOptions
from otel_loop_guard.enforce.modes import Intervention, Mode, suggestion
from otel_loop_guard.enforce.run import EnforcedRun
from otel_loop_guard.extras import needs_extra

with needs_extra("adk"):
    import google.genai.types as types
    from google.adk.agents import LlmAgent, LoopAgent, SequentialAgent
    from google.adk.models.llm_response import LlmResponse
    from google.adk.plugins.base_plugin import BasePlugin

__all__ = ["LoopGuardPlugin"]

_TRANSFER = "transfer_to_agent"
_ANSWERS = ("set_model_response", "finish_task", "exit_loop")
"""An agent ends its work through these tools, so they are judged only when they fail."""


@dataclass
class _Working:
    """One run of one agent. It is looked up by `id(context)`, so it holds the context to keep that id from reuse."""

    context: Any
    run: EnforcedRun
    model_start: int = 0
    instruction: Any = None


class _Invocation:
    """This is the work for one user message. ADK makes a context for each run of an agent within it."""

    def __init__(self) -> None:
        self.agents: dict[int, _Working] = {}
        self.callers: dict[tuple[str | None, str, str | None], EnforcedRun] = {}
        """These are the runs that wait for a call's result, by branch, agent and call id."""
        self.transfers: dict[str | None, EnforcedRun] = {}
        """These judge transfers, and the rounds of a `LoopAgent`. Each branch has one, since they work at once."""

    def end(self) -> None:
        for run in (*(working.run for working in self.agents.values()), *self.transfers.values()):
            run.end()


class LoopGuardPlugin(BasePlugin):
    """`App(..., plugins=[LoopGuardPlugin(mode="block")])`. It takes the arguments of `Enforcer`.

    A halted agent's last event says why: as text or, if the agent has an `output_schema`, as its `error_message`.
    """

    def __init__(
        self, *, mode: Mode = "warn", on_warn: Callback | None = None, **options: Unpack[EnforcerOptions]
    ) -> None:
        super().__init__("loop_guard")
        self._enforcement = Enforcement(mode, on_warn, options)
        self._invocations: weakref.WeakValueDictionary[str, _Invocation] = weakref.WeakValueDictionary()

    async def before_run_callback(self, *, invocation_context: Any) -> None:
        with self._enforcement.contained:
            invocation = self._invocations[invocation_context.invocation_id] = _Invocation()
            # ADK calls no callback if the caller stops iterating, so the invocation ends when its context is freed.
            weakref.finalize(invocation_context, invocation.end).atexit = False

    async def before_model_callback(self, *, callback_context: Any, llm_request: Any) -> LlmResponse | None:
        with self._enforcement.contained:
            invocation, working = self._working(callback_context)
            working.model_start, working.instruction = time.time_ns(), llm_request.config.system_instruction
            transfers = invocation.transfers.get(callback_context.branch)
            if (halt := working.run.end_turn() or (transfers.halt if transfers else None)) is not None:
                return _last_response(callback_context, halt, is_its_own=halt is working.run.halt)
            if transfers is not None and (text := transfers.take_advice()) is not None:
                llm_request.append_instructions([text])
        return None

    async def after_model_callback(self, *, callback_context: Any, llm_response: LlmResponse) -> None:
        with self._enforcement.contained:
            if not llm_response.partial:
                working = self._working(callback_context)[1]
                usage = _usage(llm_response.usage_metadata)
                parts = (llm_response.content and llm_response.content.parts) or ()
                words = "".join(part.text or "" for part in parts if not part.thought)
                working.run.model_called(working.model_start, llm_response.model_version, usage, words=words)
                if llm_response.grounding_metadata or any(part.executable_code for part in parts):
                    working.run.used_hosted_tool()

    async def before_tool_callback(self, *, tool: Any, tool_args: Any, tool_context: Any) -> dict[str, Any] | None:
        with self._enforcement.contained:
            if tool_context._invocation_context.live_request_queue is not None:
                when, remedy = "in a live session, which has no runs", "Guard the tools with an Enforcer."
                self._enforcement.cannot_guard(tool.name, when, remedy)
                return None
            invocation, working = self._working(tool_context, is_resumed=tool_context.tool_confirmation is not None)
            run, call_id = working.run, tool_context.function_call_id
            invocation.callers[tool_context.branch, tool_context.agent_name, call_id] = run
            if tool.name in _ANSWERS:
                run.expect([(call_id, tool.name, tool_args)])
            elif tool.name != _TRANSFER and (refusal := run.before(call_id, tool.name, tool_args)) is not None:
                return {"error": refusal.text}
        return None

    async def on_tool_error_callback(self, *, tool: Any, tool_args: Any, tool_context: Any, error: Exception) -> None:
        """Records a cancelled call. Other failures reach `on_event_callback`, but a cancellation has no event."""
        with self._enforcement.contained:
            if not isinstance(error, Exception):
                self._working(tool_context)[1].run.after(tool_context.function_call_id, error, failed=True)

    async def on_event_callback(self, *, invocation_context: Any, event: Any) -> None:
        with self._enforcement.contained:
            invocation, actions, run = self._invocations[invocation_context.invocation_id], event.actions, None
            for response in event.get_function_responses():
                if (run := invocation.callers.pop((event.branch, event.author, response.id), run)) is None:
                    continue
                if response.id in actions.requested_tool_confirmations or response.id in actions.requested_auth_configs:
                    run.withdraw(response.id)
                    invocation.agents = {key: other for key, other in invocation.agents.items() if other.run is not run}
                    self._enforcement.pause(_pause_key(invocation_context.session, event.branch, event.author), run)
                elif (text := _after(run, response)) is not None:
                    response.response = with_suggestion(response.response, text)
            if run is not None and actions.transfer_to_agent:
                transfers = invocation.transfers.setdefault(event.branch, EnforcedRun(self._enforcement))
                run.hand_off(actions.transfer_to_agent, transfers)

    async def after_agent_callback(self, *, agent: Any, callback_context: Any) -> None:
        with self._enforcement.contained:
            invocation = self._invocations[callback_context.invocation_id]
            working = invocation.agents.pop(id(callback_context._invocation_context), None)
            branch, is_in_a_loop = callback_context.branch, _is_step_of_a_loop(agent)
            if (working and working.run.handed_off) or (is_in_a_loop and type(agent) is SequentialAgent):
                return
            if working and is_in_a_loop and type(agent) is LlmAgent:
                transfers = invocation.transfers.setdefault(branch, EnforcedRun(self._enforcement))
                given = [working.instruction, callback_context.state.to_dict()]
                working.run.hand_off("", transfers, given)
                return
            # The work has come to an end, or an agent has done something that is unknown and may be progress.
            for ended in filter(None, (working.run if working else None, invocation.transfers.pop(branch, None))):
                ended.end()

    async def after_run_callback(self, *, invocation_context: Any) -> None:
        if (invocation := self._invocations.get(invocation_context.invocation_id)) is not None:
            invocation.end()

    async def on_run_error_callback(self, *, invocation_context: Any, error: Exception) -> None:
        await self.after_run_callback(invocation_context=invocation_context)

    def _working(self, context: Any, is_resumed: bool = False) -> tuple[_Invocation, _Working]:
        invocation, agents_context = self._invocations[context.invocation_id], context._invocation_context
        if id(agents_context) not in invocation.agents:
            key = _pause_key(context.session, context.branch, context.agent_name)
            paused = self._enforcement.paused.pop(key, None) if is_resumed else None
            run = paused or EnforcedRun(self._enforcement, context.agent_name)
            invocation.agents[id(agents_context)] = _Working(agents_context, run)
        return invocation, invocation.agents[id(agents_context)]


def _pause_key(session: Any, branch: str | None, agent: str) -> tuple[str | None, ...]:
    return session.app_name, session.user_id, session.id, branch, agent


def _is_step_of_a_loop(agent: Any) -> bool:
    """A subclass of `LoopAgent` or `SequentialAgent` does not count, since it may do unseen work between its agents."""
    while type(agent := agent.parent_agent) is SequentialAgent:
        pass
    return type(agent) is LoopAgent


def _usage(used: types.GenerateContentResponseUsageMetadata | None) -> Usage | None:
    if used is None:
        return None
    output = (used.candidates_token_count or 0) + (used.thoughts_token_count or 0)
    return Usage(used.prompt_token_count, used.cached_content_token_count, output)


def _after(run: EnforcedRun, response: types.FunctionResponse) -> str | None:
    """ADK puts a result that is no dict under `result`, and by its convention a failure is under `error`.

    A number under `error`, as in {"error": 0.03}, is a measurement and no failure.
    """
    result: Any = response.response or {}
    failed = type(error := result.get("error")) in (str, dict, list, bool) and bool(error)
    if response.name in _ANSWERS and not failed:
        run.withdraw(response.id)
    if result.keys() in ({"result"}, {"error"}):
        (result,) = result.values()
    return suggestion(run.after(response.id, [result, response.parts] if response.parts else result, failed))


def _last_response(context: Any, halt: Intervention, is_its_own: bool) -> LlmResponse:
    """When a `LoopAgent` is halted, the last draft of each of its agents is kept for whoever comes next."""
    agent = above = context._invocation_context.agent
    while (above := above.parent_agent) is not None:
        if isinstance(above, LoopAgent):
            context.actions.escalate = True  # Otherwise the loop would start the agent again.
    has_draft = not is_its_own and _is_step_of_a_loop(agent) and agent.output_key in context.state
    if agent.output_schema is None and not has_draft:
        return LlmResponse(content=types.Content(role="model", parts=[types.Part(text=halt.text)]))
    if agent.output_key and not has_draft:  # The instructions of a later agent may need it.
        context.state[agent.output_key] = halt.text
    return LlmResponse(error_code=halt.decision.code.value, error_message=halt.text)
