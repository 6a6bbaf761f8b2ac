"""Four scripted agents, two of which loop, and the spans that a framework would write for them."""

import json
import random
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from opentelemetry import trace


class ToolCall(NamedTuple):
    tool: str
    arguments: dict[str, Any]
    result: str


def _healthy(rng: random.Random) -> Iterator[ToolCall]:
    order = f"A-{rng.randrange(1000, 9999)}"
    yield ToolCall("find_order", {"order": order}, f"Order {order}: one kettle, delivered on Monday.")
    yield ToolCall("search", {"query": "refund policy"}, "Unused goods can be returned within 30 days of delivery.")
    yield ToolCall("create_return", {"order": order}, f"A return label for {order} is ready.")
    yield ToolCall("send_email", {"template": "return_label", "order": order}, "sent")


def _polling(rng: random.Random) -> Iterator[ToolCall]:
    yield ToolCall("start_export", {"table": "orders"}, '{"job": "j7"}')
    for percent in [*sorted(rng.sample(range(5, 100), rng.randint(4, 8))), 100]:
        yield ToolCall("job_status", {"job": "j7"}, json.dumps({"job": "j7", "percent": percent}))


def _stuck(rng: random.Random) -> Iterator[ToolCall]:
    yield ToolCall("open_ticket", {"ticket": "T-52"}, "The customer asks whether the warranty covers a cracked lid.")
    for _ in range(rng.randint(5, 14)):
        yield ToolCall("search", {"query": "warranty lid"}, f"No articles match (searched in {rng.randint(8, 90)} ms).")


def _cycling(rng: random.Random) -> Iterator[ToolCall]:
    yield ToolCall("read_file", {"path": "prices.py"}, "def total(items):\n    return sum(items) - discount")
    for _ in range(rng.randint(2, 5)):
        for old, new, failing in (("-", "+", "test_discount"), ("+", "-", "test_surcharge")):
            yield ToolCall("edit_file", {"path": "prices.py", "old": old, "new": new}, "1 replacement")
            yield ToolCall("run_tests", {}, f"FAILED {failing}\n1 failed, 11 passed in {rng.uniform(1, 2):.2f}s")


AGENTS: dict[str, Callable[[random.Random], Iterator[ToolCall]]] = {
    "healthy": _healthy,
    "polling": _polling,
    "stuck": _stuck,
    "cycling": _cycling,
}


def play(tracer: trace.Tracer, agent: str, rng: random.Random, seconds_ago: float = 0) -> trace.SpanContext:
    """One run of the agent. Its spans are dated as if it had taken real time, and had just ended."""
    calls = list(AGENTS[agent](rng))
    steps: list[tuple[str, float, dict[str, Any]]] = []
    for number, call in enumerate([*calls, None]):
        usage = {"gen_ai.usage.input_tokens": 900 + 160 * number, "gen_ai.usage.output_tokens": rng.randint(30, 90)}
        steps.append(("chat", rng.uniform(0.8, 2.5), {"gen_ai.operation.name": "chat", **usage}))
        if call is not None:
            attributes = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": call.tool,
                "gen_ai.tool.call.arguments": json.dumps(call.arguments),
                "gen_ai.tool.call.result": call.result,
            }
            steps.append((f"execute_tool {call.tool}", rng.uniform(0.05, 1.2), attributes))

    clock = time.time_ns() - int((seconds_ago + sum(seconds for _, seconds, _ in steps)) * 1e9)
    identity = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent}
    root = tracer.start_span(f"invoke_agent {agent}", attributes=identity, start_time=clock)
    for name, seconds, attributes in steps:
        span = tracer.start_span(
            name,
            trace.set_span_in_context(root),
            attributes={**attributes, "gen_ai.agent.name": agent},
            start_time=clock,
        )
        clock += int(seconds * 1e9)
        span.end(clock)
    root.end(clock)
    return root.get_span_context()
