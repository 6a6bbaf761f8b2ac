"""The JSON report is these structures, so their field names are a public format."""

from typing import Literal

import msgspec
from msgspec import UNSET, UnsetType

from otel_loop_guard.guard.decision import Code


class FailedCall(msgspec.Struct, frozen=True):
    tool: str
    arguments: str | None
    result: str | None


class LoopDetail(msgspec.Struct, frozen=True):
    """What the reports for people show of a loop, and the JSON report leaves out."""

    wasted_rounds: int = 0
    """This many wasted steps had no tool call in them, as when agents only hand a task back and forth."""
    failed_call: FailedCall | None = None
    """It is there only under `include_content`. In a cycle of edit and test, the test's error tells the most."""


NO_DETAIL = LoopDetail()


class FoundLoop(msgspec.Struct, omit_defaults=True):
    code: Code
    tool: str
    span_id: str
    calls: int
    reason: str
    suggestion: str
    pattern: str
    time_unix_nano: int
    evidence: str
    level: str
    wasted_calls: int
    wasted_seconds: float
    wasted_tokens: int
    wasted_model_seconds: float
    wasted_cost: float | None
    arguments: str | None = None
    """This and `result` are there only under `include_content`."""
    result: str | None = None
    detail: LoopDetail = NO_DETAIL


class FoundRun(msgspec.Struct):
    trace_id: str | None
    service: str
    agent: str
    version: str | None
    environment: str | None
    model: str | None
    conversation_id: str | None
    user_id: str | None
    tool_calls: int
    calls_without_content: int
    outcome: str
    budget_exhausted: bool
    loops: list[FoundLoop]
    open: bool | UnsetType = UNSET
    """Only `serve` has runs that may still be going."""


class Totals(msgspec.Struct):
    traces: int | None = None
    """`serve` does not count them."""
    runs: int = 0
    tool_calls: int = 0
    looping_runs: int = 0
    calls_without_content: int = 0
    skipped_records: int = 0
    spans: int = 0
    loops: int = 0
    wasted_calls: int = 0
    wasted_seconds: float = 0.0
    wasted_tokens: int = 0
    wasted_model_seconds: float = 0.0
    wasted_cost: float | None = 0.0
    """The total is unknown if the cost of any loop is."""


class Caveat(msgspec.Struct, omit_defaults=True):
    """Something that could not be seen."""

    kind: Literal[
        "skipped_record",
        "skipped_file",
        "partial_export",
        "no_tool_calls",
        "no_arguments",
        "no_results",
        "late_spans",
        "unmatched_section",
    ]
    message: str
    file: str | None = None
    line: int | None = None


class Findings(msgspec.Struct):
    version: int = 1
    summary: Totals = msgspec.field(default_factory=Totals)
    runs: list[FoundRun] = []
    warnings: list[Caveat] = []
