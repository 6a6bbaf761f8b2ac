"""Google ADK: GenAI attributes, and in the legacy schema content under its own keys."""

from msgspec.structs import replace

from otel_loop_guard.dialects import genai
from otel_loop_guard.dialects.facts import AgentSpan, Call, Dialect, Fact, Handoff, Ignored, ModelOutput, Pause
from otel_loop_guard.dialects.messages import outputs
from otel_loop_guard.dialects.messages.inputs import Input
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.dialects.values import unwrap, with_conversation
from otel_loop_guard.guard.content import UNKNOWN

_LEGACY_INPUT = Input("gcp.vertex.agent.llm_request")
_NOT_CONTENT = ("<not serializable>", "<not specified>", "N/A")


def read(span: Record) -> Fact | None:
    if span.name == "call_llm":
        return _legacy_model_call(span)
    if not span.attributes and span.name.startswith("execute_tool "):  # It is blank until the tool has returned.
        return Call(span.name.removeprefix("execute_tool "))
    fact = genai.read(span)
    if fact is None:
        return AgentSpan(is_request=True) if span.name == "invocation" else None
    if type(fact) is AgentSpan:
        in_team = span.name.startswith("invoke_agent")
        is_request = not in_team and not span.attributes.get("gen_ai.workflow.nested")
        return replace(fact, in_team=in_team, is_request=is_request)
    return _tool(fact, span) if type(fact) is Call else fact


def _tool(call: Call, span: Record) -> Fact:
    match call.tool:
        case "transfer_to_agent":
            return Handoff(call_id=call.call_id, agent=call.agent)
        case "adk_request_confirmation":
            return Pause()
        case "(merged tools)":
            return Ignored()
    if call.args is not UNKNOWN or "gcp.vertex.agent.tool_call_args" not in span.attributes:
        return call
    args = span.attributes["gcp.vertex.agent.tool_call_args"]
    result = span.attributes.get("gcp.vertex.agent.tool_response", UNKNOWN)
    is_hidden = args == result == "{}"
    args, result = (UNKNOWN if is_hidden or value in _NOT_CONTENT else value for value in (args, result))
    return replace(call, args=args, result=result, hint="set ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true")


def _legacy_model_call(span: Record) -> Fact:
    reply, response = genai.model_call(span), span.attributes.get("gcp.vertex.agent.llm_response")
    output = reply.output
    if type(response) is str:
        if (calls := response.count('"function_call":')) and "transfer_to_agent" not in response:
            output = ModelOutput(calls)
        else:
            output = outputs.from_response([unwrap(response, "content")], otherwise=output)
    reply = replace(reply, output=output, read_input=_LEGACY_INPUT.read)
    return with_conversation(reply, span, span.attributes.get("gcp.vertex.agent.session_id"))


DIALECT = Dialect(
    "adk",
    read,
    ("gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.event_id"),
    genai.DIALECT.content_hint,
    scopes=("gcp.vertex.agent",),
)
