"""What a model call cost, in US dollars. What cannot be told is `None`, never zero."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from types import ModuleType

from msgspec.structs import replace

from otel_loop_guard.dialects.facts import Usage
from otel_loop_guard.guard.options import matching

Prices = Mapping[str, Mapping[str, float]]
"""The `[prices]` table: for each model or glob, the dollars that a million tokens of each kind cost."""

_PROVIDERS = {"azure": "azure", "az.": "azure", "gcp": "google", "x_ai": "x-ai"}
"""The conventions' names of providers begin in these ways. The tables lack them, or take Azure's OpenAI for OpenAI."""
_SELF_HOSTED = ("ollama", "vllm", "lmstudio", "lm_studio", "llamacpp", "llama.cpp", "llama_cpp")
"""These serve open models on the user's own machines, where the price at the model's maker does not apply."""


def price(prices: Prices, model: str | None, usage: Usage) -> float | None:
    """The cost that the telemetry reports, else that by `prices`, else that by the tables of `genai-prices`."""
    if usage.cost is not None:
        return usage.cost
    if usage.input is None or usage.output is None:
        return None
    cached = min(usage.cached or 0, usage.input)
    written = min(usage.cache_write or 0, usage.input - cached)
    models = [name for name in (model, usage.response_model) if name]
    for name in models:
        if patterns := matching(prices, name):
            rates = {kind: rate for pattern in patterns for kind, rate in prices[pattern].items()}
            plain = usage.input - cached - written
            return _by_rates(rates, input=plain, cached_input=cached, cache_write=written, output=usage.output)
    return _by_tables(models, replace(usage, cached=cached, cache_write=written))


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


def _by_rates(rates: dict[str, float], **tokens: int) -> float | None:
    if "input" in rates:
        rates = {"cached_input": rates["input"], "cache_write": rates["input"], **rates}
    if any(count and kind not in rates for kind, count in tokens.items()):
        return None
    return sum(count * rates[kind] for kind, count in tokens.items() if count) / 1e6


def _by_tables(models: list[str], usage: Usage) -> float | None:
    provider = (usage.provider or "").lower()
    if (tables := load_tables()) is None or any(name in provider for name in _SELF_HOSTED):
        return None
    counts = {
        "input_tokens": usage.input,
        "cache_read_tokens": usage.cached,
        "cache_write_tokens": usage.cache_write,
        "output_tokens": usage.output,
    }
    if usage.cache_write_1h:
        counts["cache_write_1h_tokens"] = min(usage.cache_write_1h, usage.cache_write or 0)
    for listed_provider, model in _listings(provider, models):
        with suppress(LookupError, ValueError):
            found = tables.calc_price(tables.Usage(**counts), model, provider_id=listed_provider)
            return float(found.total_price) or None  # The tables list some models without a price.
    return None


def _listings(provider: str, models: list[str]) -> Iterator[tuple[str | None, str]]:
    """Gives the providers and names under which the tables may list a model, the most likely first.

    The model's name alone comes last, since the recorded provider may be a framework, or "openai" for any such API.
    """
    models = [model.removeprefix("models/") for model in models]  # Gemini's API puts this before the name.
    if provider:
        listed = next((name for start, name in _PROVIDERS.items() if provider.startswith(start)), provider)
        yield from ((listed, model) for model in models)
    for model in models:
        router_prefix, slash, name = model.partition("/")  # Routers such as LiteLLM put the provider first.
        yield (router_prefix, name) if slash else (None, model)
