"""The JSON report."""

import msgspec
from msgspec.structs import replace

from otel_loop_guard.report.findings import NO_DETAIL
from otel_loop_guard.report.model import Report


def render(report: Report) -> bytes:
    runs = [replace(run, loops=[replace(loop, detail=NO_DETAIL) for loop in run.loops]) for run in report.findings.runs]
    return msgspec.json.encode(replace(report.findings, runs=runs)) + b"\n"
