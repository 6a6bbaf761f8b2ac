"""A LangChain agent. Whichever instrumentations are installed trace it."""

import json

from langchain.agents import create_agent
from langchain.agents.middleware import ToolErrorMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from tests.frameworks.programs import scenarios

USAGE = {
    "input_tokens": scenarios.INPUT_TOKENS,
    "output_tokens": scenarios.OUTPUT_TOKENS,
    "total_tokens": scenarios.INPUT_TOKENS + scenarios.OUTPUT_TOKENS,
}


class ScriptedModel(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        prompt = next(message for message in messages if message.type != "system").content
        reply = scenarios.reply(prompt, sum(message.type == "tool" for message in messages))
        if isinstance(reply, str):
            message = AIMessage(reply, usage_metadata=USAGE)
        else:
            calls = [{"id": call_id, "name": tool, "args": args} for call_id, tool, args in reply]
            message = AIMessage("", tool_calls=calls, usage_metadata=USAGE)
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        message = self._generate(messages).generations[0].message
        for index, call in enumerate(message.tool_calls):
            chunk = {**call, "args": json.dumps(call["args"]), "index": index}
            yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=[chunk]))
        yield ChatGenerationChunk(message=AIMessageChunk(message.content, usage_metadata=USAGE))


def asking(prompt):
    return {"messages": [("user", prompt)]}


def researcher(input: str) -> str:
    """Hands a task to the researcher."""
    return subagent.invoke(asking(input))["messages"][-1].content


async def stream(prompt):
    async for _ in agent.astream(asking(prompt), stream_mode="messages"):
        pass


def graph_with(name, node):
    """Runs a graph of the user's own making, in which this node makes the calls."""
    graph = StateGraph(MessagesState)
    graph.add_node("agent", lambda state: {"messages": ScriptedModel().invoke(state["messages"])})
    graph.add_node(name, node)
    graph.add_edge(START, "agent")
    graph.add_conditional_edges("agent", tools_condition, {"tools": name, END: END})
    graph.add_edge(name, "agent")
    return lambda prompt: graph.compile(name="assistant").invoke(asking(prompt))


tool_node = ToolNode([*scenarios.TOOLS, researcher])
subagent = create_agent(ScriptedModel(), scenarios.TOOLS, name="researcher")
agent = create_agent(
    ScriptedModel(),
    [*scenarios.TOOLS, researcher],
    name="assistant",
    middleware=[ToolErrorMiddleware(lambda error, request: str(error))],
)

if __name__ == "__main__":
    scenarios.main(
        lambda prompt: agent.invoke(asking(prompt)),
        lambda prompt: agent.ainvoke(asking(prompt)),
        stream,
        graph=graph_with("tools", tool_node),
        graph_with_fallback=graph_with("tools", tool_node.with_fallbacks([tool_node])),
        graph_with_wrapper=graph_with("act", lambda state: tool_node.invoke(state)),
    )
