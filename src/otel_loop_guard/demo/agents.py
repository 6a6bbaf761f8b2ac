"""Four scripted agents, a team of two and a queued job, and the spans that a framework would write for them."""

import json
import random
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from opentelemetry import trace
from opentelemetry.context import Context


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
    for _ in range(rng.randint(3, 5)):
        for old, new, failing in (("-", "+", "test_discount"), ("+", "-", "test_surcharge")):
            yield ToolCall("edit_file", {"path": "prices.py", "old": old, "new": new}, "1 replacement")
            yield ToolCall("run_tests", {}, f"FAILED {failing}\n1 failed, 11 passed in {rng.uniform(1, 2):.2f}s")


def _billing(rng: random.Random) -> Iterator[ToolCall]:
    yield ToolCall("get_invoice", {"customer": "C-17"}, "The invoice for May is paid, so this is a technical matter.")


def _tech(rng: random.Random) -> Iterator[ToolCall]:
    yield ToolCall("check_account", {"customer": "C-17"}, "The account is on hold, so this is a matter for billing.")


AGENTS: dict[str, Callable[[random.Random], Iterator[ToolCall]]] = {
    "healthy": _healthy,
    "polling": _polling,
    "stuck": _stuck,
    "cycling": _cycling,
}
TEAM = "handoffs"
MEMBERS = {"billing": _billing, "tech": _tech}
"""Each of the team's members hands the customer on to the other."""
JOB = "retried"
"""A queue runs this job again for ever, a few times in each round."""
CAST = (*AGENTS, TEAM, JOB)

_TRIES_PER_ROUND, _SECONDS_BETWEEN_TRIES = 8, 5

_DOLLARS_PER_INPUT_TOKEN, _DOLLARS_PER_OUTPUT_TOKEN = 3e-6, 15e-6


class _Span(NamedTuple):
    name: str
    attributes: dict[str, Any]
    seconds: float
    children: Sequence["_Span"] = ()
    error: str | None = None


def play(tracer: trace.Tracer, name: str, rng: random.Random, seconds_ago: float = 0) -> None:
    """Writes one round of an agent, the team or the job, dated as if it had taken real time and had just ended."""
    if name == JOB:
        for tries_left in reversed(range(_TRIES_PER_ROUND)):
            began = time.time_ns() - int((seconds_ago + (tries_left + 1) * _SECONDS_BETWEEN_TRIES) * 1e9)
            _write(tracer, _failed_job(rng), None, began)
        return
    if name == TEAM:
        turns = [*MEMBERS.items()] * rng.randint(4, 6)
        root = _around("invoke_workflow", name, [_run(agent, script(rng), rng, True) for agent, script in turns])
    else:
        root = _run(name, AGENTS[name](rng), rng)
    _write(tracer, root, None, time.time_ns() - int((seconds_ago + root.seconds) * 1e9))


def _run(agent: str, calls: Iterator[ToolCall], rng: random.Random, hands_off: bool = False) -> _Span:
    steps = []
    for number, call in enumerate([*calls, None]):
        prompt, completion = 900 + 160 * number, rng.randint(30, 90)
        usage = {
            "gen_ai.request.model": "scripted",
            "gen_ai.usage.input_tokens": prompt,
            "gen_ai.usage.output_tokens": completion,
            "gen_ai.usage.cost": prompt * _DOLLARS_PER_INPUT_TOKEN + completion * _DOLLARS_PER_OUTPUT_TOKEN,
        }
        steps.append(_Span("chat", _identity("chat", agent) | usage, rng.uniform(0.8, 2.5)))
        if call is not None:
            content = {
                "gen_ai.tool.name": call.tool,
                "gen_ai.tool.call.arguments": json.dumps(call.arguments),
                "gen_ai.tool.call.result": call.result,
            }
            attributes = _identity("execute_tool", agent) | content
            steps.append(_Span(f"execute_tool {call.tool}", attributes, rng.uniform(0.05, 1.2)))
    if hands_off:
        steps.append(_Span("handoff", _identity("handoff", agent), 0.001))
    return _around("invoke_agent", agent, steps)


def _failed_job(rng: random.Random) -> _Span:
    """The tool raises, so the model is not called again. Every span has the job's id, by which Collectors route it."""
    error, job = "403 Forbidden: the payment provider's API key has expired", {"gen_ai.conversation.id": "refund-A-17"}
    chat, tool, _ = _run(JOB, iter([ToolCall("refund", {"order": "A-17"}, error)]), rng).children
    chat, tool = (span._replace(attributes=span.attributes | job) for span in (chat, tool))
    root = _around("invoke_agent", JOB, [chat, tool._replace(error=error)])
    return root._replace(attributes=root.attributes | job, error=error)


def _around(operation: str, agent: str, children: Sequence[_Span]) -> _Span:
    return _Span(f"{operation} {agent}", _identity(operation, agent), sum(span.seconds for span in children), children)


def _identity(operation: str, agent: str) -> dict[str, Any]:
    return {"gen_ai.operation.name": operation, "gen_ai.agent.name": agent}


def _write(tracer: trace.Tracer, span: _Span, parent: Context | None, start: int) -> int:
    """Returns the time at which the span ended."""
    live = tracer.start_span(span.name, parent, attributes=span.attributes, start_time=start)
    end = start if span.children else start + int(span.seconds * 1e9)
    for child in span.children:
        end = _write(tracer, child, trace.set_span_in_context(live), end)
    if span.error:
        live.set_status(trace.StatusCode.ERROR, span.error)
    live.end(end)
    return end
