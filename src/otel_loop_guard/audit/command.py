"""The `audit` command."""

import argparse
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path

from otel_loop_guard.audit import losses
from otel_loop_guard.audit.explain import Explanation
from otel_loop_guard.audit.inputs import files
from otel_loop_guard.audit.judging import judge
from otel_loop_guard.audit.output import destination, tell
from otel_loop_guard.audit.progress import ProgressBar
from otel_loop_guard.audit.reader import Reader
from otel_loop_guard.audit.sections import Names
from otel_loop_guard.config import Settings
from otel_loop_guard.report import json, wording
from otel_loop_guard.report.collector import Collector
from otel_loop_guard.report.model import ORDERS, Report
from otel_loop_guard.runs.events import RunEvent

SUMMARY = "find the loops in trace files"

_FORMATS_BY_SUFFIX = {".json": "json", ".html": "html", ".htm": "html"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="a file of spans or OTLP logs, a folder of them, or - for standard input; the format is recognised",
    )
    parser.add_argument(
        "--format", choices=("text", "json", "html"), help="text, unless the output file ends in .json or .html"
    )
    parser.add_argument("--output", metavar="FILE", help="write the report here, not to standard output")
    parser.add_argument("--all-runs", action="store_true", help="list clean runs too")
    parser.add_argument(
        "--sort", choices=ORDERS, help="which waste makes a loop the worst (default: money where known, else calls)"
    )
    parser.add_argument(
        "--explain",
        metavar="ID",
        help="in place of the report, say how each step of a trace or conversation was judged",
    )
    parser.add_argument("--fail-on-loop", action="store_true", help="exit 1 if there is a loop")
    parser.add_argument(
        "--fail-on-blind", action="store_true", help="exit 3 if some service or agent could not be checked"
    )


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    with suppress(MemoryError):
        return _run(arguments, settings)
    # The message is made only here, where the memory that the failed audit held is free again.
    raise ValueError(
        "ran out of memory, so there is no report. The largest record and the largest trace must each fit in memory: "
        "allow more, or audit fewer spans at a time"
    )


def _run(arguments: argparse.Namespace, settings: Settings) -> int:
    output = None if arguments.output in (None, "-") else Path(arguments.output)
    form = arguments.format or _FORMATS_BY_SUFFIX.get(output.suffix.lower() if output else "", "text")
    explanation = None if arguments.explain is None else Explanation(arguments.explain)
    if explanation and form != "text":
        raise ValueError("--explain writes only text; leave out --format, and any output file that is .json or .html")
    inputs = files.find(arguments.paths)
    with destination(output) as file:
        collector = Collector(all_runs=arguments.all_runs, strips=form == "html")
        reader, report = _audit(inputs, settings, collector, explanation)
        report.sort = arguments.sort
        if output and output.exists() and any(path.samefile(output) for path in reader.paths_used):
            raise ValueError(f"{output} holds traces that were just read; give --output another name")
        file.write(explanation.render() if explanation else _render(report, form, arguments.all_runs, output is None))
    if output:
        tell(f"{wording.verdict(report).headline}. The report is in {output}")
    if output or explanation or form != "text":
        for message in report.warnings:
            tell(f"otel-loop-guard: warning: {message}")
    if arguments.fail_on_loop and report.findings.summary.loops:
        return 1
    return 3 if arguments.fail_on_blind and report.is_blind else 0


def _audit(
    inputs: list[files.TraceFile], settings: Settings, collector: Collector, explanation: Explanation | None
) -> tuple[Reader, Report]:
    names = Names()

    def listen(event: RunEvent) -> None:
        collector.on_event(event)
        names.on_event(event)
        if explanation:
            explanation.on_event(event)

    sizes = [file.size for file in inputs if file.size is not None]
    with closing(ProgressBar(sum(sizes) if len(sizes) == len(inputs) else None)) as bar:
        reader = Reader(inputs, bar.read)
        try:
            extent = judge(reader, settings, listen, on_unreadable=reader.skip_span, on_judged=bar.judged)
        except sqlite3.Error as error:
            raise ValueError(f"cannot use a temporary file ({error}); set TMPDIR to a folder with room") from None
    if not extent.records:
        why = "".join(f" {caveat.message}" for caveat in reader.skipped_records.listed[:1])
        raise ValueError(f"the input holds no span that could be read, and no log record of a known agent.{why}")
    report = collector.report(settings.trace_url)
    report.findings.summary.spans, report.findings.summary.traces = extent
    losses.add_to(report, reader.skipped_records, reader.skipped_files)
    for caveat in reader.pages.caveats():
        report.findings.warnings.append(caveat)
        report.warnings.append(caveat.message)
    names.warn_of_unmatched(settings, report)
    return reader, report


def _render(report: Report, form: str, all_runs: bool, to_stdout: bool) -> bytes:
    """The libraries for text and for HTML are slow to load, so each is loaded only for its form."""
    if form == "html":
        from otel_loop_guard.report import html

        return html.render(report)
    if form == "text":
        from otel_loop_guard.audit import text

        return text.render(report, all_runs, sys.stdout if to_stdout else None)
    return json.render(report)
