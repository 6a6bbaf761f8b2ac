"""What a model call used and cost, under each name that is in use for it. A figure that is not there stays `None`."""

import re
from collections.abc import Mapping
from typing import Any

from otel_loop_guard.dialects.facts import (
    Usage,
)
from otel_loop_guard.dialects.record import Attributes
from otel_loop_guard.guard.content import parse

_COUNT_IN_TEXT = re.compile(r"""(\w+_tokens)["']: ?(\d{1,12})\b""")
_MOST_TOKENS = 10**12
_LANGFUSE_INPUT = ("input_", "cache_read", "cache_creation", "cache_write", "cached_")


def of(taken: Any, cached: Any, given: Any, cost: Any = None) -> Usage | None:
    """Takes values of any type. A cost of 0 is what writers report for a model whose price they lack."""
    if type(taken) is not int or not 0 <= taken < _MOST_TOKENS:
        taken = count(taken)
    if type(given) is not int or not 0 <= given < _MOST_TOKENS:
        given = count(given)
    if cached is not None:
        cached = count(cached)
        if cached and taken is not None and cached > taken:  # The writer has left them out of the input.
            taken += cached
    if cost is not None:
        cost = float(cost) if type(cost) in (int, float) and 0 < cost < 1e9 else None
    return None if taken is None and given is None and cost is None else Usage(taken, cached, given, cost)


def count(value: Any) -> int | None:
    return int(value) if type(value) in (int, float) and 0 <= value < _MOST_TOKENS else None


def in_genai(attributes: Attributes) -> Usage | None:
    get = attributes.get
    taken, given = get("gen_ai.usage.input_tokens"), get("gen_ai.usage.output_tokens")
    if taken is None and given is None:
        taken, given = get("gen_ai.usage.prompt_tokens"), get("gen_ai.usage.completion_tokens")
    if (cached := get("gen_ai.usage.cache_read.input_tokens")) is None:
        cached = get("gen_ai.usage.cache_read_input_tokens", get("gen_ai.usage.details.cache_read_tokens"))
    if cached and (total := count(get("gen_ai.usage.total_tokens"))):
        # Bedrock counts cached tokens in the total alone.
        written = count(get("gen_ai.usage.cache_write_input_tokens")) or 0
        if total == sum(count(part) or 0 for part in (taken, cached, written, given)):
            taken = total - (count(given) or 0)
    cost = get("gen_ai.usage.cost") or get("operation.cost") or get("gen_ai.cost.total_cost")
    if cost is None and (for_input := get("gen_ai.usage.input_cost")) is not None:
        cost = _sum([for_input, get("gen_ai.usage.output_cost")])
    return of(taken, cached, given, cost)


def in_response(counts: Any, cost: Any = None) -> Usage | None:
    """Reads the `usage` object of OpenAI's or Anthropic's responses, which tracers often copy."""
    if not hasattr(counts, "get"):
        return of(None, None, None, cost)
    get = counts.get
    taken, given = get("prompt_tokens", get("input_tokens")), get("completion_tokens", get("output_tokens"))
    details = get("prompt_tokens_details") or get("input_tokens_details")
    cached = (details if type(details) is dict else counts).get("cached_tokens", get("cache_read_input_tokens"))
    if cached is not None and not ("prompt_tokens" in counts or "total_tokens" in counts) and count(taken) is not None:
        # Anthropic, which gives no total, leaves out of the input what it read from its cache or wrote to it.
        taken = _sum([taken, get("cache_read_input_tokens"), get("cache_creation_input_tokens")])
    return of(taken, cached, given, cost)


def in_text(response: Any) -> Usage | None:
    """Finds the `usage` object near the end of a whole response, in JSON or Python's `repr`, without decoding it."""
    if type(response) is not str or (at := max(response.rfind('usage":'), response.rfind("usage':"))) < 0:
        return None
    return in_response({name: int(number) for name, number in _COUNT_IN_TEXT.findall(response, at)})


def in_langfuse(counts: Any, costs: Any) -> Usage | None:
    """Langfuse counts each token under one name only, so the input is the sum of several, as is the output."""
    counts, costs, cost = parse(counts), costs and parse(costs), None
    if type(costs) is dict:
        cost = costs.get("total") or _sum(list(costs.values()))
    if type(counts) is not dict or not ("input" in counts or "output" in counts):
        return in_response(_with_snake_case(counts) if type(counts) is dict else None, cost)
    taken, given, cached = counts.get("input"), counts.get("output"), None
    if len(counts) > 2:
        others = {name: value for name, value in counts.items() if name not in ("input_tokens", "output_tokens")}
        whole_input = _sum([taken, *(value for name, value in others.items() if name.startswith(_LANGFUSE_INPUT))])
        whole_output = _sum([given, *(value for name, value in others.items() if name.startswith("output_"))])
        cached = _sum([value for name, value in others.items() if "cache_read" in name or "cached" in name])
        # Older SDKs count the parts within `input` and `output` as well, which shows in the total.
        if counts.get("total") != _sum([taken, given]):
            taken, given = whole_input, whole_output
    return of(taken, cached, given, cost)


def _with_snake_case(counts: Mapping[str, Any]) -> dict[str, Any]:
    return {re.sub("([A-Z])", r"_\1", name).lower(): value for name, value in counts.items()}


def _sum(values: list[Any]) -> float | None:
    numbers = [value for value in values if type(value) in (int, float)]
    return sum(numbers) if numbers else None
