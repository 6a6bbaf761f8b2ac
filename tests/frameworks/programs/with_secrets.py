"""A stuck agent of each framework, with a secret in its prompt, system prompt, arguments, result and exception."""

import asyncio
import sys
from contextlib import suppress

from opentelemetry import trace

from tests.frameworks.programs import scenarios
from tests.privacy.samples import SECRETS

CALLS = [[("orders", {"customer": SECRETS["arguments"]})]] * 4 + [[("refund", {})]]
PROMPT, SYSTEM_PROMPT = f"private {SECRETS['prompt']}", f"You work for {SECRETS['system prompt']}."
scenarios.SCRIPTS["private"] = CALLS


def orders(customer: str) -> str:
    """Lists a customer's orders.

    Args:
        customer: Whose orders to list.
    """
    return f"There are no orders, so ask {SECRETS['result']}."


def refund() -> str:
    """Refunds the last order."""
    raise LookupError(f"only {SECRETS['exception']} may do that")


def langchain():
    from tests.frameworks.programs.with_langchain import ScriptedModel, asking, create_agent

    create_agent(ScriptedModel(), [orders, refund], system_prompt=SYSTEM_PROMPT).invoke(asking(PROMPT))


def openai_agents():
    from tests.frameworks.programs.with_openai_agents import agents, model

    tools = [agents.function_tool(tool, failure_error_function=None) for tool in (orders, refund)]
    agents.Runner.run_sync(agents.Agent("assistant", instructions=SYSTEM_PROMPT, model=model, tools=tools), PROMPT)


def pydantic_ai():
    from tests.frameworks.programs.with_pydantic_ai import Agent, FunctionModel, Instrumentation, respond

    options = {"instructions": SYSTEM_PROMPT, "tools": [orders, refund], "capabilities": [Instrumentation()]}
    Agent(FunctionModel(respond), **options).run_sync(PROMPT)


def openai_client():
    from tests.frameworks.programs.with_openai_client import TOOLS, ask, use_tool

    TOOLS.update(orders=orders, refund=refund)
    messages = [{"role": "system", "content": SYSTEM_PROMPT}, {"role": "user", "content": PROMPT}]
    while calls := (message := ask(messages, stream=False)).get("tool_calls"):
        messages += [message, *(use_tool(call, traced=call["function"]["name"] == "refund") for call in calls)]


def adk():
    from tests.enforce.stacks.with_adk import LlmAgent, ScriptedModel, Session

    def reply(request):
        return scenarios.reply(PROMPT, sum(bool(content.parts[0].function_response) for content in request.contents))

    model = ScriptedModel(reply=reply)
    agent = LlmAgent(name="assistant", model=model, instruction=SYSTEM_PROMPT, tools=[orders, refund])
    asyncio.run(Session(agent, guard=None).send(PROMPT))


def strands():
    from tests.enforce.stacks import script
    from tests.enforce.stacks.with_strands import Agent, ScriptedModel, tool

    script.SCRIPTS["private"] = lambda results, prompt: [*CALLS, script.DONE][len(results)]
    tools = [tool(orders), tool(refund)]
    Agent(ScriptedModel(script.World()), tools=tools, system_prompt=SYSTEM_PROMPT, callback_handler=None)(PROMPT)


if __name__ == "__main__":
    # The exception leaves the agent, and ends the request too.
    request = trace.get_tracer("shop").start_as_current_span("POST /ask", attributes={"http.request.method": "POST"})
    with suppress(Exception), request:
        globals()[sys.argv[1]]()
