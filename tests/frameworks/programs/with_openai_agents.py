"""An OpenAI Agents program, whose real client talks to a transport that follows the script."""

import asyncio
import json

import agents
import httpx2
from openai import AsyncOpenAI

from tests.frameworks.programs import scenarios

USAGE = {
    "input_tokens": scenarios.INPUT_TOKENS,
    "output_tokens": scenarios.OUTPUT_TOKENS,
    "total_tokens": scenarios.INPUT_TOKENS + scenarios.OUTPUT_TOKENS,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens_details": {"reasoning_tokens": 0},
}


def respond(request):
    body = json.loads(request.content)
    items = body["input"]
    reply = scenarios.reply(items[0]["content"], sum(item.get("type") == "function_call_output" for item in items))
    if isinstance(reply, str):
        text = {"type": "output_text", "text": reply, "annotations": []}
        output = [{"type": "message", "id": "message", "role": "assistant", "status": "completed", "content": [text]}]
    else:
        output = [
            {"type": "function_call", "id": call_id, "call_id": call_id, "name": tool, "arguments": json.dumps(args)}
            for call_id, tool, args in reply
        ]
    response = {
        "id": "response",
        "object": "response",
        "created_at": 0,
        "model": "scripted",
        "status": "completed",
        "output": output,
        "usage": USAGE,
        "tools": [],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
    }
    if not body.get("stream"):
        return httpx2.Response(200, json=response)
    event = {"type": "response.completed", "sequence_number": 0, "response": response}
    return httpx2.Response(200, text=f"data: {json.dumps(event)}\n\n", headers={"Content-Type": "text/event-stream"})


async def run(prompt):
    await agents.Runner.run(agent, prompt)


async def stream(prompt):
    async for _ in agents.Runner.run_streamed(agent, prompt).stream_events():
        pass


http_client = httpx2.AsyncClient(transport=httpx2.MockTransport(respond))
model = agents.OpenAIResponsesModel(
    "scripted", AsyncOpenAI(api_key="unused", base_url="http://model.invalid", http_client=http_client)
)
tools = [agents.function_tool(tool) for tool in scenarios.TOOLS]
subagent = agents.Agent(name="researcher", model=model, tools=tools)
agent = agents.Agent(name="assistant", model=model, tools=[*tools, subagent.as_tool("researcher", "Looks things up.")])

if __name__ == "__main__":
    scenarios.main(lambda prompt: asyncio.run(run(prompt)), run, stream)
