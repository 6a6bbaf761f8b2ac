"""Enforcement for Strands Agents."""

import time
import weakref
from dataclasses import dataclass
from typing import Any, Unpack

from otel_loop_guard.dialects import tokens
from otel_loop_guard.enforce.enforcement import Callback, Enforcement, EnforcerOptions
from otel_loop_guard.enforce.modes import Mode, suggestion
from otel_loop_guard.enforce.run import EnforcedRun
from otel_loop_guard.extras import needs_extra

with needs_extra("strands"):
    from strands import hooks

__all__ = ["LoopGuardHooks"]

_HANDOFF = "handoff_to_agent"

_handoffs: weakref.WeakKeyDictionary[Any, dict[str, EnforcedRun]] = weakref.WeakKeyDictionary()
"""For each request of a swarm, this has the run that judges its handoffs, under the name of the agent that is next."""


class LoopGuardHooks(hooks.HookProvider):
    """`Agent(..., hooks=[LoopGuardHooks(mode="block")])`. It takes the arguments of `Enforcer`.

    One instance serves any number of agents. A halted run ends with a message that says why, and no structured output.
    """

    def __init__(
        self, *, mode: Mode = "warn", on_warn: Callback | None = None, **options: Unpack[EnforcerOptions]
    ) -> None:
        self._enforcement = Enforcement(mode, on_warn, options)

    def register_hooks(self, registry: hooks.HookRegistry, **kwargs: Any) -> None:
        agent = _AgentHooks(self._enforcement)
        for event, callback in (
            (hooks.BeforeInvocationEvent, agent.begin),
            (hooks.BeforeModelCallEvent, agent.before_model),
            (hooks.AfterModelCallEvent, agent.after_model),
            (hooks.BeforeToolCallEvent, agent.before_tool),
            (hooks.AfterToolCallEvent, agent.after_tool),
            (hooks.AfterToolsEvent, agent.after_tools),
            (hooks.AfterInvocationEvent, agent.end),
        ):
            # Ours go last, so that they see a call and its result as the application's hooks leave them.
            registry.add_callback(event, self._enforcement.contained(callback), order=hooks.HookOrder.SDK_LAST)


@dataclass
class _Invocation:
    run: EnforcedRun
    handoffs: EnforcedRun | None
    model_start: int = 0
    handoff: Any = None
    """These are the arguments of the handoff that the agent has asked for."""


class _AgentHooks:
    """These are the hooks of one agent. A tool that the application calls directly is in no run."""

    def __init__(self, enforcement: Enforcement) -> None:
        self._enforcement = enforcement
        self._invocations: weakref.WeakKeyDictionary[Any, _Invocation] = weakref.WeakKeyDictionary()
        self._interrupted: _Invocation | None = None

    def begin(self, event: hooks.BeforeInvocationEvent) -> None:
        """The answers to an interrupt add no message."""
        invocation, self._interrupted = self._interrupted, None
        if invocation is None or event.messages:
            handoffs = _handoffs.get(_request(event), {}).pop(event.agent.name, None)
            invocation = _Invocation(EnforcedRun(self._enforcement, event.agent.name), handoffs)
        self._invocations[_request(event)] = invocation
        if (handoffs := invocation.handoffs) is not None and handoffs.halt is not None:
            event.cancel = handoffs.halt.text
        elif handoffs is not None and event.messages and (text := handoffs.take_advice()) is not None:
            *earlier, last = event.messages
            event.messages = [*earlier, {**last, "content": [*last["content"], {"text": text}]}]

    def before_model(self, event: hooks.BeforeModelCallEvent) -> None:
        if (invocation := self._invocations.get(_request(event))) is not None:
            invocation.model_start = time.time_ns()

    def after_model(self, event: hooks.AfterModelCallEvent) -> None:
        if (invocation := self._invocations.get(_request(event))) is not None and event.stop_response is not None:
            message: Any = event.stop_response.message
            uses = [block["toolUse"] for block in message["content"] if "toolUse" in block]
            requests = [(use["toolUseId"], use["name"], use["input"]) for use in uses]
            words = "".join(block.get("text", "") for block in message["content"])
            used = message.get("metadata", {}).get("usage", {})
            usage = tokens.of(
                used.get("inputTokens"),
                used.get("cacheReadInputTokens"),
                used.get("outputTokens"),
                written=used.get("cacheWriteInputTokens"),
                total=used.get("totalTokens"),
            )
            config = event.agent.model.get_config()
            model = config.get("model_id") if isinstance(config, dict) else None
            invocation.run.model_called(invocation.model_start, model, usage, requests, words)

    def before_tool(self, event: hooks.BeforeToolCallEvent[Any]) -> None:
        if (invocation := self._invocations.get(_request(event))) and not (event.cancel_tool or _ends_work(event)):
            use = event.tool_use
            invocation.run.withdraw(use["toolUseId"])  # The call may have been interrupted before.
            if (refusal := invocation.run.before(use["toolUseId"], use["name"], use["input"])) is not None:
                event.cancel_tool = refusal.text

    def after_tool(self, event: hooks.AfterToolCallEvent[Any]) -> None:
        """The model is not shown a result after which a hook has the call made again."""
        if (invocation := self._invocations.get(_request(event))) is None:
            return
        use = event.tool_use
        if event.retry or (_ends_work(event) and event.result["status"] != "error"):
            invocation.run.withdraw(use["toolUseId"])
            invocation.handoff = use["input"] if use["name"] == _HANDOFF else invocation.handoff
        elif (text := _after(invocation.run, use["toolUseId"], event.result)) is not None:
            event.result = {**event.result, "content": [*event.result["content"], {"text": f"\n\n{text}"}]}

    def after_tools(self, event: hooks.AfterToolsEvent) -> None:
        """A call with a malformed name gets its result without the other hooks being called."""
        if (invocation := self._invocations.get(_request(event))) is not None:
            for result in (block["toolResult"] for block in event.message["content"] if "toolResult" in block):
                _after(invocation.run, result["toolUseId"], result)
            if (halt := invocation.run.end_turn()) is not None and not event.end_turn:
                event.end_turn = halt.text

    def end(self, event: hooks.AfterInvocationEvent) -> None:
        if (invocation := self._invocations.pop(_request(event), None)) is None:
            return
        if event.result is not None and event.result.stop_reason == "interrupt":
            self._interrupted = invocation
        elif invocation.handoff is not None and isinstance(to := invocation.handoff.get("agent_name"), str):
            handoffs = invocation.handoffs or EnforcedRun(self._enforcement)
            invocation.run.hand_off(to, handoffs, invocation.handoff)
            _handoffs[_request(event)] = {to: handoffs}
        else:
            for run in filter(None, (invocation.run, invocation.handoffs)):
                run.end()


def _ends_work(event: Any) -> bool:
    """A handoff and a structured output are never refused, and are judged as calls only when they fail."""
    tool = event.selected_tool
    return tool is not None and (tool.tool_name == _HANDOFF or tool.tool_type == "structured_output")


def _request(event: Any) -> Any:
    """Invocations of one agent that overlap each have a context of their own. The agents of a swarm share one."""
    return event.invocation_context or event.agent


def _after(run: EnforcedRun, call_id: str, result: Any) -> str | None:
    blocks = [block.get("text", block.get("json", block)) for block in result["content"]]
    return suggestion(run.after(call_id, blocks[0] if len(blocks) == 1 else blocks, result["status"] == "error"))
