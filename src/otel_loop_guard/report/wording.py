"""The words that the text and HTML reports share."""

from datetime import UTC, datetime
from typing import Literal, NamedTuple

from otel_loop_guard.guard.decision import Code
from otel_loop_guard.report.findings import FoundLoop, FoundRun
from otel_loop_guard.report.model import Reception, Release, Report, Waste

LEVELS = {"model": "model calls", "agent": "between agents", "request": "across requests"}
EVIDENCE = {
    "exact": "on exact repeats",
    "similar": "on repeats that are alike, but not equal",
    "arguments_only": "on arguments alone, since results are unknown",
}


class Advice(NamedTuple):
    title: str
    next_step: str


_ADVICE = {
    Code.ERROR_LOOP: Advice(
        "Same error again and again",
        "Read the error in the trace. Fix its cause, or have the tool say what to do instead of retrying.",
    ),
    Code.STAGNANT_RESULT: Advice(
        "Same call, same result",
        "See why the result does not satisfy the agent, and let it give up. If it polls on purpose, set the tool's "
        "wait option.",
    ),
    Code.CYCLE_DETECTED: Advice(
        "Going round a cycle",
        "Look for steps that undo each other or instructions that conflict, and tell the agent when to stop and ask.",
    ),
    Code.REPEATED_CALL: Advice(
        "Same call repeated",
        "Check that the result reaches the model. If the trace has no results, record them: this may be polling.",
    ),
    Code.NO_PROGRESS: Advice(
        "Nothing new",
        "See what the agent was trying for. Give it a tool or a hint that gets there, or tell it when to stop.",
    ),
}
_ADVICE_ABOVE_TOOLS = {
    "model": Advice(
        "Same request to the model",
        "See what the code does with the model's answer. Limit the retries, or change the request between them.",
    ),
    "agent": Advice(
        "Agents redo the same work",
        "See why the answer is not accepted, or the task is passed back. Give one agent a rule for when to stop.",
    ),
    "request": Advice(
        "The same request keeps coming",
        "See what starts it: a queue's retries, a timer or another bot. Limit the retries, or cancel the job.",
    ),
}


def advice(loop: FoundLoop) -> Advice:
    return _ADVICE_ABOVE_TOOLS.get(loop.level) or _ADVICE[loop.code]


class Verdict(NamedTuple):
    tone: Literal["looping", "unsure", "clean"]
    headline: str
    detail: str


def verdict(report: Report) -> Verdict:
    """The headline is "No loops found" only if every record was read and every call could be checked."""
    totals = report.findings.summary
    calls = count(totals.tool_calls, "tool call")
    if totals.looping_runs:
        looping, requests = looped(report)
        headline = f"{looping:,} of {count(requests, report.unit)} looped"
        if report.is_live:
            headline += f", {report.still_looping:,} still looping"
        share = percent(totals.wasted_calls, totals.tool_calls)
        wasted = f"{totals.wasted_calls:,} of {calls} ({share}), " if totals.wasted_calls else ""
        return Verdict("looping", headline, f"{count(totals.loops, 'loop')} wasted {wasted}{waste(report.waste)}.")
    if not totals.spans:
        return Verdict("unsure", *_why_nothing_is_checked(report.reception))
    rounds = sum(release.rounds for release in report.releases)
    if not (totals.tool_calls or rounds):
        return Verdict("unsure", "Nothing could be checked", "The telemetry holds no tool call that can be recognised.")
    if totals.calls_without_content == totals.tool_calls and not rounds:
        return Verdict("unsure", "Loops could not be checked for", f"Arguments are recorded for none of {calls}.")
    checked = {f"{calls} in {count(totals.runs, 'run')}": totals.tool_calls, count(rounds, "agent round"): rounds}
    scope = " and ".join(words for words, number in checked.items() if number)
    if totals.skipped_records or any(caveat.kind != "skipped_file" for caveat in report.findings.warnings):
        return Verdict("unsure", "The check is incomplete", f"What could be seen of {scope} does not show a loop.")
    return Verdict("clean", "No loops found", f"Checked {scope}.")


def _why_nothing_is_checked(reception: Reception | None) -> tuple[str, str]:
    if reception is None:
        return "Nothing has been checked yet", "No telemetry of an agent has been judged so far."
    if reception.waiting:
        wait = f"Each waits {duration(reception.settle_seconds)} for those around it, and is then judged."
        return f"{count(reception.waiting, 'record')} waiting to be judged", wait
    if reception.refused or reception.left_out:
        return "What was sent has been refused", "The causes are below."
    if reception.received:
        return "Nothing could be checked", "The telemetry holds no tool call that can be recognised."
    return "Nothing has been received yet", "No exporter has sent a record here since serve started."


def looped(report: Report) -> tuple[int, int]:
    """Gives how many requests looped, and of how many."""
    return sum(row.looping_requests for row in report.releases), sum(row.requests for row in report.releases)


