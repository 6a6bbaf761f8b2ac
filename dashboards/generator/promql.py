"""The guard's metrics as Prometheus names them, and the few query shapes that dashboards and alerts share."""

from dataclasses import dataclass, replace
from textwrap import indent
from typing import Self

from .settings import NEW_SERIES_AFTER

SERVICE = "loop_guard_service"
AGENT = "gen_ai_agent_name"
TOOL = "gen_ai_tool_name"
CODE = "loop_guard_code"
CONTENT = "loop_guard_content"
OUTCOME = "loop_guard_outcome"
LOOPING = "loop_guard_looping"
ACTION = "loop_guard_action"
REASON = "loop_guard_reason"
VERSION = "loop_guard_version"
ENVIRONMENT = "loop_guard_environment"
MODEL = "gen_ai_request_model"
TRACE_ID = "trace_id"

# These match runs by their outcome. A failed run never left its loop, whereas a poller's run recovers.
CHECKED = f'{OUTCOME}!="unchecked"'
LOOPED = f'{OUTCOME}=~"recovered|stuck|halted"'
FAILED = f'{OUTCOME}=~"stuck|halted"'


@dataclass(frozen=True)
class Series:
    """A metric and its label matchers; as a string, a PromQL selector."""

    name: str
    matchers: tuple[str, ...] = ()

    def where(self, *matchers: str) -> Self:
        return replace(self, matchers=self.matchers + matchers)

    def __str__(self) -> str:
        return f"{self.name}{{{', '.join(self.matchers)}}}" if self.matchers else self.name


TOOL_CALLS = Series("loop_guard_tool_calls_total")
DECISIONS = Series("loop_guard_decisions_total")
LOOPS = Series("loop_guard_loops_total")
RUNS = Series("loop_guard_runs_total")
RELEASE_RUNS = Series("loop_guard_release_runs_total")
ACTIVE_RUNS = Series("loop_guard_run_active")
LOOP_AGE = Series("loop_guard_loop_age_seconds")
STUCK_AGE = Series("loop_guard_stuck_age_seconds")
LOOP_LENGTH_SUM = Series("loop_guard_loop_length_sum")
LOOP_LENGTH_COUNT = Series("loop_guard_loop_length_count")
WASTED_CALLS = Series("loop_guard_wasted_calls_total")
WASTED_SECONDS = Series("loop_guard_wasted_duration_seconds_total")
WASTED_TOKENS = Series("loop_guard_wasted_tokens_total")
WASTED_COST = Series("loop_guard_wasted_cost_total")
WASTED_MODEL_SECONDS = Series("loop_guard_wasted_model_duration_seconds_total")
ENFORCEMENTS = Series("loop_guard_enforcements_total")
SPANS = Series("loop_guard_spans_total")
SERVICE_RECORDS = Series("loop_guard_service_records_total")
EVICTIONS = Series("loop_guard_evictions_total")
ERRORS = Series("loop_guard_errors_total")

CHECKED_RUNS = RUNS.where(CHECKED)
"""A run that could not be judged would only thin out the share of those that loop."""
UNCHECKED_RUNS = RUNS.where(f'{OUTCOME}="unchecked"')
LOOPED_RUNS = RUNS.where(LOOPED)
CALLS_WITHOUT_CONTENT = TOOL_CALLS.where(f'{CONTENT}="none"')


def growth(counter: Series, window: str, *by: str) -> str:
    """How much a counter grew in the window, summed.

    `increase` cannot see what a series counted before its first scrape. That is the first loop of every process, and
    all that a short-lived one ever did. So a series that is new in the window counts from zero. If it was also reset
    there, its highest value is no longer its total, and `increase` is the better estimate.
    """
    per_series = (
        f"max_over_time({counter}[{window}])\n"
        f"  unless last_over_time({counter}[{NEW_SERIES_AFTER}] offset {window})\n"
        f"  unless resets({counter}[{window}]) > 0\n"
        f"or increase({counter}[{window}])"
    )
    return aggregate("sum", per_series, *by)


def aggregate(operator: str, query: str | Series, *by: str) -> str:
    grouping = f" by ({', '.join(by)}) " if by else ""
    return f"{operator}{grouping}{_bracketed(str(query))}"


def ratio(numerator: str, denominator: str) -> str:
    """Empty, rather than NaN, where there is nothing to divide by."""
    return f"{numerator}\n/\n({denominator} > 0)"


def share(part: str, whole: str) -> str:
    """A ratio of at most 1. The calls that led up to a loop count as wasted later, so a window can hold too many."""
    return f"clamp_max({ratio(part, whole)}, 1)"


def _bracketed(query: str) -> str:
    return f"(\n{indent(query, '  ')}\n)" if "\n" in query else f"({query})"
