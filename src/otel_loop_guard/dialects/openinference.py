"""OpenInference: LangChain, OpenAI Agents, LlamaIndex, smolagents, Agno and CrewAI."""

from msgspec.structs import replace

from otel_loop_guard.dialects import langchain, tokens
from otel_loop_guard.dialects.facts import (
    NO_OUTPUT,
    AgentSpan,
    Call,
    Dialect,
    Fact,
    Handoff,
    Ignored,
    ModelReply,
    Pause,
)
from otel_loop_guard.dialects.messages import flattened, outputs
from otel_loop_guard.dialects.messages.inputs import COUNT_LIMIT_HINT, Input
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.dialects.values import is_pause, keyword_arguments, unwrap, with_conversation
from otel_loop_guard.guard.content import UNKNOWN

LANGSMITH = "langsmith.runs"
"""`audit` gives this scope to the spans that it makes of LangSmith's runs, whose messages are not flattened."""
_LANGCHAIN = ("openinference.instrumentation.langchain", "@arizeai/openinference-instrumentation-langchain", LANGSMITH)
_LLAMA_INDEX = "openinference.instrumentation.llama_index"
_OPENAI_AGENTS = "openinference.instrumentation.openai_agents"
_INPUT = Input("input.value", flattened.OPENINFERENCE_INPUT)
_WITHIN_AN_AGENT = ("turn", "mcp_tools", "transcription", "speech", "speech_group")
_LLAMA_INDEX_WRAPPERS = (".__call__", "Adapter.acall")
"""These spans lie around the one that records the call."""
_SENSITIVE_DATA = "leave trace_include_sensitive_data and OPENAI_AGENTS_TRACE_INCLUDE_SENSITIVE_DATA true"


def read(span: Record) -> Fact | None:
    metadata = langchain.metadata(span.attributes.get("metadata")) if span.scope in _LANGCHAIN else None
    fact = _step(span, metadata)
    if fact is None:
        return langchain.in_graph(None, span, metadata) or _by_name(span)
    return langchain.in_graph(with_conversation(fact, span), span, metadata)


def _step(span: Record, metadata: langchain.Metadata | None) -> Fact | None:
    get = span.attributes.get
    kind = get("openinference.span.kind")
    # Under LangChain, anything with "agent" in its name has the kind AGENT, tools and models too.
    if kind == "TOOL" or (kind == "AGENT" and get("tool.name")):
        return _tool(span)
    if kind == "LLM":
        is_within_tool = metadata and metadata.lc_tool_call_id and metadata.langgraph_node == "tools"
        if is_within_tool:  # A tool's own use of a model is no turn of the agent.
            return None
        is_preparation = span.name.endswith("._prepare_chat_with_tools")  # LlamaIndex marks this as a model call.
        return None if is_preparation else _model(span)
    if kind == "AGENT":
        name = get("agent.name") or get("graph.node.id")
        in_team = span.scope == _OPENAI_AGENTS and name is not None
        return AgentSpan(agent=name or span.name.removesuffix(".run"), in_team=in_team)
    if kind == "CHAIN" and span.scope == _OPENAI_AGENTS and span.name not in _WITHIN_AN_AGENT:
        # This is one call of the runner. The span above it is the SDK's trace, which can hold many.
        return AgentSpan(agent=span.name, is_request=True)
    return None


def _tool(span: Record) -> Fact:
    get = span.attributes.get
    if not get("tool.name") and span.name.startswith("handoff to "):
        return Handoff()
    if is_pause(span):
        return Pause()
    if span.scope == _LLAMA_INDEX and span.name.endswith(_LLAMA_INDEX_WRAPPERS):
        return Ignored()
    result = get("output.value", UNKNOWN)
    answered = result is not UNKNOWN or (span.scope in _LANGCHAIN and span.error is not None)
    args = keyword_arguments(get("input.value", "{}" if answered else UNKNOWN))
    call = Call(
        get("tool.name") or span.name,
        args,
        result,
        get("tool.id"),
        hidden_tools=span.scope in _LANGCHAIN,
        agent=get("tool.agent_role"),
        # OpenInference's own switches leave a placeholder, so missing arguments are the SDK's doing.
        hint=_SENSITIVE_DATA if args is UNKNOWN and span.scope == _OPENAI_AGENTS else "",
    )
    if span.scope == _LLAMA_INDEX and call.tool == "handoff":
        return Handoff(call.tool, call.call_id, args)
    if langchain.is_handoff(result):
        return langchain.as_handoff(call)
    if type(result) is str and result.startswith(('{"type": "tool"', '{"type":"tool"')):
        return langchain.with_message(call, unwrap(result, "data"))
    if type(result) is str and result.startswith(('{"output":{"lc":', '{"output": {"lc":')):  # LangChain.js
        return langchain.with_message(call, unwrap(result, "output", "kwargs"))
    if type(result) is str and result.startswith('{"blocks":'):
        output = unwrap(result)
        return replace(call, result=unwrap(output, "raw_output"), failed=unwrap(output, "is_error") is True)
    return langchain.without_hashed_message(call) if span.scope in _LANGCHAIN else call


def _model(span: Record) -> ModelReply:
    get = span.attributes.get
    provider = get("llm.provider") or get("llm.system")
    used = tokens.of(
        get("llm.token_count.prompt"),
        get("llm.token_count.prompt_details.cache_read"),
        get("llm.token_count.completion"),
        get("llm.cost.total"),
        written=get("llm.token_count.prompt_details.cache_write"),
        total=get("llm.token_count.total"),
        provider=provider,
    )
    output, hint = NO_OUTPUT, ""
    if span.dropped_attributes:  # The whole response is one attribute, and may be left when its parts are not.
        used = tokens.in_text(get("output.value"), provider) or used
        output, hint = outputs.from_response(get("output.value")), COUNT_LIMIT_HINT
    elif span.scope == LANGSMITH:
        output = outputs.from_response(get("output.value"))
    if output.requested is None:
        output = outputs.from_flattened(span.attributes, flattened.OPENINFERENCE_OUTPUT)
    if not output.requested:
        output = outputs.with_finish_reason(output, get("llm.finish_reason"), span.name == "ChatCompletion")
    return ModelReply(get("llm.model_name"), used, output, _INPUT.read, hint=hint)


def _by_name(span: Record) -> Fact | None:
    """These two instrumentations set no attribute until a span ends, which is after its children have."""
    if span.scope in _LANGCHAIN and "agent" in span.name.lower():
        return with_conversation(AgentSpan(agent=span.name), span)
    if span.scope == _LLAMA_INDEX:
        owner, _, method = span.name.partition(".")
        if "Agent" in owner and method == "run":
            return with_conversation(AgentSpan(agent=owner), span)
        if owner.endswith("Tool") and method in ("call", "acall") and not span.attributes:
            return Call()
    return None


DIALECT = Dialect(
    "openinference",
    read,
    ("openinference.span.kind",),
    "unset OPENINFERENCE_HIDE_INPUTS and OPENINFERENCE_HIDE_OUTPUTS",
    scopes=(*_LANGCHAIN, _LLAMA_INDEX),
)
