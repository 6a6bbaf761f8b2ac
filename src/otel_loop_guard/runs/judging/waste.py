"""What a step cost, and what a loop wasted."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from otel_loop_guard.dialects.facts import Usage
from otel_loop_guard.guard.decision import Decision
from otel_loop_guard.runs.tree.node import Excerpt

Price = Callable[[str | None, Usage], float | None]
"""A function of this type gives the US dollars that a call of a model cost, or `None` if it cannot tell."""

_FIGURES = ("input", "cached", "output", "cost", "cache_write", "cache_write_1h")


def reported_cost(model: str | None, usage: Usage) -> float | None:
    return usage.cost


class ModelCall(msgspec.Struct, gc=False):
    """It is filled in further if a second span records the same call."""

    model: str | None
    usage: Usage | None
    seconds: float
    count: int = 1
    """It stands for this many calls, whose figures are summed."""

    def cost(self, price: Price) -> float | None:
        """A rate may depend on the size of a prompt, so many calls are priced by their mean."""
        if (usage := self.usage) is None or usage.cost is not None:
            return usage.cost if usage else None
        means = {name: round(tokens / self.count) for name in _FIGURES if (tokens := getattr(usage, name))}
        mean = price(self.model, replace(usage, **means))
        return mean and mean * self.count


def summed(calls: Sequence[ModelCall]) -> list[ModelCall]:
    """Gives one total for each model and provider, apart from that of its calls for which other figures are known."""
    groups: dict[Hashable, list[ModelCall]] = {}
    for call in calls:
        used = call.usage
        kind = used and (used.provider, used.response_model, *[getattr(used, name) is None for name in _FIGURES])
        groups.setdefault((call.model, kind), []).append(call)
    return [_total(group) for group in groups.values()]


def _total(calls: list[ModelCall]) -> ModelCall:
    if (usage := calls[0].usage) is not None:
        known = [name for name in _FIGURES if getattr(usage, name) is not None]
        usage = replace(usage, **{name: sum(getattr(call.usage, name) for call in calls) for name in known})
    return ModelCall(calls[0].model, usage, sum(call.seconds for call in calls), sum(call.count for call in calls))


class Source(msgspec.Struct, eq=False, gc=False):
    """Where and when a step was seen, and what it cost. Times are in nanoseconds, and 0 if unknown."""

    trace_id: int = 0
    span_id: int = 0
    start: int = 0
    end: int = 0
    seconds: float = 0.0
    """The step's tool calls took this long."""
    excerpt: Excerpt | None = None
    calls: int = 1
    """The step stands for this many tool calls."""
    model_calls: list[ModelCall] | None = None
    """These led to the step. The calls of a turn share the list, and the first to be wasted empties it."""
    at: float | None = None
    """This is the step's start in seconds, on a clock that stops while the model thinks."""
    enforced: bool = False
    """An enforcer has already counted the call."""
    in_loop: bool = False


@dataclass(slots=True)
class Waste:
    calls: int = 0
    seconds: float = 0.0
    tokens: int = 0
    model_seconds: float = 0.0
    known_cost: float | None = None
    unpriced: int = 0
    """The price or the token count of this many model calls is unknown."""

    @property
    def cost(self) -> float | None:
        """This is in US dollars, and `None` unless every model call could be priced."""
        return None if self.unpriced else self.known_cost

    def add(self, source: Source, model_calls: Sequence[tuple[ModelCall, float | None]]) -> None:
        self.calls += source.calls
        self.seconds += source.seconds
        for model_call, cost in model_calls:
            self.tokens += model_call.usage.tokens if model_call.usage else 0
            self.model_seconds += model_call.seconds
            if cost is None:
                self.unpriced += model_call.count
            else:
                self.known_cost = (self.known_cost or 0.0) + cost


@dataclass(slots=True, eq=False)
class Loop:
    """One episode, from the decision that flags it until there is progress or the run ends."""

    decision: Decision
    pattern: str
    source: Source
    """This is the source of the step at which it was flagged."""
    enforced: bool
    """An enforcer saw its calls too, and counts it."""
    flagged_at: float
    """This is a time on `time.monotonic`."""
    overdue_at: float = math.inf
    """If it has had no further step by this time on that clock, it has probably stopped, though it may yet go on."""
    calls: int = 0
    waste: Waste = field(default_factory=Waste)
