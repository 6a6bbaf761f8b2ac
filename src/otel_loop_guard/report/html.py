"""The HTML report: one file that needs no network.

The verdict and the worst offenders are plain HTML, for viewers that run no scripts. The runs are data, which the page
draws a few at a time. A live page fetches itself again, and takes over what has changed.
"""

import base64
import hashlib
import time
from datetime import UTC, datetime
from functools import cache
from importlib import resources
from typing import Any

import jinja2
import msgspec

from otel_loop_guard.report import wording
from otel_loop_guard.report.findings import FoundLoop, FoundRun
from otel_loop_guard.report.model import ORDERS, Report, waste_of
from otel_loop_guard.report.offenders import Offender, offenders, releases
from otel_loop_guard.report.strip import Strip
from otel_loop_guard.runs.reader import LONGEST_EXCERPT

_MOST_OFFENDERS = 200
_MOST_BY_ANOTHER_ORDER = 20
_OUTCOMES = {"stuck": "ended stuck", "looping": "looping now"}


def render(report: Report) -> bytes:
    ranked = offenders(report)
    shown = _for_the_table(ranked)
    style, script = _asset("report.css"), _asset("report.js")
    policy = f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'; img-src data:"
    page = _template().render(
        wording=wording,
        report=report,
        title="Live loops" if report.is_live else "Loop audit",
        totals=report.findings.summary,
        waste=report.waste,
        verdict=wording.verdict(report),
        releases=releases(report),
        offenders=shown,
        more_offenders=len(ranked) - len(shown),
        unlisted_runs=report.findings.summary.looping_runs - sum(bool(run.loops) for run in report.findings.runs),
        data=_data(report, ranked),
        style=style,
        script=script,
        policy=policy + ("; connect-src 'self'" if report.is_live else ""),
    )
    return page.encode()


def _for_the_table(ranked: list[Offender]) -> list[Offender]:
    """The table can be sorted by any column, so it has the worst of each."""
    keys = {offender.key for offender in ranked[:_MOST_OFFENDERS]}
    for order in ORDERS:
        by_order = sorted(ranked, key=lambda offender: offender.waste.rank(order), reverse=True)
        keys.update(offender.key for offender in by_order[:_MOST_BY_ANOTHER_ORDER])
    return [offender for offender in ranked if offender.key in keys]


def _data(report: Report, ranked: list[Offender]) -> str:
    keys = {id(loop): offender.key for offender in ranked for _, loop in offender.loops}
    runs, order = list(zip(report.findings.runs, report.strips, strict=True)), report.order
    if not report.is_live:
        runs.sort(key=lambda pair: waste_of(pair[0].loops).rank(order), reverse=True)
    first, last = report.period or (0, 0)
    data = {
        "live": report.is_live,
        "period": [min(max(first, report.complete_since), last) // 10**6, last // 10**6],
        "runs": [_run(run, strip, keys) | {"link": report.link(run.trace_id)} for run, strip in runs],
    }
    # Without a "<", no text can end the script element that holds it.
    return msgspec.json.encode(data).decode().replace("<", "\\u003c")


def _run(run: FoundRun, strip: Strip, offender_keys: dict[int, str]) -> dict[str, Any]:
    """The filter searches each `text`, so all the words of a card belong in one."""
    outcome, steps, waste = wording.outcome(run), wording.count(strip.total, strip.unit), waste_of(run.loops)
    began = [loop.time_unix_nano for loop in run.loops[:1]]
    return {
        "key": f"{run.trace_id} {run.conversation_id} {began}",
        "outcome": outcome,
        "waste": waste.measures(),
        "strip": strip,
        "text": {
            "trace": run.trace_id,
            "agent": run.agent,
            "service": f" in {run.service}",
            "outcome": _OUTCOMES.get(outcome, outcome),
            "budget": "over budget" if run.budget_exhausted else None,
            "steps": f"{strip.wasted:,} of {steps} wasted" if run.loops else steps,
            "waste": f"Wasted {wording.waste(waste)}" if run.loops else None,
            "last": _last_step(strip) if run.open and strip.last_time else None,
            "about": list(wording.about(run).items()),
        },
        "loops": [
            {"offender": offender_keys[id(loop)], "time": loop.time_unix_nano // 10**6, "text": _loop_text(loop, run)}
            for loop in run.loops
        ],
    }


def _loop_text(loop: FoundLoop, run: FoundRun) -> dict[str, Any]:
    advice = wording.advice(loop)
    place = [
        f"Flagged as {loop.code.value}" + (f" at {_utc(loop.time_unix_nano)}" if loop.time_unix_nano else ""),
        loop.span_id and f"in span {loop.span_id}",
        wording.EVIDENCE.get(loop.evidence),
    ]
    return {
        "title": f"{advice.title}.",
        "pattern": loop.pattern,
        "reason": f"{loop.reason} {wording.length(loop)}",
        "nextStep": f"Next step: {advice.next_step}" if run.open else None,
        "place": ", ".join(filter(None, place)),
        "content": [
            (label, text) if len(text) < LONGEST_EXCERPT else (f"{label}, first {len(text):,} characters", f"{text}…")
            for label, text in wording.content(loop).items()
        ],
    }


def _last_step(strip: Strip) -> str:
    seconds = round(time.time() - strip.last_time / 1e9)
    ago = f"{wording.duration(seconds)} ago" if seconds > 0 else "just now"
    return f"Last {strip.unit} {ago}, at {_utc(strip.last_time)}"


def _utc(nanoseconds: int) -> str:
    return f"{datetime.fromtimestamp(nanoseconds // 10**9, UTC):%Y-%m-%d %H:%M:%S} UTC"


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string(_asset("report.html"))


@cache
def _asset(name: str) -> str:
    return (resources.files(__package__) / "page" / name).read_text("utf-8")


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
