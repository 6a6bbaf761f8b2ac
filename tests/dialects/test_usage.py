"""Each dialect tells the model, input, cached and output tokens, cost, conversation and user."""

import json

import pytest

from otel_loop_guard.dialects.facts import Usage
from tests.dialects.facts import fact_of, record

PEOPLE = {"session.id": "c", "user.id": "u"}
SPANS = {
    "genai": {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "m",
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.cache_read.input_tokens": 60,
        "gen_ai.usage.output_tokens": 20,
        "gen_ai.conversation.id": "c",
        "user.id": "u",
    },
    "strands on bedrock": {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "m",
        "gen_ai.usage.input_tokens": 30,
        "gen_ai.usage.cache_read_input_tokens": 60,
        "gen_ai.usage.cache_write_input_tokens": 10,
        "gen_ai.usage.output_tokens": 20,
        "gen_ai.usage.total_tokens": 120,
        **PEOPLE,
    },
    "openllmetry": {
        "llm.request.type": "chat",
        "gen_ai.request.model": "unknown",
        "gen_ai.response.model": "m",
        "gen_ai.usage.prompt_tokens": 100,
        "gen_ai.usage.cache_read_input_tokens": 60,
        "gen_ai.usage.completion_tokens": 20,
        "traceloop.association.properties.thread_id": "c",
        "traceloop.association.properties.user_id": "u",
    },
    "openinference": {
        "openinference.span.kind": "LLM",
        "llm.model_name": "m",
        "llm.token_count.prompt": 100,
        "llm.token_count.prompt_details.cache_read": 60,
        "llm.token_count.completion": 20,
        **PEOPLE,
    },
    "vercel": {
        "ai.operationId": "ai.generateText.doGenerate",
        "ai.model.id": "m",
        "ai.usage.inputTokens": 100,
        "ai.usage.inputTokenDetails.cacheReadTokens": 60,
        "ai.usage.outputTokens": 20,
        "ai.telemetry.metadata.sessionId": "c",
        "ai.telemetry.metadata.userId": "u",
    },
    "mlflow": {
        "mlflow.spanType": '"CHAT_MODEL"',
        "mlflow.llm.model": '"m"',
        "mlflow.chat.tokenUsage": json.dumps(
            {"input_tokens": 100, "cache_read_input_tokens": 60, "output_tokens": 20, "total_tokens": 120}
        ),
        "session.id": '"c"',
        "user.id": '"u"',
    },
}


@pytest.mark.parametrize("dialect", SPANS)
def test_a_model_call_says_what_it_used_and_for_whom(dialect):
    fact = fact_of(record(SPANS[dialect]))
    more = {"strands on bedrock": {"cache_write": 10}, "openllmetry": {"response_model": "m"}}.get(dialect, {})
    assert (fact.model, fact.usage, fact.conversation, fact.user) == ("m", Usage(100, 60, 20, **more), "c", "u")


def langfuse(counts, costs=None):
    details = {"usage_details": json.dumps(counts), "cost_details": costs and json.dumps(costs), "type": "generation"}
    return fact_of(record({f"langfuse.observation.{key}": value for key, value in details.items()})).usage


@pytest.mark.parametrize(
    "counts",
    [
        {"input": 40, "input_cached_tokens": 60, "output": 5, "output_reasoning_tokens": 15, "total": 120},
        {"input": 40, "input_cache_read": 60, "output": 20},
        {"input": 30, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 10, "output": 20},
        {"input": 100, "input_cache_read": 60, "output": 20, "total": 120},
        {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 60}, "completion_tokens": 20},
        {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60}, "output_tokens": 20, "total_tokens": 120},
        {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 20},
        {"promptTokens": 100, "cachedTokens": 60, "completionTokens": 20},
    ],
)
def test_each_of_langfuses_spellings(counts):
    assert langfuse(counts) == Usage(100, 60, 20, cache_write=counts.get("cache_creation_input_tokens"))


@pytest.mark.parametrize("costs", [{"total": 0.75, "input": 0.5}, {"input": 0.5, "output": 0.25}])
def test_langfuse_reports_a_cost_whole_or_in_parts(costs):
    assert langfuse({}, costs) == Usage(cost=0.75)


@pytest.mark.parametrize(
    ("dialect", "key", "value"),
    [
        ("genai", "gen_ai.usage.cost", 0.5),
        ("genai", "operation.cost", 0.5),
        ("openinference", "llm.cost.total", 0.5),
        ("mlflow", "mlflow.llm.cost", '{"total_cost": 0.5}'),
    ],
)
def test_a_reported_cost(dialect, key, value):
    assert fact_of(record({**SPANS[dialect], key: value})).usage.cost == 0.5


@pytest.mark.parametrize("wrong", [None, "many", -1, float("nan"), True])
def test_what_is_unknown_is_never_zero(wrong):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": wrong, "gen_ai.usage.cost": 0.0}
    assert fact_of(record(attributes)).usage is None
    assert fact_of(record({**attributes, "gen_ai.usage.output_tokens": 7})).usage == Usage(output=7)


def test_counts_that_the_sdk_dropped_come_from_the_whole_response():
    counts = {"completion_tokens": 20, "prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 60}}
    span = record(
        {"openinference.span.kind": "LLM", "output.value": json.dumps({"usage": counts})}, dropped_attributes=9
    )
    assert fact_of(span).usage == Usage(100, 60, 20)


@pytest.mark.parametrize(
    ("counts", "usage"),
    [
        ({"input_tokens": 200, "total_tokens": 1030}, Usage(200, None, 830)),
        ({"input_tokens": "200", "total_tokens": "230"}, Usage(200, None, 30)),
        ({"input_tokens": 10, "total_tokens": 40, "cache_creation.input_tokens": 900}, Usage(910, None, 30, None, 900)),
        ({"input_tokens": 500, "total_tokens": 630, "cache_write.input_tokens": 100}, Usage(600, None, 30, None, 100)),
        ({"input_tokens": 500, "total_tokens": 530, "cache_write.input_tokens": 100}, Usage(500, None, 30, None, 100)),
    ],
)
def test_thoughts_and_cache_writes_are_counted_once(counts, usage):
    attributes = {f"gen_ai.usage.{name}": value for name, value in {"output_tokens": 30, **counts}.items()}
    assert fact_of(record({"gen_ai.operation.name": "chat", **attributes})).usage == usage
