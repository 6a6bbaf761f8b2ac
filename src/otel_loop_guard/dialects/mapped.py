"""Home-made spans, whose attribute names the user gives in the `attributes` option."""

from typing import Annotated, TypedDict

from otel_loop_guard.dialects.facts import AgentSpan, Call, Dialect, Fact, ModelReply
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.dialects.values import usage, with_conversation
from otel_loop_guard.guard.content import UNKNOWN
from otel_loop_guard.guard.schema import Option


class AttributeNames(TypedDict, total=False):
    tool: Annotated[str, Option("Holds the tool's name. A span that has it is a tool call.")]
    arguments: Annotated[str, Option("Holds the call's arguments.")]
    result: Annotated[str, Option("Holds the call's result.")]
    agent: Annotated[str, Option("Holds the agent's name. Any other span that has it is one run of that agent.")]
    tokens: Annotated[str, Option("Holds a token count. A span that has it is a model call, and begins a turn.")]


def dialect(names: AttributeNames) -> Dialect:
    tool, arguments, result, agent, tokens = (str(names.get(key, "")) for key in AttributeNames.__annotations__)

    def read(span: Record) -> Fact:
        return with_conversation(step(span), span)

    def step(span: Record) -> Fact:
        get = span.attributes.get
        if tool in span.attributes:
            return Call(get(tool), get(arguments, UNKNOWN), get(result, UNKNOWN), agent=get(agent))
        if tokens in span.attributes:
            # The count may be of input, output or both, so the call names no model by which to price it.
            return ModelReply(agent=get(agent), usage=usage(span.attributes, tokens, ""))
        return AgentSpan(agent=get(agent))

    markers = tuple(filter(None, (tool, agent, tokens)))
    return Dialect("mapped", read, markers, "set attributes.arguments and attributes.result to what your spans carry")
