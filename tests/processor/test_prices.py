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
