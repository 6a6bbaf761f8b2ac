"""What a model call cost, in US dollars. What cannot be told is `None`, never zero."""

from collections.abc import Mapping
from functools import cache
from types import ModuleType

from otel_loop_guard.dialects.facts import Usage
from otel_loop_guard.guard.options import matching

Prices = Mapping[str, Mapping[str, float]]
"""The `[prices]` table: for each model or glob, the dollars that a million tokens of each kind cost."""


def price(prices: Prices, model: str | None, usage: Usage) -> float | None:
    """The cost that the telemetry reports, else that by `prices`, else that by the tables of `genai-prices`."""
    if usage.cost is not None:
        return usage.cost
    if model is None or usage.input is None or usage.output is None:
        return None
    cached = min(usage.cached or 0, usage.input)
    if patterns := matching(prices, model):
        rates = {kind: rate for pattern in patterns for kind, rate in prices[pattern].items()}
        return _by_rates(rates, {"input": usage.input - cached, "cached_input": cached, "output": usage.output})
    return _by_tables(model, usage.input, cached, usage.output)


@cache
def load_tables() -> ModuleType | None:
    """Imports `genai-prices`, if it is installed, with the tables that it ships. Nothing is ever fetched.

    That takes up to a second, much of it in single steps that hold up every thread. So whatever watches a running
    application calls this as it starts, and not when it first needs a price.
    """
    try:
        import genai_prices
        import genai_prices.data
    except Exception:  # A broken optional package must not stop the application.
        return None
    return genai_prices


def _by_rates(rates: dict[str, float], tokens: dict[str, int]) -> float | None:
    if "input" in rates:
        rates.setdefault("cached_input", rates["input"])
    if any(count and kind not in rates for kind, count in tokens.items()):
        return None
    return sum(count * rates[kind] for kind, count in tokens.items() if count) / 1e6


def _by_tables(model: str, input: int, cached: int, output: int) -> float | None:
    if (tables := load_tables()) is None:
        return None
    # Routers such as LiteLLM put the provider before the name, and Gemini's API puts "models/" there.
    provider, slash, name = model.removeprefix("models/").partition("/")
    usage = tables.Usage(input_tokens=input, cache_read_tokens=cached, output_tokens=output)
    try:
        found = tables.calc_price(usage, name, provider_id=provider) if slash else tables.calc_price(usage, provider)
    except (LookupError, ValueError):
        return None
    return float(found.total_price) or None  # The tables list some models without a price.
