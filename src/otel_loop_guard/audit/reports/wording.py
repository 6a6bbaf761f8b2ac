"""The words that the text and HTML reports share."""

from datetime import UTC, datetime
from typing import Literal, NamedTuple

from otel_loop_guard.audit.findings import Caveat, Findings, FoundRun
from otel_loop_guard.guard.decision import Code

_MOST_SKIPS_SHOWN = 10


class Advice(NamedTuple):
    title: str
    next_step: str


ADVICE = {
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


class Verdict(NamedTuple):
    tone: Literal["looping", "unsure", "clean"]
    headline: str
    detail: str


def verdict(findings: Findings) -> Verdict:
    """Only an audit that saw everything says that there are no loops."""
    totals = findings.summary
    calls = count(totals.tool_calls, "tool call")
    if totals.looping_runs:
        headline = f"{totals.looping_runs:,} of {count(totals.runs, 'run')} looped"
        cost = waste(totals.wasted_seconds, totals.wasted_tokens)
        share = percent(totals.wasted_calls, totals.tool_calls)
        detail = f"{count(totals.loops, 'loop')} wasted {totals.wasted_calls:,} of {calls} ({share}), {cost}."
        return Verdict("looping", headline, detail)
    if not totals.tool_calls:
        return Verdict("unsure", "Nothing could be checked", "These traces hold no tool calls that can be recognised.")
    if totals.calls_without_content == totals.tool_calls:
        return Verdict("unsure", "Loops could not be checked for", f"Arguments are recorded for none of {calls}.")
    scope = f"{calls} in {count(totals.runs, 'run')}"
    if totals.skipped_records or any(caveat.kind != "skipped_file" for caveat in findings.warnings):
        return Verdict("unsure", "The check is incomplete", f"What could be seen of {scope} does not show a loop.")
    return Verdict("clean", "No loops found", f"Checked {scope}.")


def outcome(run: FoundRun) -> str:
    return "unchecked" if run.outcome == "clean" and run.calls_without_content == run.tool_calls else run.outcome


def over_budget(findings: Findings) -> str | None:
    runs = sum(run.budget_exhausted for run in findings.runs)
    return f"{count(runs, 'run')} went over the budget of tool calls." if runs else None


def warnings(caveats: list[Caveat]) -> list[str]:
    """The messages, without a flood of skipped records."""
    skips = [caveat for caveat in caveats if caveat.kind.startswith("skipped")]
    lines = [caveat.message for caveat in caveats if not caveat.kind.startswith("skipped")]
    lines += [f"Skipped {caveat.message}" for caveat in skips[:_MOST_SKIPS_SHOWN]]
    if len(skips) > _MOST_SKIPS_SHOWN:
        lines.append("More was skipped. The JSON report counts it all, and has a longer list.")
    return lines


def extent(findings: Findings, period: tuple[int, int] | None) -> str:
    totals = findings.summary
    parts = [f"{count(totals.spans, 'span')} in {count(totals.traces, 'trace')}"]
    if period:
        first, last = (f"{datetime.fromtimestamp(time // 10**9, UTC):%Y-%m-%d %H:%M}" for time in period)
        parts.append(f"{first} UTC" if first == last else f"{first} to {last.removeprefix(first[:11])} UTC")
    if totals.skipped_records:
        parts.append(f"{count(totals.skipped_records, 'record')} skipped")
    return ", ".join(parts)


def waste(seconds: float, tokens: int) -> str:
    """Spans without token counts are common, and do not mean that no tokens were spent."""
    time = f"{duration(seconds)} of tool time"
    return f"{time} and {count(tokens, 'token')}" if tokens else time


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
