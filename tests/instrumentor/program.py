"""A stuck agent that knows nothing of the guard, and exits with its run still open."""

import sys

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

CALL = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": "search",
    "gen_ai.tool.call.arguments": '{"query": "lid"}',
    "gen_ai.tool.call.result": "No articles match.",
}

tracer = (TracerProvider() if "private" in sys.argv else trace).get_tracer("shop")
context = trace.set_span_in_context(root := tracer.start_span("request"))
for _ in range(4):
    tracer.start_span("search", context, attributes=CALL).end()
print("finished")
