"""The `audit` command."""

import argparse
import gzip
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from otel_loop_guard.audit.judging import judge
from otel_loop_guard.config import Settings
from otel_loop_guard.otlp import from_json
from otel_loop_guard.otlp.span import RecordedSpan

SUMMARY = "find the loops in trace files"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="OTLP/JSON lines, plain or gzip")
    parser.add_argument("--format", choices=("json",), default="json")
    parser.add_argument("--all-runs", action="store_true", help="list clean runs too")
    parser.add_argument("--fail-on-loop", action="store_true", help="exit 1 if there is a loop")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    findings = judge(_spans(arguments.paths), settings, arguments.all_runs)
    sys.stdout.buffer.write(msgspec.json.encode(findings) + b"\n")
    return int(arguments.fail_on_loop and findings.summary.loops > 0)


def _spans(paths: list[Path]) -> Iterator[RecordedSpan]:
    for path in paths:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as lines:
            for line in lines:
                yield from from_json.read_request(from_json.load_json(line)).spans
