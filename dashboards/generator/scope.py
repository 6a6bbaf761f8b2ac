"""Queries narrowed to what a dashboard's variables select."""

from dataclasses import dataclass

from . import promql as q

RANGE = "$__range"
STEP = "$__rate_interval"


@dataclass(frozen=True)
class Scope:
    matchers: tuple[str, ...]

    def __call__(self, series: q.Series) -> q.Series:
        return series.where(*self.matchers)

    def total(self, counter: q.Series, *by: str) -> str:
        """The count over the dashboard's time range."""
        return q.growth(self(counter), RANGE, *by)

    def per_minute(self, counter: q.Series, *by: str) -> str:
        return f"{q.growth(self(counter), STEP, *by)} * 60000 / $__rate_interval_ms"

    def share(self, part: q.Series, whole: q.Series, *by: str, window: str = RANGE) -> str:
        return q.share(q.growth(self(part), window, *by), q.growth(self(whole), window, *by))


# The guard's own health metrics have no service or agent.
GUARDS = Scope(('job=~"$job"', 'instance=~"$instance"'))
SERVICES = Scope((*GUARDS.matchers, f'{q.SERVICE}=~"$service"'))
AGENTS = Scope((*SERVICES.matchers, f'{q.AGENT}=~"$agent"'))
