"""Halts a Pydantic AI agent. The model is scripted to repeat one search, so no key is needed."""

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from otel_loop_guard.enforce.pydantic_ai import LoopGuardCapability


def search(query: str) -> str:
    """Searches the help centre."""
    print(f"search({query!r}) ran")
    return "There is no article that matches this search."


model = FunctionModel(lambda messages, info: ModelResponse([ToolCallPart("search", {"query": "warranty"})]))

agent = Agent(model, tools=[search], capabilities=[LoopGuardCapability(mode="halt")])
print(agent.run_sync("Is a cracked lid covered?").output)
