"""A Pydantic AI agent, which traces itself."""

import json

from pydantic_ai import Agent
from pydantic_ai.capabilities import AbstractCapability, Instrumentation
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.usage import RequestUsage

from tests.frameworks.programs import scenarios


def reply_to(messages):
    parts = [part for message in messages for part in message.parts]
    return scenarios.reply(parts[0].content, sum(part.part_kind == "tool-call" for part in parts))


def respond(messages, info):
    reply = reply_to(messages)
    parts = [TextPart(reply)] if isinstance(reply, str) else [ToolCallPart(t, args, id) for id, t, args in reply]
    usage = RequestUsage(input_tokens=scenarios.INPUT_TOKENS, output_tokens=scenarios.OUTPUT_TOKENS)
    return ModelResponse(parts, usage=usage)


async def respond_in_pieces(messages, info):
    if isinstance(reply := reply_to(messages), str):
        yield reply
    else:
        for index, (call_id, tool, args) in enumerate(reply):
            yield {index: DeltaToolCall(tool, json.dumps(args), tool_call_id=call_id)}


class TellModelOfErrors(AbstractCapability):
    async def on_tool_execute_error(self, ctx, *, call, tool_def, args, error):
        raise ToolFailed(str(error)) from error


def build(**settings):
    model = FunctionModel(respond, stream_function=respond_in_pieces)
    capabilities = [Instrumentation(settings=InstrumentationSettings(**settings)), TellModelOfErrors()]
    subagent = Agent(model, name="researcher", tools=scenarios.TOOLS, capabilities=capabilities)

    async def researcher(input: str) -> str:
        """Hands a task to the researcher."""
        return (await subagent.run(input)).output

    return Agent(model, name="assistant", tools=[*scenarios.TOOLS, researcher], capabilities=capabilities)


async def stream(prompt):
    async with agent.run_stream(prompt) as response:
        await response.get_output()


if __name__ == "__main__":
    agent = build()
    scenarios.main(agent.run_sync, agent.run, stream)
