"""Plays recorded runs through the real SDK as GenAI spans."""

import itertools
import json
from typing import Any

from opentelemetry import trace
from runs import Step

OPERATION = "gen_ai.operation.name"
AGENT = {OPERATION: "invoke_agent"}
_SECOND = 10**9


def tool_attributes(tool: str, args: Any, result: Any) -> dict[str, str]:
    return {
        OPERATION: "execute_tool",
        "gen_ai.tool.name": tool,
        "gen_ai.tool.call.arguments": json.dumps(args),
        "gen_ai.tool.call.result": result if isinstance(result, str) else json.dumps(result),
    }


def play(tracer: trace.Tracer, steps: list[Step]) -> None:
    """The runs carry no times, so each turn is given three seconds in the model and one in its tools."""
    with tracer.start_as_current_span("agent", attributes=AGENT):
        for number, (_, turn) in enumerate(itertools.groupby(steps, lambda step: step["turn"]), 1):
            start = 4 * number * _SECOND
            tracer.start_span("chat", attributes={OPERATION: "chat"}, start_time=start).end(start + 3 * _SECOND)
            for step in turn:
                attributes = tool_attributes(step["tool"], step["args"], step["result"])
                span = tracer.start_span("tool", attributes=attributes, start_time=start + 3 * _SECOND)
                span.set_status(trace.StatusCode.ERROR if step["error"] else trace.StatusCode.UNSET)
                span.end(start + 4 * _SECOND)
