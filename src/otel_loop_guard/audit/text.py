"""The text report."""

import io
from collections.abc import Iterator
from typing import TextIO

from rich.cells import cell_len
from rich.text import Text

from otel_loop_guard.audit.terminal import console_for
from otel_loop_guard.report import wording
from otel_loop_guard.report.findings import FoundRun
from otel_loop_guard.report.model import Release, Report
from otel_loop_guard.report.offenders import Offender, offenders, releases
from otel_loop_guard.report.wording import count

_MOST_OFFENDERS = 20
_MOST_RELEASES = 20
_MOST_TRACES = 3
_LONGEST_EXCERPT = 300
_LABEL_WIDTH = 11
_WIDEST_COLUMN = 40
"""A longer name shifts only its own row of the table."""
_TONES = {"looping": "bold red", "unsure": "bold yellow", "clean": "bold green"}

_Line = tuple[Text, Text]
"""A lead, and text that wraps beside it."""
_BLANK = Text(), Text()


def render(report: Report, all_runs: bool, stdout: TextIO | None) -> bytes:
    """Lines are wrapped only on a terminal, so that in a pipe each fact stays on one line."""
    out = stdout or io.StringIO()
    console = console_for(out)
    lines: list[Text] = []
    for lead, text in _lines(report, all_runs):
        width = max(40, min(console.width, 120) - len(lead))
        parts = text.wrap(console, width) if out.isatty() and not text.no_wrap else [text]
        for number, part in enumerate(parts):
            part.rstrip()
            lines.append(Text.assemble(" " * len(lead) if number else lead, part))
    with console.capture() as captured:
        console.print(*lines, sep="\n", soft_wrap=True)
    return captured.get().encode(out.encoding or "utf-8", "backslashreplace")


def _lines(report: Report, all_runs: bool) -> Iterator[_Line]:
    findings, verdict = report.findings, wording.verdict(report)
    yield _plain(f"{verdict.headline}.", _TONES[verdict.tone])
    yield _plain(verdict.detail)
    if over_budget := wording.over_budget(report):
        yield _plain(over_budget, "yellow")
    if report.warnings and findings.summary.loops:
        yield _plain(
            f"Not everything could be seen: see {count(len(report.warnings), 'warning')} at the end.", "yellow"
        )
    yield _plain(f"Read {wording.extent(report)}.", "dim")

    if rows := releases(report):
        yield _BLANK
        yield from _table(rows if all_runs else rows[:_MOST_RELEASES], report.unit)
        if not all_runs and (more := len(rows[_MOST_RELEASES:])):
            yield _plain(f"and {more:,} more. See them with --all-runs or --format html.", "dim")

    ranked = offenders(report)
    shown = ranked if all_runs else ranked[:_MOST_OFFENDERS]
    for rank, offender in enumerate(shown, 1):
        yield _BLANK
        yield from _offender(rank, offender, report)
    if rest := ranked[len(shown) :]:
        wasted = count(sum(offender.waste.calls for offender in rest), "call")
        yield _BLANK
        yield _plain(f"{count(len(rest), 'more pattern')} wasted {wasted}. See them with --all-runs or --format html.")

    if listed := [run for run in findings.runs if all_runs or run.budget_exhausted]:
        yield _BLANK
        yield _plain("All runs" if all_runs else "Runs over budget", "bold")
        yield from map(_run, listed if all_runs else listed[:_MOST_OFFENDERS])

    if report.warnings:
        yield _BLANK
    for message in report.warnings:
        yield Text("Warning: ", "bold yellow"), Text(message)


def _table(rows: list[Release], unit: str) -> Iterator[_Line]:
    heading = "Service", "Release", "Environment", f"{unit.title()}s that looped", "Wasted calls", "Money", "Checked"
    cells = [heading, *map(wording.release_cells, rows)]
    widths = [max(n for n in map(cell_len, column) if n <= _WIDEST_COLUMN) for column in zip(*cells, strict=True)]
    for row in cells:
        line = "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        yield Text(), Text(line, "dim" if row is heading else "", no_wrap=True)


def _offender(rank: int, offender: Offender, report: Report) -> Iterator[_Line]:
    worst, wasted, runs = offender.worst, offender.waste, offender.runs
    advice = wording.advice(worst)
    yield (
        Text(f"{rank}. ", "bold"),
        Text.assemble((offender.agent, "bold"), f" in {offender.service}: ", (worst.pattern, "bold cyan")),
    )
    evidence = "" if worst.evidence == "exact" else f", {wording.EVIDENCE[worst.evidence]}"
    yield _field("Loop", Text.assemble(f"{advice.title} (", (offender.code.value, "red"), ")", evidence))
    stuck = sum(run.outcome == "stuck" for run in runs)
    ending = f", of which {stuck:,} ended stuck" if stuck else ", which recovered"
    yield _field("Seen", Text(f"{count(len(offender.loops), 'time')} in {count(len(runs), 'run')}{ending}"))
    steps = [count(number, noun) for noun, number in (("call", wasted.calls), ("round", wasted.rounds)) if number]
    yield _field("Wasted", Text(", ".join([*steps, wording.waste(wasted)])))
    yield _field("Worst case", Text(f"{worst.reason} {wording.length(worst)}"))
    if about := wording.about(offender.loops[0][0]):
        yield _field("", Text(", ".join(map(" ".join, about.items())), "dim"))
    for label, content in wording.content(worst).items():
        yield _field(label.title(), Text(wording.one_line(content, _LONGEST_EXCERPT)))
    for number, (run, loop) in enumerate(offender.loops[:_MOST_TRACES]):
        notes = {f"span {loop.span_id}": loop.span_id, f"{loop.wasted_calls:,} wasted": loop.wasted_calls}
        place = Text(report.link(run.trace_id) or _where(run), no_wrap=True)
        place.append(" " + ", ".join(note for note, value in notes.items() if value), "dim")
        yield _field("" if number else "Traces", place)
    if (more := len(offender.loops) - _MOST_TRACES) > 0:
        yield _field("", Text(f"and {more:,} more", "dim"))
    yield _field("Next step", Text(advice.next_step))


def _run(run: FoundRun) -> _Line:
    notes = [count(run.tool_calls, "call"), *dict.fromkeys(loop.code.value for loop in run.loops)]
    if run.calls_without_content:
        notes.append(f"{run.calls_without_content:,} without arguments")
    if run.budget_exhausted:
        notes.append("over budget")
    about = f"{wording.outcome(run):<9}  {run.agent} in {run.service}: {', '.join(notes)}"
    return Text(f"{_where(run):<32}  "), Text(about)


def _where(run: FoundRun) -> str:
    return run.trace_id or (f"conversation {run.conversation_id}" if run.conversation_id else "no trace")


def _plain(text: str, style: str = "") -> _Line:
    return Text(), Text(text, style)


def _field(label: str, value: Text) -> _Line:
    return Text(f"   {label:<{_LABEL_WIDTH}} ", "dim"), value
