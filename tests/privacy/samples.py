"""Spans with a secret in every place that can hold one. The process and the Collector must treat them alike."""

from opentelemetry.trace import Link, SpanContext, StatusCode

SECRET = "ada@example.com"
SECRETS = {
    place: f"k7Qz{n}Vw" for n, place in enumerate(("prompt", "system prompt", "arguments", "result", "exception"))
}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "web search"}
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4.1", "gen_ai.usage.input_tokens": 7}
CHAIN = {"openinference.span.kind": "CHAIN"}
UNSAFE = {
    "gen_ai.tool.call.arguments": SECRET,
    "a.key.of.next.year": SECRET,
    f"tool.args.{SECRET}": 1,
    "tool.args.card": 4111111111111111,
    "error.type": f"No such customer: {SECRET}",
    "gen_ai.usage.note": SECRET,
    "llm.output_tokens": [SECRET],
    "gen_ai.response.finish_reasons": [SECRET],
}
SAFE_LIST = {"gen_ai.response.finish_reasons": ("stop",)}
MODEL_SPANS = [
    # The name, the attributes that are kept, and the name that is exported.
    ("execute_tool web search", TOOL, "execute_tool web search"),
    ("web search.run", TOOL, "web search.run"),
    ("chat gpt-4.1", CHAT, "chat gpt-4.1"),
    ("Agent.run", CHAIN, "Agent.run"),
    ("Step 3", CHAIN, "Step 3"),
    ("web-search", {"langfuse.observation.type": "tool"}, "web-search"),
    ("billing-bot", CHAIN, "billing-bot"),
    (f"execute_tool web search {SECRET}", TOOL, "execute_tool"),
    (f"Write to {SECRET}.task", CHAIN, "CHAIN"),
    (SECRET, {}, "stripped"),
]
PLAIN = {"http.request.method": "GET", "url.full": "https://shop.test/orders?page=2", "order.count": 3}


def write_model_span(tracer, name, kept):
    link = Link(SpanContext(1, 2, is_remote=True), UNSAFE)
    attributes = {**UNSAFE, **kept, "metadata": f'{{"lc_agent_name": "billing-bot", "user": "{SECRET}"}}'}
    span = tracer.start_span(name, attributes=attributes, links=[link])
    span.add_event(SECRET, UNSAFE)
    span.record_exception(LookupError(SECRET))
    span.set_status(StatusCode.ERROR, SECRET)
    span.end()


def write_plain_span(tracer):
    span = tracer.start_span("GET /orders?page=2", attributes=PLAIN)
    span.add_event("cache miss", {"key": "orders 2"})
    span.set_status(StatusCode.ERROR, "timed out")
    span.end()


def secrets_in(receiver):
    """The places whose secret has reached the receiver, in any signal."""
    sent = b"".join(request.SerializeToString() for signal in receiver.requests.values() for request in signal)
    return {place for place, secret in SECRETS.items() if secret.encode() in sent}
