"""The order in which a cost is looked for, and when it is unknown."""

import sys

import pytest

from otel_loop_guard.dialects.facts import Usage
from otel_loop_guard.runs.judging.waste import ModelCall, summed
from otel_loop_guard.telemetry.prices import load_tables, price

PRICES = {
    "own-*": {"input": 2.0, "output": 10.0},
    "own-large": {"cached_input": 0.5, "output": 20.0},
    "half": {"input": 1.0},
    "free": {"input": 0, "output": 0},
}
USAGE = Usage(input=1_000_000, cached=400_000, output=100_000)


@pytest.mark.parametrize(
    ("model", "usage", "dollars"),
    [
        ("own-small", Usage(1, 0, 1, cost=0.25), 0.25),
        (None, Usage(cost=0.25), 0.25),
        ("own-small", USAGE, 2.0 + 1.0),
        ("own-large", USAGE, 1.2 + 0.2 + 2.0),
        ("free", USAGE, 0.0),
        ("half", USAGE, None),
        ("own-small", Usage(input=None, output=5), None),
        ("own-small", Usage(input=5, output=None), None),
        (None, USAGE, None),
        ("a model that nobody sells", USAGE, None),
        ("ollama/gpt-4o", USAGE, None),
    ],
)
def test_a_calls_cost(model, usage, dollars):
    assert price(PRICES, model, usage) == pytest.approx(dollars)


@pytest.mark.parametrize("model", ["gpt-4o-2024-08-06", "openai/gpt-4o-2024-08-06"])
def test_the_offline_tables_come_last(model):
    pytest.importorskip("genai_prices")
    assert price({}, model, USAGE) == pytest.approx(0.6 * 2.5 + 0.4 * 1.25 + 0.1 * 10)
    assert price({"*": {"input": 1, "output": 0}}, model, USAGE) == pytest.approx(1.0)


def test_without_the_tables_the_cost_is_unknown(monkeypatch, request):
    monkeypatch.setitem(sys.modules, "genai_prices", None)
    request.addfinalizer(load_tables.cache_clear)
    load_tables.cache_clear()
    assert price({}, "gpt-4o", USAGE) is None


def test_calls_that_are_summed_keep_the_rate_for_their_size_and_what_is_unknown_stays_unknown():
    def tiered(model, usage):
        return None if usage.output is None else usage.input * (2 if usage.input > 200 else 1)

    calls = [ModelCall("m", usage, 1.0) for usage in [Usage(150, None, 0)] * 4 + [Usage(150), None, Usage(cost=0.5)]]
    assert [(total.count, total.cost(tiered)) for total in summed(calls)] == [(4, 600), (1, None), (1, None), (1, 0.5)]


@pytest.mark.parametrize(
    ("provider", "asked", "answered", "listed"),
    [
        ("aws.bedrock", "amazon.nova-pro-v1:0", None, "aws"),
        ("azure.ai.openai", "prod-chat", "gpt-4o-2024-08-06", "azure"),
        ("groq", "openai/gpt-oss-120b", None, "groq"),
        ("gcp.gen_ai", "models/gemini-2.5-flash", "gemini-2.5-flash", "google"),
        ("openai", "claude-sonnet-4-5", None, "anthropic"),
        ("langchain", "gpt-4o", None, "openai"),
    ],
)
def test_the_price_is_that_of_the_provider(provider, asked, answered, listed):
    tables = pytest.importorskip("genai_prices")
    right = tables.calc_price(tables.Usage(input_tokens=9000, output_tokens=100), answered or asked, provider_id=listed)
    usage = Usage(9000, None, 100, provider=provider, response_model=answered)
    assert price({}, asked, usage) == pytest.approx(float(right.total_price))


def test_a_model_on_ones_own_machine_has_only_the_price_that_is_given():
    usage = Usage(1_000_000, None, 0, provider="ollama")
    assert price({}, "deepseek-r1", usage) is None
    assert price({"deepseek-*": {"input": 0.1}}, "deepseek-r1", usage) == pytest.approx(0.1)


def test_writes_to_a_cache_have_their_own_rate():
    usage = Usage(100_000, 0, 0, cache_write=80_000)
    assert price({"m": {"input": 10, "cache_write": 20}}, "m", usage) == pytest.approx(1.8)
    assert price({"m": {"input": 10}}, "m", usage) == pytest.approx(1.0)
    pytest.importorskip("genai_prices")
    assert price({}, "claude-sonnet-4-5", usage) == pytest.approx(0.02 * 3 + 0.08 * 3.75)
    for_an_hour = Usage(100_000, 0, 0, cache_write=80_000, cache_write_1h=80_000)
    assert price({}, "claude-sonnet-4-5", for_an_hour) == pytest.approx(0.02 * 3 + 0.08 * 6)


def test_the_calls_of_two_providers_are_summed_apart():
    calls = [ModelCall("m", Usage(10, 0, 1, cache_write=4, provider=provider), 1.0) for provider in "aab"]
    totals = [Usage(20, 0, 2, cache_write=8, provider="a"), Usage(10, 0, 1, cache_write=4, provider="b")]
    assert [total.usage for total in summed(calls)] == totals
