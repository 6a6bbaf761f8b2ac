"""The Vercel AI SDK's own `ai.*` attributes: version 6, and version 7 in legacy mode. Otherwise it speaks GenAI."""

from msgspec.structs import replace

from otel_loop_guard.dialects import tokens
from otel_loop_guard.dialects.facts import NO_OUTPUT, AgentSpan, Call, Dialect, Fact, ModelOutput, ModelReply
from otel_loop_guard.dialects.messages import outputs
from otel_loop_guard.dialects.messages.inputs import Input
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.dialects.values import with_conversation
from otel_loop_guard.guard.content import UNKNOWN

_INPUT = Input("ai.prompt.messages")


def read(span: Record) -> Fact | None:
    get = span.attributes.get
    operation = str(get("ai.operationId"))
    if operation == "ai.toolCall":
        fact: Fact = Call(
            get("ai.toolCall.name") or span.name,
            get("ai.toolCall.args", get("ai.toolCall.input", UNKNOWN)),
            get("ai.toolCall.result", get("ai.toolCall.output", UNKNOWN)),
            get("ai.toolCall.id"),
        )
    elif operation in ("ai.generateText", "ai.streamText"):
        fact = AgentSpan()
    elif operation.endswith((".doGenerate", ".doStream")):
        fact = _model_call(span)
    else:
        return None
    fact = replace(fact, agent=get("ai.telemetry.functionId"))
    return with_conversation(fact, span, get("ai.telemetry.metadata.sessionId"), get("ai.telemetry.metadata.userId"))


def _model_call(span: Record) -> ModelReply:
    get = span.attributes.get
    used = tokens.of(
        get("ai.usage.inputTokens"),
        get("ai.usage.inputTokenDetails.cacheReadTokens", get("ai.usage.cachedInputTokens")),
        get("ai.usage.outputTokens"),
        written=get("ai.usage.inputTokenDetails.cacheWriteTokens"),
        total=get("ai.usage.totalTokens"),
        provider=str(get("ai.model.provider", "")).partition(".")[0],  # It comes with its API, as in "groq.chat".
        response_model=get("ai.response.model"),
    )
    if type(calls := get("ai.response.toolCalls")) is str and (requested := calls.count('"toolCallId":')):
        output = ModelOutput(requested)
    elif text := get("ai.response.text"):
        output = ModelOutput(0, answer=text)
    else:
        output = outputs.with_finish_reason(NO_OUTPUT, get("ai.response.finishReason"), stop_is_final=False)
    model = get("ai.model.id") or get("gen_ai.request.model")
    return ModelReply(model, used or tokens.in_genai(span.attributes), output, _INPUT.read)


DIALECT = Dialect("vercel", read, ("ai.operationId",), "set recordInputs and recordOutputs to true")
