"""OpenLLMetry (Traceloop): GenAI attributes, with LangChain's arguments and results in envelopes full of fresh ids."""

from msgspec.structs import replace

from otel_loop_guard.dialects import genai, langchain
from otel_loop_guard.dialects.facts import AgentSpan, Call, Dialect, Fact, Handoff
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.dialects.values import keyword_arguments, unwrap, with_conversation
from otel_loop_guard.guard.content import UNKNOWN

_PROPERTY = "traceloop.association.properties."
_SESSION, _THREAD, _USER = (_PROPERTY + name for name in ("session_id", "thread_id", "user_id"))


def read(span: Record) -> Fact | None:
    get = span.attributes.get
    fact = genai.read(span) or _without_genai_attributes(span)
    if type(fact) is Call:
        fact = _without_envelopes(fact, span)
    if fact is not None:
        fact = with_conversation(fact, span, get(_SESSION) or get(_THREAD), get(_USER))
    return langchain.in_graph(fact, span, langchain.metadata_under(_PROPERTY, span))


def _without_genai_attributes(span: Record) -> Fact | None:
    get = span.attributes.get
    if get("traceloop.span.kind") == "tool":
        return Call(get("traceloop.entity.name") or span.name)
    if get("traceloop.span.kind") == "agent":
        return AgentSpan(agent=get("traceloop.entity.name"))
    if get("llm.request.type") in ("chat", "completion"):
        return genai.model_call(span)
    return None


def _without_envelopes(call: Call, span: Record) -> Call | Handoff:
    get = span.attributes.get
    args = get("traceloop.entity.input", UNKNOWN) if call.args is UNKNOWN else call.args
    result = get("traceloop.entity.output", UNKNOWN) if call.result is UNKNOWN else call.result
    if not (type(args) is str and args.startswith('{"input_str":')):
        call = replace(call, args=keyword_arguments(args), result=result)
        return langchain.without_hashed_message(call) if get(_PROPERTY + "langgraph_node") else call
    envelope = unwrap(args)
    inputs = unwrap(envelope, "inputs")
    call = replace(call, args=unwrap(envelope, "input_str") if inputs is None or inputs is envelope else inputs)
    if langchain.is_handoff(result):
        return langchain.as_handoff(call)
    output = unwrap(result, "output")
    if unwrap(output, "type") == "constructor":
        return langchain.with_message(call, unwrap(output, "kwargs"))
    return replace(call, result=output)


DIALECT = Dialect(
    "openllmetry",
    read,
    ("traceloop.span.kind", "traceloop.workflow.name", "llm.request.type"),
    "set TRACELOOP_TRACE_CONTENT=true",
    scopes=("opentelemetry.instrumentation.openai.v1", "opentelemetry.instrumentation.anthropic"),
)
