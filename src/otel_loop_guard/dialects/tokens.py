"""What a model call used and cost, under each name that is in use for it. A figure that is not there stays `None`."""

import re
from collections.abc import Mapping
from typing import Any

from otel_loop_guard.dialects.facts import Usage
from otel_loop_guard.dialects.record import Attributes, clean_name
from otel_loop_guard.guard.content import parse

_COUNT_IN_TEXT = re.compile(r"""(\w+_tokens)["']: ?(\d{1,12})\b""")
_MOST_TOKENS = 10**12
_LANGFUSE_WRITES = ("cache_creation", "cache_write")
_LANGFUSE_INPUT = ("input_", "cache_read", "cached_", *_LANGFUSE_WRITES)
_GENAI_READS = tuple(
    f"gen_ai.usage.{name}"
    for name in ("cache_read.input_tokens", "cache_read_input_tokens", "details.cache_read_tokens")
)
_GENAI_WRITES = (
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_write_input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.details.cache_write_tokens",
)


def of(
    prompt: Any,
    cached: Any,
    completion: Any,
    cost: Any = None,
    *,
    written: Any = None,
    total: Any = None,
    provider: Any = None,
    response_model: Any = None,
) -> Usage | None:
    """Takes values of any type. Instrumentations report a cost of 0 for a model whose price they lack."""
    prompt, cached, completion, written, total = map(count, (prompt, cached, completion, written, total))
    in_cache = (cached or 0) + (written or 0)
    if prompt is not None:
        # Bedrock and Anthropic leave out of the input what they read from a cache or wrote to it.
        if in_cache > prompt or total == prompt + in_cache + (completion or 0):
            prompt += in_cache
        elif total and completion is not None and total > prompt + completion:
            completion = total - prompt  # Gemini counts its thinking tokens only in the total.
    cost = (cost and number(cost)) or None
    if prompt is None and completion is None and cost is None:
        return None
    provider, response_model = clean_name(provider), clean_name(response_model)
    return Usage(prompt, cached, completion, cost, written or None, provider=provider, response_model=response_model)


def number(value: Any) -> float | None:
    """Micrometer, ClickHouse and several coding agents write numbers as text."""
    if value is None or type(value) is bool:
        return None
    try:
        return found if 0 <= (found := float(value)) < _MOST_TOKENS else None
    except (TypeError, ValueError, OverflowError):
        return None


def count(value: Any) -> int | None:
    if type(value) is int:
        return value if 0 <= value < _MOST_TOKENS else None
    return None if value is None or (found := number(value)) is None else int(found)


def in_genai(attributes: Attributes) -> Usage | None:
    get = attributes.get
    prompt, completion = get("gen_ai.usage.input_tokens"), get("gen_ai.usage.output_tokens")
    if prompt is None and completion is None:
        prompt, completion = get("gen_ai.usage.prompt_tokens"), get("gen_ai.usage.completion_tokens")
    cost = get("gen_ai.usage.cost") or get("operation.cost") or get("gen_ai.cost.total_cost")
    if cost is None and (for_input := get("gen_ai.usage.input_cost")) is not None:
        cost = _sum([for_input, get("gen_ai.usage.output_cost")])
    cached, written = _first(attributes, _GENAI_READS), _first(attributes, _GENAI_WRITES)
    total = get("gen_ai.usage.total_tokens") or get("llm.usage.total_tokens")
    provider, model = get("gen_ai.provider.name") or get("gen_ai.system"), get("gen_ai.response.model")
    return of(prompt, cached, completion, cost, written=written, total=total, provider=provider, response_model=model)


def in_response(counts: Any, cost: Any = None, provider: Any = None) -> Usage | None:
    """Reads the `usage` object of OpenAI's or Anthropic's responses, which tracers often copy."""
    if not hasattr(counts, "get"):
        return of(None, None, None, cost)
    get = counts.get
    prompt, completion = get("prompt_tokens", get("input_tokens")), get("completion_tokens", get("output_tokens"))
    details = get("prompt_tokens_details") or get("input_tokens_details")
    cached = (details if type(details) is dict else counts).get("cached_tokens", get("cache_read_input_tokens"))
    written = get("cache_creation_input_tokens")
    if cached is not None and not ("prompt_tokens" in counts or "total_tokens" in counts) and count(prompt) is not None:
        # Anthropic, which gives no total, leaves out of the input what it read from its cache or wrote to it.
        prompt = _sum([prompt, get("cache_read_input_tokens"), written])
    return of(prompt, cached, completion, cost, written=written, total=get("total_tokens"), provider=provider)


def in_text(response: Any, provider: Any = None) -> Usage | None:
    """Finds the `usage` object near the end of a whole response, in JSON or Python's `repr`, without decoding it."""
    if type(response) is not str or (at := max(response.rfind('usage":'), response.rfind("usage':"))) < 0:
        return None
    return in_response({name: int(number) for name, number in _COUNT_IN_TEXT.findall(response, at)}, provider=provider)


def in_langfuse(counts: Any, costs: Any) -> Usage | None:
    """Langfuse counts each token under one name only, so the input is the sum of several, as is the output."""
    counts, costs, cost = parse(counts), costs and parse(costs), None
    if type(costs) is dict:
        cost = costs.get("total") or _sum(list(costs.values()))
    if type(counts) is not dict or not ("input" in counts or "output" in counts):
        return in_response(_with_snake_case(counts) if type(counts) is dict else None, cost)
    prompt, completion, cached, written = counts.get("input"), counts.get("output"), None, None
    if len(counts) > 2:
        others = {name: value for name, value in counts.items() if name not in ("input_tokens", "output_tokens")}
        whole_input = _sum([prompt, *(value for name, value in others.items() if name.startswith(_LANGFUSE_INPUT))])
        whole_output = _sum([completion, *(value for name, value in others.items() if name.startswith("output_"))])
        cached = _sum([value for name, value in others.items() if "cache_read" in name or "cached" in name])
        written = _sum([value for name, value in others.items() if any(part in name for part in _LANGFUSE_WRITES)])
        # Older SDKs count the parts within `input` and `output` as well, which shows in the total.
        if counts.get("total") != _sum([prompt, completion]):
            prompt, completion = whole_input, whole_output
    return of(prompt, cached, completion, cost, written=written)


def _first(attributes: Attributes, names: tuple[str, ...]) -> Any:
    for name in names:
        if name in attributes:
            return attributes[name]
    return None


def _with_snake_case(counts: Mapping[str, Any]) -> dict[str, Any]:
    return {re.sub("([A-Z])", r"_\1", name).lower(): value for name, value in counts.items()}


def _sum(values: list[Any]) -> float | None:
    numbers = [found for found in map(number, values) if found is not None]
    return sum(numbers) if numbers else None
