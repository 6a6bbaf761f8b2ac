"""What `audit` costs on a file of OTLP/JSON lines, and on ten times as much.

    python benchmarks/audit_scale.py traces.jsonl

Each figure is of a whole process, start-up included, and all come from this one run. Bytecode is cached, as it is
for an installed package. Exits 1 if a target is missed.
It needs a Unix, and temporary space for ten copies of the file.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

COPIES = 10
MOST_TIMES_JSON = 17
MOST_GROWTH = 12
MOST_MEGABYTES = 500

_BARE_JSON = "import json, sys\nfor line in open(sys.argv[1], encoding='utf-8'): json.loads(line)"
_TRACE_ID = re.compile(rb'("traceId": ?")([0-9a-fA-F]{2})')


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def measure(*arguments: str | Path) -> Usage:
    """The CPU time and peak memory of Python with these arguments."""
    with subprocess.Popen([sys.executable, *arguments], stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"this failed: python {' '.join(map(str, arguments))}")
    return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)


def audit(traces: Path, report: Path) -> Usage:
    return measure("-m", "otel_loop_guard", "audit", traces, "--output", report)


def spans_in(report: Path) -> int:
    return int(re.findall(r"Read ([\d,]+) record", report.read_text("utf-8"))[0].replace(",", ""))


def multiply(source: Path, target: Path) -> None:
    """Each copy gets trace ids of its own, or its spans would count as duplicates."""
    with target.open("wb") as out:
        for copy in range(COPIES):
            with source.open("rb") as lines:
                for line in lines:
                    line = _TRACE_ID.sub(lambda found, n=copy: b"%b%02x" % (found[1], int(found[2], 16) ^ n), line)
                    out.write(line.rstrip() + b"\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("traces", type=Path, help="uncompressed OTLP/JSON lines with ids in hex")
    parser.add_argument("--repeats", type=int, default=5, help="of the short measurements, whose best is taken")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(PYTHONPYCACHEPREFIX=folder, PYTHONDONTWRITEBYTECODE="")
        report, larger = Path(folder, "report.txt"), Path(folder, "larger.jsonl")
        pairs = [
            (measure("-c", _BARE_JSON, arguments.traces), audit(arguments.traces, report))
            for _ in range(arguments.repeats)
        ]
        bare, once = map(min, zip(*pairs, strict=True))
        spans = spans_in(report)
        multiply(arguments.traces, larger)
        tenfold = audit(larger, report)
        if (seen := spans_in(report)) != COPIES * spans:
            sys.exit(f"the larger file should have {COPIES * spans:,} distinct spans, and has {seen:,}")

    times_json, growth = once.seconds / bare.seconds, tenfold.seconds / once.seconds
    print(f"{arguments.traces.stat().st_size / 1e6:,.0f} MB, {spans:,} spans")
    for name, usage in (("json.loads of each line", bare), ("audit", once), (f"audit of {COPIES} times that", tenfold)):
        print(f"{name:<24}{usage.seconds:7.2f} s CPU {usage.megabytes:5.0f} MB")
    print(
        f"audit takes {times_json:.1f}x json.loads (<={MOST_TIMES_JSON}); {COPIES}x the input takes {growth:.1f}x the "
        f"time (<={MOST_GROWTH}) and {tenfold.megabytes:.0f} MB (<{MOST_MEGABYTES})"
    )
    return int(times_json > MOST_TIMES_JSON or growth > MOST_GROWTH or tenfold.megabytes >= MOST_MEGABYTES)


if __name__ == "__main__":
    sys.exit(main())
