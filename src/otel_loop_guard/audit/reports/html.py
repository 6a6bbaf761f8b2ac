"""The HTML report: one file that needs no network.

The verdict and the worst offenders are plain HTML, for viewers that run no scripts. The runs are data, which the page
draws a few at a time.
"""

import base64
import hashlib
from importlib import resources
from typing import Any, BinaryIO

import jinja2
import msgspec

from otel_loop_guard.audit.findings import FoundRun
from otel_loop_guard.audit.judging import Audit
from otel_loop_guard.audit.reports import wording
from otel_loop_guard.audit.reports.offenders import Offender, cost, offenders
from otel_loop_guard.audit.strip import Strip

_MOST_OFFENDERS = 200


def write(audit: Audit, file: BinaryIO) -> None:
    findings = audit.findings
    ranked = offenders(findings.runs)
    style, script = _asset("report.css"), _asset("report.js")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.from_string(_asset("report.html")).generate(
        wording=wording,
        totals=findings.summary,
        verdict=wording.verdict(findings),
        over_budget=wording.over_budget(findings),
        extent=wording.extent(findings, audit.period),
        warnings=wording.warnings(findings.warnings),
        offenders=ranked[:_MOST_OFFENDERS],
        more_offenders=len(ranked[_MOST_OFFENDERS:]),
        has_runs=bool(findings.runs),
        data=_data(audit, ranked),
        style=style,
        script=script,
        policy=f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'; img-src data:",
    )
    file.writelines(part.encode() for part in page)


def _data(audit: Audit, ranked: list[Offender]) -> str:
    ranks = {id(loop): rank for rank, offender in enumerate(ranked) for _, loop in offender.loops}
    runs = sorted(zip(audit.findings.runs, audit.strips, strict=True), key=lambda of: cost(of[0].loops), reverse=True)
    data = {
        "period": [time // 10**6 for time in audit.period or ()],
        "titles": {code: advice.title for code, advice in wording.ADVICE.items()},
        "runs": [_run(run, strip, ranks) for run, strip in runs],
    }
    # Without a "<", no text can end the script element that holds it.
    return msgspec.json.encode(data).decode().replace("<", "\\u003c")


def _run(run: FoundRun, strip: Strip, ranks: dict[int, int]) -> dict[str, Any]:
    wasted = cost(run.loops)
    return {
        "trace": run.trace_id,
        "service": run.service,
        "agent": run.agent,
        "calls": run.tool_calls,
        "outcome": wording.outcome(run),
        "overBudget": run.budget_exhausted,
        "wasted": wasted.calls,
        "cost": wording.waste(wasted.seconds, wasted.tokens),
        "strip": strip,
        "loops": [
            {
                "offender": ranks[id(loop)],
                "code": loop.code,
                "pattern": loop.pattern,
                "reason": loop.reason,
                "span": loop.span_id,
                "time": loop.time_unix_nano // 10**6,
                "arguments": loop.arguments,
                "result": loop.result,
            }
            for loop in run.loops
        ],
    }


def _asset(name: str) -> str:
    return (resources.files(__package__) / "page" / name).read_text("utf-8")


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
