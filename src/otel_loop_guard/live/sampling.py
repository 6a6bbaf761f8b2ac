"""Lets processors see the spans that a head sampler drops, without exporting them."""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import Decision, Sampler, SamplingResult


class _RecordAll(Sampler):
    """The SDK has an `AlwaysRecordSampler` only from 1.45."""

    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler

    def should_sample(  # type: ignore[override]
        self,
        parent_context: Any,
        trace_id: int,
        name: str,
        kind: Any = None,
        attributes: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> SamplingResult:
        result = self.sampler.should_sample(parent_context, trace_id, name, kind, attributes, *args, **kwargs)
        if result.decision is not Decision.DROP:
            return result
        # A sampler that drops a span also drops the attributes that it was started with.
        return SamplingResult(Decision.RECORD_ONLY, attributes, result.trace_state)

    def get_description(self) -> str:
        return f"RecordAll{{{self.sampler.get_description()}}}"


def record_unsampled(provider: TracerProvider, tracer: object) -> list[Callable[[], None]]:
    """Wraps the sampler of the provider and of its tracers, which each hold their own. Returns how to undo that."""
    undo: list[Callable[[], None]] = []
    holder: Any
    for holder in (provider, tracer, *list(getattr(provider, "_tracers", {}).values())):
        sampler = getattr(holder, "sampler", None)
        if isinstance(sampler, Sampler):
            if not isinstance(sampler, _RecordAll):
                holder.sampler = _RecordAll(sampler)
                undo.append(partial(_unwrap, weakref.ref(holder)))
    return undo


def _unwrap(reference: weakref.ref[Any]) -> None:
    if (holder := reference()) is not None:
        holder.sampler = holder.sampler.sampler if isinstance(holder.sampler, _RecordAll) else holder.sampler
