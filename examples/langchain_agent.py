"""Halts a LangChain agent. The model is scripted to repeat one search, so no key is needed."""

import itertools

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

from otel_loop_guard.enforce.langchain import LoopGuardMiddleware


class StuckModel(GenericFakeChatModel):
    def bind_tools(self, tools, **kwargs):
        return self


def search(query: str) -> str:
    """Searches the help centre."""
    print(f"search({query!r}) ran")
    return "There is no article that matches this search."


calls = ({"id": f"call_{n}", "name": "search", "args": {"query": "warranty"}} for n in itertools.count())
model = StuckModel(messages=(AIMessage("", tool_calls=[call]) for call in calls))

agent = create_agent(model, [search], middleware=[LoopGuardMiddleware(mode="halt")])
print(agent.invoke({"messages": [("user", "Is a cracked lid covered?")]})["messages"][-1].text)
