"""Halts an OpenAI Agents agent. The model is scripted to repeat one search, so no key is needed."""

from uuid import uuid4

from agents import Agent, Model, ModelResponse, Runner, Usage, function_tool, set_tracing_disabled
from openai.types.responses import ResponseFunctionToolCall

from otel_loop_guard.enforce.openai_agents import guard_agent


class StuckModel(Model):
    async def get_response(self, *args, **kwargs):
        call = {"call_id": uuid4().hex, "name": "search", "arguments": '{"query": "warranty"}'}
        return ModelResponse([ResponseFunctionToolCall(type="function_call", **call)], Usage(), None)

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError


@function_tool
def search(query: str) -> str:
    """Searches the help centre."""
    print(f"search({query!r}) ran")
    return "There is no article that matches this search."


set_tracing_disabled(True)  # Otherwise the SDK sends its traces to OpenAI.

agent = guard_agent(Agent(name="assistant", model=StuckModel(), tools=[search]), mode="halt")
print(Runner.run_sync(agent, "Is a cracked lid covered?").final_output)
