"""Spans of shapes that no recording has."""

import pytest
from opentelemetry import trace

from tests.support.rig import Rig

NOTHING = "There is no article that matches this search."


def monocle(rig, query):
    attributes = {"span.type": "agentic.tool.invocation", "entity.1.name": "search"}
    with rig.tracer.start_as_current_span("tool", attributes=attributes) as span:
        span.add_event("data.input", {"input": query})
        span.add_event("data.output", {"response": f"{NOTHING} {query}"})


def early_pydantic_ai(rig, query):
    attributes = {"gen_ai.tool.name": "search", "tool_arguments": query, "tool_response": f"{NOTHING} {query}"}
    rig.provider.get_tracer("pydantic-ai").start_span("running tool", attributes=attributes).end()


def other_instrumentation(rig, query):
    attributes = {"openinference.span.kind": "TOOL", "tool.name": "search", "input.value": query}
    return rig.provider.get_tracer("other").start_span("search", attributes={**attributes, "output.value": query})


def one_within_the_other(rig, query):
    with trace.use_span(other_instrumentation(rig, query), end_on_exit=True):
        rig.tool("search", query, query)


def side_by_side(rig, query):
    other = other_instrumentation(rig, query)
    rig.tool("search", query, query)
    other.end()


@pytest.mark.parametrize("call", [monocle, early_pydantic_ai, one_within_the_other, side_by_side])
@pytest.mark.parametrize(("queries", "codes"), [("aaaa", ["STAGNANT_RESULT"]), ("aabb", [])])
def test_each_call_counts_once(call, queries, codes):
    rig = Rig()
    with rig.agent():
        for query in queries:
            call(rig, query)
    assert rig.total("loop_guard.tool_calls", tool="search", content="full") == 4
    assert rig.codes() == codes