def length(loop: FoundLoop) -> str:
    """A loop's reason tells only of the steps up to the one at which it was flagged."""
    unit = {"tool": "call", "request": "request"}.get(loop.level, "round")
    return f"The loop took {count(loop.calls, unit)} in all."


def content(loop: FoundLoop) -> dict[str, str]:
    """Gives what there is to show under `include_content`, by label."""
    failed = loop.detail.failed_call
    shown = {"arguments": loop.arguments, "result": loop.result}
    if failed and failed.tool != loop.tool and (failed.arguments or failed.result):
        shown = {"failing": failed.tool, "arguments": failed.arguments, "result": failed.result}
    elif failed and failed.result:
        shown = {"arguments": failed.arguments, "result": failed.result}
    return {label: text for label, text in shown.items() if text is not None}


def steps(wasted: Waste) -> str:
    """For a column of wasted calls. Agents that only hand a task back and forth waste rounds, and no calls."""
    if not wasted.rounds:
        return f"{wasted.calls:,}"
    return (f"{wasted.calls:,} + " if wasted.calls else "") + count(wasted.rounds, "round")


def outcome(run: FoundRun) -> str:
    if run.open and run.outcome == "stuck":
        return "looping"
    return run.outcome


def about(run: FoundRun) -> dict[str, str]:
    """Who ran it, as far as the telemetry says."""
    facts = {
        "release": run.version,
        "environment": run.environment,
        "model": run.model,
        "conversation": run.conversation_id,
        "user": run.user_id,
    }
    return {label: value for label, value in facts.items() if value}


def over_budget(report: Report) -> str | None:
    runs = sum(run.budget_exhausted for run in report.findings.runs)
    return f"{count(runs, 'run')} went over the budget of tool calls." if runs else None


def release_cells(release: Release) -> tuple[str, ...]:
    """A row of the table of releases."""
    resource, looping, requests = release.resource, release.looping_requests, release.requests
    share = f"{looping:,} of {requests:,} ({percent(looping, requests)})" if requests else "-"
    wasted = (steps(release.waste), money(release.waste)) if release.loops else ("-", "-")
    return resource.service, resource.version or "-", resource.environment or "-", share, *wasted, _checked(release)


def _checked(release: Release) -> str:
    if not release.has_steps:
        return "no tool calls"
    if release.without_arguments == release.tool_calls > 0:
        return "no arguments"
    if release.without_arguments:
        return f"{percent(release.tool_calls - release.without_arguments, release.tool_calls)} of calls"
    return "without some results" if release.without_results else "yes"


def extent(report: Report) -> str:
    totals = report.findings.summary
    parts = [count(totals.spans, "record") + (f" in {count(totals.traces, 'trace')}" if totals.traces else "")]
    if report.period:
        first, last = (f"{datetime.fromtimestamp(time // 10**9, UTC):%Y-%m-%d %H:%M}" for time in report.period)
        parts.append(f"{first} UTC" if first == last else f"{first} to {last.removeprefix(first[:11])} UTC")
    if totals.skipped_records:
        parts.append(f"{totals.skipped_records:,} skipped")
    return ", ".join(parts)


def waste(wasted: Waste) -> str:
    """What the telemetry does not record is left out, since it is unknown and not zero."""
    parts = [f"{duration(wasted.seconds)} of tool time"] if wasted.seconds or not wasted.model_seconds else []
    if wasted.model_seconds:
        parts.append(f"{duration(wasted.model_seconds)} of model time")
    if wasted.tokens:
        parts.append(count(wasted.tokens, "token"))
    if wasted.dollars:
        parts.append(money(wasted))
    return " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))


def money(wasted: Waste) -> str:
    if not wasted.unpriced:
        return dollars(wasted.dollars)
    return f"{dollars(wasted.dollars)} or more" if wasted.dollars else "unknown"


def dollars(amount: float) -> str:
    if 0 < amount < 0.0001:
        return "under $0.0001"
    return f"${amount:.1g}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def one_line(content: str, longest: int) -> str:
    """Escapes control characters, so that recorded content cannot send commands to a terminal or begin a new line."""
    start = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in content[:longest])
    return start + ("..." if len(content) > longest else "")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(part: int, whole: int) -> str:
    share = 100 * part / whole if whole else 0
    if 0 < share < 0.1:
        return "under 0.1%"
    return f"{share:.0f}%" if 10 <= share <= 99 else f"{share:.1f}%".replace(".0%", "%")


def duration(seconds: float) -> str:
    for unit, size, least in (("h", 3600, 2), ("min", 60, 2), ("s", 1, 1)):
        if seconds >= least * size:
            return f"{seconds / size:,.1f} {unit}".replace(".0 ", " ")
    return f"{seconds * 1000:.0f} ms"
