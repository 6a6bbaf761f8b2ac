"""The OpenTelemetry GenAI and MCP conventions."""

from msgspec.structs import replace

from otel_loop_guard.dialects import langchain, tokens
from otel_loop_guard.dialects.facts import NO_OUTPUT, AgentSpan, Call, Dialect, Fact, Handoff, ModelReply, Pause
from otel_loop_guard.dialects.messages import flattened, outputs
from otel_loop_guard.dialects.messages.inputs import Input
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.dialects.values import conversation_of, is_pause, user_of, with_conversation
from otel_loop_guard.guard.content import UNKNOWN

_TOOL_OPERATIONS = ("execute_tool", "tool_call")
_AGENT_OPERATIONS = ("invoke_agent", "invoke_workflow")
_MODEL_OPERATIONS = ("chat", "generate_content", "text_completion")
_INPUT = Input("gen_ai.input.messages", flattened.PROMPT)
_LANGCHAIN = "opentelemetry.instrumentation.genai.langchain"
_SWITCH = "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"
_ANY_HINT = f"turn on your instrumentation's capture of content (if it is one of OpenTelemetry's own, {_SWITCH})"
_MCP_HINT = "instrument the agent that makes the calls, since MCP spans have no switch for content"


def read(span: Record) -> Fact | None:
    get = span.attributes.get
    operation = get("gen_ai.operation.name")
    if operation in _MODEL_OPERATIONS:
        return model_call(span)
    if operation in _TOOL_OPERATIONS or (get("mcp.method.name") == "tools/call" and get("gen_ai.tool.name")):
        return tool_call(span)
    if operation in _AGENT_OPERATIONS:
        name = get("gen_ai.agent.name") or get("gen_ai.workflow.name") or span.name.partition(" ")[2]
        return AgentSpan(agent=name, conversation=conversation_of(span), user=user_of(span))
    if operation == "handoff":
        return with_conversation(Handoff(agent=get("gen_ai.agent.name")), span)
    return None


def tool_call(span: Record) -> Fact:
    if is_pause(span):
        return Pause()
    get = span.attributes.get
    mcp = get("mcp.method.name") == "tools/call"
    call = Call(
        get("gen_ai.tool.name") or span.name.removeprefix("execute_tool "),
        get("gen_ai.tool.call.arguments", UNKNOWN),
        get("gen_ai.tool.call.result", UNKNOWN),
        get("gen_ai.tool.call.id"),
        bool(get("error.type")) or get("process.exit.code") not in (None, 0, "0"),
        mcp=mcp,
        agent=get("gen_ai.agent.name"),
        conversation=conversation_of(span),
        user=user_of(span),
        hint=_MCP_HINT if mcp else "",
    )
    return langchain.as_handoff(call) if span.scope == _LANGCHAIN and langchain.is_handoff(call.result) else call


def model_call(span: Record) -> ModelReply:
    get = span.attributes.get
    model, messages, output = get("gen_ai.request.model"), get("gen_ai.output.messages"), NO_OUTPUT
    if messages:
        output = outputs.from_parts(messages)
    elif "gen_ai.completion.0.role" in span.attributes:
        output = outputs.from_flattened(span.attributes, flattened.COMPLETION)
    if not output.requested and (reason := _finish_reason(span)):
        provider = get("gen_ai.provider.name") or get("gen_ai.system")
        output = outputs.with_finish_reason(output, reason, provider == "openai" and "response" not in span.name)
    return ModelReply(
        model if model and model != "unknown" else get("gen_ai.response.model"),
        tokens.in_genai(span.attributes),
        output,
        _INPUT.read,
        is_transport=not messages and "http.request.method" in span.attributes,
        agent=get("gen_ai.agent.name"),
        conversation=conversation_of(span),
        user=user_of(span),
    )


def _finish_reason(span: Record) -> object:
    get = span.attributes.get
    return (
        get("gen_ai.response.finish_reasons")
        or get("gen_ai.response.finish_reason")
        or get("gen_ai.completion.0.finish_reason")
        or get("anthropic.message.stop_reason")
    )


def _read_plain(span: Record) -> Fact | None:
    """Only OpenTelemetry's own instrumentations are known to obey its switch for content."""
    fact = read(span)
    if fact is None or fact.hint or span.scope.startswith("opentelemetry."):
        return fact
    return replace(fact, hint=_ANY_HINT)


DIALECT = Dialect("genai", _read_plain, ("gen_ai.operation.name", "mcp.method.name"), _SWITCH)
