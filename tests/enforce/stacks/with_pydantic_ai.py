import json

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.usage import RequestUsage

from otel_loop_guard.enforce.pydantic_ai import LoopGuardCapability
from tests.enforce.stacks.script import Transcript, World, reply
from tests.frameworks.programs.with_pydantic_ai import TellModelOfErrors


def transcript(output, messages):
    parts = [part for message in messages for part in message.parts]
    calls = [part.tool_call_id for part in parts if part.part_kind == "tool-call"]
    return Transcript(output, calls, {p.tool_call_id: str(p.content) for p in parts if p.part_kind == "tool-return"})


class Stack:
    def __init__(self, guard=None, **agent_options):
        self.world = world = World()
        capabilities = [] if guard is None else [LoopGuardCapability(**guard)]
        capabilities.append(TellModelOfErrors())
        model = FunctionModel(self._respond, stream_function=self._respond_in_pieces)
        subagent = Agent(model, name="researcher", tools=world.tools(), capabilities=capabilities)

        async def researcher(input: str) -> str:
            """Hands a task to the researcher."""
            return (await subagent.run(input)).output

        tools = [*world.tools(), researcher]
        self.agent = Agent(model, name="assistant", tools=tools, capabilities=capabilities, **agent_options)

    def _reply(self, messages):
        parts = [part for message in messages for part in message.parts]
        self.world.inputs.append([{k: v for k, v in vars(part).items() if k != "timestamp"} for part in parts])
        return reply(parts[0].content, [str(part.content) for part in parts if part.part_kind == "tool-return"])

    def _respond(self, messages, info):
        step = self._reply(messages)
        parts = [TextPart(step)] if isinstance(step, str) else [ToolCallPart(t, args, id) for id, t, args in step]
        return ModelResponse(parts, usage=RequestUsage(input_tokens=90, output_tokens=10))

    async def _respond_in_pieces(self, messages, info):
        if isinstance(step := self._reply(messages), str):
            yield step
        else:
            for index, (call_id, tool, args) in enumerate(step):
                yield {index: DeltaToolCall(tool, json.dumps(args), tool_call_id=call_id)}

    def run(self, prompt):
        result = self.agent.run_sync(prompt)
        return transcript(result.output, result.all_messages())

    async def run_async(self, prompt):
        result = await self.agent.run(prompt)
        return transcript(result.output, result.all_messages())

    async def stream(self, prompt):
        async with self.agent.run_stream(prompt) as response:
            return transcript(await response.get_output(), response.all_messages())

    def trace(self, provider, cleanup):
        Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
        cleanup(lambda: Agent.instrument_all(False))
