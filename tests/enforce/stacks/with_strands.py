import json
from typing import ClassVar
from unittest import mock

from strands import Agent, tool
from strands.models.model import Model
from strands.telemetry.tracer import get_tracer

from otel_loop_guard.enforce.strands import LoopGuardHooks
from tests.enforce.stacks.script import Transcript, World, reply


def results_in(messages):
    results = [block["toolResult"] for message in messages for block in message["content"] if "toolResult" in block]
    return {result["toolUseId"]: "".join(block.get("text", "") for block in result["content"]) for result in results}


class ScriptedModel(Model):
    usage: ClassVar = {"inputTokens": 90, "outputTokens": 10, "totalTokens": 100}

    def __init__(self, world):
        self.world = world

    def get_config(self):
        return {"model_id": "scripted"}

    def update_config(self, **config):
        raise NotImplementedError

    def structured_output(self, *args, **kwargs):
        raise NotImplementedError

    async def stream(self, messages, *args, **kwargs):
        self.world.inputs.append(json.dumps([message["content"] for message in messages]))
        asked = max(n for n, m in enumerate(messages) if m["role"] == "user" and "text" in m["content"][0])
        step = reply(messages[asked]["content"][0]["text"], list(results_in(messages[asked:]).values()))
        yield {"messageStart": {"role": "assistant"}}
        if isinstance(step, str):
            yield {"contentBlockDelta": {"delta": {"text": step}}}
            yield {"contentBlockStop": {}}
        else:
            for call_id, name, arguments in step:
                yield {"contentBlockStart": {"start": {"toolUse": {"name": name, "toolUseId": call_id}}}}
                yield {"contentBlockDelta": {"delta": {"toolUse": {"input": json.dumps(arguments)}}}}
                yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "end_turn" if isinstance(step, str) else "tool_use"}}
        yield {"metadata": {"usage": self.usage, "metrics": {"latencyMs": 1}}}


def transcript(agent, result):
    blocks = [block for message in agent.messages for block in message["content"]]
    calls = [block["toolUse"]["toolUseId"] for block in blocks if "toolUse" in block]
    return Transcript(str(result).strip(), calls, results_in(agent.messages))


class Stack:
    """An agent of Strands holds a conversation, so each run has a new one. They all share the guard."""

    def __init__(self, guard=None):
        self.world = World()
        self.hooks = [] if guard is None else [LoopGuardHooks(**guard)]

    def agent(self, name="assistant", tools=(), hooks=(), **options):
        async def researcher(input: str) -> str:
            """Hands a task to the researcher."""
            return str(await self.agent("researcher").invoke_async(input))

        tools = [*map(tool, (*self.world.tools(), researcher)), *tools]
        model, hooks = ScriptedModel(self.world), [*hooks, *self.hooks]
        return Agent(model, name=name, tools=tools, hooks=hooks, callback_handler=None, **options)

    def run(self, prompt):
        return transcript(agent := self.agent(), agent(prompt))

    async def run_async(self, prompt):
        return transcript(agent := self.agent(), await agent.invoke_async(prompt))

    async def stream(self, prompt):
        agent = self.agent()
        return transcript(agent, [event async for event in agent.stream_async(prompt)][-1]["result"])

    def trace(self, provider, cleanup):
        patch = mock.patch.object(get_tracer(), "tracer", provider.get_tracer("strands.telemetry.tracer"))
        patch.start()
        cleanup(patch.stop)
