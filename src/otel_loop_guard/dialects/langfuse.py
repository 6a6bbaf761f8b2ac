"""Langfuse observations. The span's name is the only name of a tool or an agent."""

from otel_loop_guard.dialects import langchain, tokens
from otel_loop_guard.dialects.facts import AgentSpan, Call, Dialect, Fact, ModelReply, Pause
from otel_loop_guard.dialects.messages import outputs
from otel_loop_guard.dialects.messages.inputs import Input
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.dialects.values import keyword_arguments, with_conversation
from otel_loop_guard.guard.content import UNKNOWN

_METADATA = "langfuse.observation.metadata."
_INPUT = Input("langfuse.observation.input")


def read(span: Record) -> Fact | None:
    get = span.attributes.get
    if (fact := _step(span)) is not None:
        fact = with_conversation(fact, span, get("langfuse.session.id"), get("langfuse.user.id"))
    return langchain.in_graph(fact, span, langchain.metadata_under(_METADATA, span))


def _step(span: Record) -> Fact | None:
    get = span.attributes.get
    if str(get("langfuse.observation.status_message")).startswith("(Interrupt("):  # LangGraph waits for a human.
        return Pause()
    match get("langfuse.observation.type"):
        case "agent":
            return AgentSpan(agent=span.name)
        case "generation":
            return _model_call(span)
        case "tool":
            args = keyword_arguments(get("langfuse.observation.input", UNKNOWN))
            failed = get("langfuse.observation.level") == "ERROR"
            return langchain.opened(Call(span.name, args, get("langfuse.observation.output", UNKNOWN), failed=failed))
    return None


def _model_call(span: Record) -> ModelReply:
    get = span.attributes.get
    used = tokens.in_langfuse(get("langfuse.observation.usage_details"), get("langfuse.observation.cost_details"))
    model = get("langfuse.observation.model.name") or get("gen_ai.request.model")
    output = outputs.from_response(get("langfuse.observation.output"))
    return ModelReply(model, used or tokens.in_genai(span.attributes), output, _INPUT.read)


DIALECT = Dialect(
    "langfuse", read, ("langfuse.observation.type",), "set LANGFUSE_OBSERVE_DECORATOR_IO_CAPTURE_ENABLED=true"
)
