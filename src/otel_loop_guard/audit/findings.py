"""What an audit found. The JSON report is these structures, so their field names are a public format."""

from typing import Literal

import msgspec

from otel_loop_guard.guard.decision import Code
from otel_loop_guard.runs.run import Outcome


class FoundLoop(msgspec.Struct, omit_defaults=True):
    code: Code
    tool: str
    span_id: str
    calls: int
    reason: str
    suggestion: str
    pattern: str
    time_unix_nano: int
    wasted_calls: int
    wasted_seconds: float
    wasted_tokens: int
    arguments: str | None = None
    """This and `result` are there only under `include_content`."""
    result: str | None = None


class FoundRun(msgspec.Struct):
    trace_id: str
    service: str
    agent: str
    tool_calls: int
    calls_without_content: int
    outcome: Outcome
    budget_exhausted: bool
    loops: list[FoundLoop]


class Totals(msgspec.Struct):
    traces: int = 0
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


class Caveat(msgspec.Struct, omit_defaults=True):
    """Something that the audit could not see."""

    kind: Literal["skipped_record", "skipped_file", "no_tool_calls", "no_arguments", "no_results"]
    message: str
    file: str | None = None
    line: int | None = None


class Findings(msgspec.Struct):
    version: int = 1
    summary: Totals = msgspec.field(default_factory=Totals)
    runs: list[FoundRun] = []
    warnings: list[Caveat] = []
