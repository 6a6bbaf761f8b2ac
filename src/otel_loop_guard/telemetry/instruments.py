"""The metrics of one meter provider.

One `Counter.add` takes a quarter of the time of a whole span, so counts are kept in dictionaries that the SDK reads
when it collects. A meter ignores a second observable instrument of the same name, so the processors and enforcers of
one provider share one set of instruments.
"""

import os
import threading
import weakref
from importlib import metadata

from opentelemetry import metrics, trace
from opentelemetry.context import Context
from opentelemetry.metrics import MeterProvider

from otel_loop_guard.dialects.record import UNNAMED
from otel_loop_guard.guard.decision import LOOP_CODES, Code
from otel_loop_guard.telemetry import catalog
from otel_loop_guard.telemetry.catalog import Metric
from otel_loop_guard.telemetry.gauges import Gauges
from otel_loop_guard.telemetry.sdk_internals import forget_series, renew_locks
from otel_loop_guard.telemetry.series import Cap, Labels, ReleaseSeries, Series, attributes

SCOPE = "otel_loop_guard"
VERSION = metadata.version("otel-loop-guard")

_NO_SPAN = trace.set_span_in_context(trace.INVALID_SPAN, Context())  # Keeps an exemplar off a series' initial zero.


class Instruments:
    def __init__(self, provider: MeterProvider | None, max_series: int) -> None:
        meter = metrics.get_meter(SCOPE, VERSION, provider)
        self.providers: list[MeterProvider] = []
        """Holding these keeps their ids from being given to other providers."""
        self.cap = cap = Cap(max_series)
        self.gauges = Gauges(meter, cap)
        self._registered: list[object] = [*self.gauges.instruments]
        self._own_services: set[str] = set()

        def counter(metric: Metric, kind: type[Series] = Series) -> Series:
            series = kind(metric, cap)
            made = meter.create_observable_counter(metric.name, [series.observe], metric.unit, metric.description)
            self._registered.append(made)
            return series

        self.tool_calls = counter(catalog.TOOL_CALLS)
        self.decisions = counter(catalog.DECISIONS)
        self.runs = counter(catalog.RUNS)
        self.release_runs = counter(catalog.RELEASE_RUNS, ReleaseSeries)
        self.wasted_calls = counter(catalog.WASTED_CALLS)
        self.wasted_duration = counter(catalog.WASTED_DURATION)
        self.wasted_tokens = counter(catalog.WASTED_TOKENS)
        self.wasted_cost = counter(catalog.WASTED_COST)
        self.wasted_model_duration = counter(catalog.WASTED_MODEL_DURATION)
        self.enforcements = counter(catalog.ENFORCEMENTS)
        self.service_records = counter(catalog.SERVICE_RECORDS)
        self.spans = counter(catalog.SPANS)
        self.evictions = cap.evictions = counter(catalog.EVICTIONS)
        self.errors = counter(catalog.ERRORS)

        # The SDK keeps these two itself, for the sake of exemplars and buckets. Their `Series` hold only the labels.
        loops, length = catalog.LOOPS, catalog.LOOP_LENGTH
        self.loops, self.loop_length = Series(loops, cap), Series(length, cap)
        self._loops = meter.create_counter(loops.name, loops.unit, loops.description)
        self._loop_length = meter.create_histogram(
            length.name,
            length.unit,
            length.description,
            explicit_bucket_boundaries_advisory=catalog.LOOP_LENGTH_BUCKETS,
        )
        self._registered += self._loops, self._loop_length
        self._start_reasons()

    def count_loop(self, labels: Labels, context: Context) -> None:
        self._loops.add(1, attributes(catalog.LOOPS, self.loops.admit(labels)), context)

    def record_loop_length(self, calls: int, labels: Labels, context: Context) -> None:
        self._loop_length.record(calls, attributes(catalog.LOOP_LENGTH, self.loop_length.admit(labels)), context)

    def start_service(self, service: str) -> None:
        """Gives queries a zero to find before this process has seen any call."""
        self._own_services.add(service)
        self._start_totals(service)
        self.start_loops(service, UNNAMED, None)

    def start_agent(self, service: str, agent: str) -> None:
        for outcome in catalog.OUTCOMES:
            self.runs.start_at_zero((service, agent, outcome))
        for looping in (False, True):
            self.gauges.active.start_at_zero((service, agent, looping))
        for series in (self.wasted_duration, self.wasted_tokens, self.gauges.loop_age):
            series.start_at_zero((service, agent))

    def start_tool(self, service: str, agent: str, tool: str) -> None:
        self.start_agent(service, agent)
        self.wasted_calls.start_at_zero((service, agent, tool))
        self.decisions.start_at_zero((service, agent, tool, Code.BUDGET_EXHAUSTED.value, "before"))

    def start_loops(self, service: str, agent: str, tool: str | None) -> None:
        """This calls the SDK, so no lock may be held."""
        for code in LOOP_CODES:
            if self.loops.start_at_zero(labels := (service, agent, tool, code.value)):
                self._loops.add(0, attributes(catalog.LOOPS, labels), _NO_SPAN)

    def reset_in_child(self) -> None:
        """Resets the SDK's totals too. It would otherwise export the parent's counts again, or a negative delta."""
        has_free_locks = renew_locks(self._loops) and renew_locks(self._loop_length)
        for instrument in self._registered:
            forget_series(instrument)
        for series in (*vars(self).values(), *vars(self.gauges).values()):
            if isinstance(series, Series):
                series.clear()
        self._start_reasons()
        for service in self._own_services:
            self._start_totals(service)
            if has_free_locks:
                self.start_loops(service, UNNAMED, None)

    def _start_totals(self, service: str) -> None:
        self.start_agent(service, UNNAMED)
        self.wasted_calls.start_at_zero((service, UNNAMED, None))

    def _start_reasons(self) -> None:
        for series in (self.spans, self.evictions, self.errors):
            series.update({(reason,): 0 for reason in catalog.REASONS[series.metric]})


_lock = threading.RLock()
_by_provider: weakref.WeakValueDictionary[int, Instruments] = weakref.WeakValueDictionary()
"""The key is the provider's `id`, since Logfire's cannot be hashed. Its callbacks keep a provider's set alive."""
_of_global: list[Instruments] = []


def instruments_for(provider: MeterProvider | None, max_series: int) -> Instruments:
    """Gives the shared set for this provider, or for the global one, which may not have been set yet."""
    with _lock:
        current = metrics.get_meter_provider()
        if _of_global and id(current) not in _by_provider:
            _share(_of_global[0], current)
        provider = provider or current
        if (instruments := _by_provider.get(id(provider))) is None:
            _share(instruments := Instruments(provider, max_series), provider)
            if provider is current and not _of_global:
                _of_global.append(instruments)
        return instruments


def _share(instruments: Instruments, provider: MeterProvider) -> None:
    _by_provider[id(provider)] = instruments
    instruments.providers.append(provider)


def _reset_in_child() -> None:
    global _lock
    _lock = threading.RLock()
    for instruments in set(_by_provider.values()):
        instruments.reset_in_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_child)
