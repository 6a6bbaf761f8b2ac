"""OpenAI's real client and model class, over a transport that follows a script."""

import json
from functools import partial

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
RESPONSE = {"id": "response", "object": "response", "created_at": 0, "model": "scripted", "status": "completed"}
RESPONSE |= {"usage": USAGE, "tools": [], "tool_choice": "auto", "parallel_tool_calls": True}


def scripted_model(reply):
    """`reply` is given the request's body, and returns text or (id, tool, arguments) calls."""
    http_client = httpx2.AsyncClient(transport=httpx2.MockTransport(partial(_respond, reply)))
    client = AsyncOpenAI(api_key="unused", base_url="http://model.invalid", http_client=http_client)
    return agents.OpenAIResponsesModel("scripted", client)


def _respond(reply, request):
    body = json.loads(request.content)
    if isinstance(step := reply(body), str):
        text = {"type": "output_text", "text": step, "annotations": []}
        output = [{"type": "message", "id": "message", "role": "assistant", "status": "completed", "content": [text]}]
    else:
        output = [
            {"type": "function_call", "id": call_id, "call_id": call_id, "name": tool, "arguments": json.dumps(args)}
            for call_id, tool, args in step
        ]
    response = {**RESPONSE, "output": output}
    if not body.get("stream"):
        return httpx2.Response(200, json=response)
    event = {"type": "response.completed", "sequence_number": 0, "response": response}
    return httpx2.Response(200, text=f"data: {json.dumps(event)}\n\n", headers={"Content-Type": "text/event-stream"})
