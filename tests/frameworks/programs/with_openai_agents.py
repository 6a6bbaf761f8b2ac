"""An OpenAI Agents program. Whichever instrumentations are installed trace it."""

import asyncio

import agents

from tests.frameworks.programs import scenarios
from tests.frameworks.programs.openai_model import scripted_model


def reply(body):
    items = body["input"]
    return scenarios.reply(items[0]["content"], sum(item.get("type") == "function_call_output" for item in items))


async def run(prompt):
    await agents.Runner.run(agent, prompt)


async def stream(prompt):
    async for _ in agents.Runner.run_streamed(agent, prompt).stream_events():
        pass


model = scripted_model(reply)
tools = [agents.function_tool(tool) for tool in scenarios.TOOLS]
subagent = agents.Agent(name="researcher", model=model, tools=tools)
agent = agents.Agent(name="assistant", model=model, tools=[*tools, subagent.as_tool("researcher", "Looks things up.")])

if __name__ == "__main__":
    scenarios.main(lambda prompt: asyncio.run(run(prompt)), run, stream)
