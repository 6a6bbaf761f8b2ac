"""LiteLLM's own `otel` callback.

With no span around a call, it writes a GenAI span. Within one of the application's spans it writes those attributes on
that span instead, over those of the call before. Only the raw request beneath it then tells one call from the next.
"""

from otel_loop_guard.dialects import genai, tokens
from otel_loop_guard.dialects.facts import NO_OUTPUT, Dialect, Fact, ModelReply
from otel_loop_guard.dialects.messages import outputs
from otel_loop_guard.dialects.messages.inputs import Input
from otel_loop_guard.dialects.record import Record

_SCOPE = "litellm"


def read(span: Record) -> Fact | None:
    if span.name == "raw_gen_ai_request":
        return _raw_request(span)
    if "litellm.call_id" not in span.attributes:
        return None
    return genai.model_call(span) if span.scope == _SCOPE else Fact()


def _raw_request(span: Record) -> ModelReply:
    """The attributes are the fields of the provider's request and response, named `llm.<provider>.<field>`."""
    messages = next((key for key in span.attributes if key.startswith("llm.") and key.endswith(".messages")), None)
    if messages is None:
        return ModelReply()
    get, prefix = span.attributes.get, messages.removesuffix("messages")
    stopped = outputs.with_finish_reason(NO_OUTPUT, get(prefix + "stop_reason"), stop_is_final=True)
    output = outputs.from_response(get(prefix + "choices"), otherwise=stopped)
    used = tokens.in_text(f"'usage': {get(prefix + 'usage')}")
    return ModelReply(get(prefix + "model"), used, output, Input(messages).read)


DIALECT = Dialect(
    "litellm", read, ("litellm.call_id",), "leave litellm.turn_off_message_logging false", scopes=(_SCOPE,)
)
