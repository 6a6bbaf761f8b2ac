"""The series of one metric, and the cap on their number."""

from collections import defaultdict
from collections.abc import Iterable
from time import monotonic
from typing import Any

from opentelemetry.metrics import CallbackOptions, Observation

from otel_loop_guard.telemetry.catalog import AGENT, ENVIRONMENT, MODEL, SERVICE, TOOL, VERSION, Metric

OVERFLOW = "_other"
MOST_SERVICES = 10_000
_DAY = 24 * 3600

Labels = tuple[Any, ...]
"""These are the values of a metric's attributes, in the catalog's order. `None` leaves one out."""

_DETAILS = frozenset({TOOL, MODEL, VERSION})
_ALL_BUT_THE_SERVICE = _DETAILS | {AGENT, ENVIRONMENT}


class Cap:
    """The limit that all metrics of a provider share, and what has overflowed it."""

    def __init__(self, max_series: int) -> None:
        self.max_series = max_series
        self.unreported: list[str] = []
        """These metrics have begun to overflow, and the log has yet to say so."""
        self.evictions: dict[Labels, float] = defaultdict(int)
        self._full: set[str] = set()
        self._services: set[str] = set()

    def overflowed(self, metric: Metric) -> None:
        self.evictions["series",] += 1
        if metric.name not in self._full:
            self._full.add(metric.name)
            self.unreported.append(metric.name)

    def has_room_for(self, service: str) -> bool:
        """Only senders that make up a new service name each time should ever meet this limit."""
        if len(self._services) < max(MOST_SERVICES, self.max_series):
            self._services.add(service)
        return service in self._services


class Series(defaultdict[Labels, float]):
    """Holds the value of each series."""

    def __init__(self, metric: Metric, cap: Cap) -> None:
        super().__init__(int)
        self.metric = metric
        self.cap = cap

    def add(self, labels: Labels, amount: float = 1) -> None:
        self[labels if labels in self else self.admit(labels)] += amount

    def admit(self, labels: Labels) -> Labels:
        """Gives the labels to count under. As the cap nears, new ones lose their details, and then their agent too.

        The last tenth of the cap is kept for the `_other` series.
        """
        if labels not in self and len(self) >= 0.9 * self.cap.max_series:
            self.cap.overflowed(self.metric)
            labels = self._without(_DETAILS, labels)
            if labels not in self and len(self) >= 0.95 * self.cap.max_series:
                labels = self._without(_ALL_BUT_THE_SERVICE, labels)
                if not self.cap.has_room_for(labels[0]):
                    labels = self._without(frozenset({SERVICE}), labels)
        self[labels] += 0
        return labels

    def start_at_zero(self, labels: Labels) -> bool:
        """A counter that is first seen at 1 shows no increase. Zeros stop at half the cap, to leave room for counts."""
        if labels in self or len(self) >= self.cap.max_series / 2:
            return False
        self[labels] += 0
        return True

    def observe(self, options: CallbackOptions) -> Iterable[Observation]:
        return observations(self.metric, dict.copy(self))

    def _without(self, names: frozenset[str], labels: Labels) -> Labels:
        pairs = zip(self.metric.attributes, labels, strict=True)
        return tuple(OVERFLOW if name in names and value is not None else value for name, value in pairs)


class ReleaseSeries(Series):
    """Each deployment adds series, which would fill the cap in time. So past half of it, idle ones are set aside."""

    def __init__(self, metric: Metric, cap: Cap) -> None:
        super().__init__(metric, cap)
        self._changed: dict[Labels, tuple[float, float]] = {}
        """These are each series' last observed value, and the time since which it has had it."""
        self._set_aside: dict[Labels, float] = {}

    def __missing__(self, labels: Labels) -> float:
        """After a rollback, the old release's series resumes at its old count, since a counter must not fall."""
        return self._set_aside.pop(labels, 0)

    def clear(self) -> None:
        super().clear()
        self._changed.clear()
        self._set_aside.clear()

    def observe(self, options: CallbackOptions) -> Iterable[Observation]:
        now = monotonic()
        for labels, value in dict.copy(self).items():
            last, since = self._changed.get(labels, (None, now))
            if value != last:
                self._changed[labels] = value, now
            elif now - since > _DAY and len(self) > self.cap.max_series / 2:
                self._set_aside[labels] = self.pop(labels, value)
                self._changed.pop(labels, None)
        return super().observe(options)


def attributes(metric: Metric, labels: Labels) -> dict[str, Any]:
    return {name: value for name, value in zip(metric.attributes, labels, strict=True) if value is not None}


def observations(metric: Metric, values: dict[Labels, float]) -> list[Observation]:
    return [Observation(value, attributes(metric, labels)) for labels, value in values.items()]
