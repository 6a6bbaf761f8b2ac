"""MLflow Tracing, in which every attribute is JSON text. Its GenAI mode renames attributes and spans at export."""

from msgspec.structs import replace

from otel_loop_guard.dialects import genai, langchain, tokens
from otel_loop_guard.dialects.facts import AgentSpan, Call, Dialect, Fact, ModelReply, Pause
from otel_loop_guard.dialects.messages import outputs
from otel_loop_guard.dialects.messages.inputs import Input
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.dialects.values import conversation_of, is_pause, user_of
from otel_loop_guard.guard.content import UNKNOWN, parse

_INPUT = Input("mlflow.spanInputs")


def read(span: Record) -> Fact | None:
    fact = _native(span) or genai.read(span)
    metadata = langchain.metadata(span.attributes.get("metadata"))
    if fact is None and metadata and metadata.lc_agent_name and not metadata.langgraph_node:
        return AgentSpan(agent=metadata.lc_agent_name)
    if type(fact) is Call:
        fact = langchain.opened(fact)
    if fact is not None and (conversation_of(span) or user_of(span)):
        fact = replace(fact, conversation=parse(conversation_of(span)), user=parse(user_of(span)))
    return langchain.in_graph(fact, span, metadata)


def _native(span: Record) -> Fact | None:
    get = span.attributes.get
    match parse(get("mlflow.spanType")):
        case "TOOL" if is_pause(span):
            return Pause()
        case "TOOL":
            return Call(span.name, get("mlflow.spanInputs", UNKNOWN), get("mlflow.spanOutputs", UNKNOWN))
        case "AGENT":
            return AgentSpan(agent=span.name)
        case "CHAT_MODEL" | "LLM":
            return _model_call(span)
    return None


def _model_call(span: Record) -> ModelReply:
    get = span.attributes.get
    costs = parse(get("mlflow.llm.cost"))
    cost = costs.get("total_cost") if type(costs) is dict else None
    used = tokens.in_response(parse(get("mlflow.chat.tokenUsage")), cost)
    output = outputs.from_response(get("mlflow.spanOutputs"))
    return ModelReply(parse(get("mlflow.llm.model")), used, output, _INPUT.read)


DIALECT = Dialect(
    "mlflow",
    read,
    ("mlflow.spanType",),
    "leave tool spans out of your MLflow masking hook",
    scopes=("mlflow.tracing.provider",),
)
