"""The share of runs that each detector flags, among runs that were solved and runs that hit their limit.

    python benchmarks/accuracy.py RUNS_FOLDER

The outcome is a proxy: some solved runs really loop, and many that hit their limit do not. Exits 1 if
`balanced` misses a target.
"""

import argparse
import logging
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from detectors import PEERS, Detector, ours
from opentelemetry.sdk.trace import TracerProvider
from runs import Run, Step, by_user_message, read_runs
from traffic import play

from otel_loop_guard import Decision, LoopGuardSpanProcessor

GROUPS: dict[str, Callable[[Run], bool]] = {
    "Solved": lambda run: run["success"],
    "Solved, 30+ calls": lambda run: run["success"] and len(run["steps"]) >= 30,
    "Hit their limit": lambda run: run["hit_limit"],
    "The same without intercode": lambda run: run["hit_limit"] and run["source"] != "intercode",
}
TARGETS = dict(zip(GROUPS, [(0, 0.01), (0, 0.035), (0.82, 1), (0.62, 1)], strict=True))


def from_spans() -> Detector:
    decisions: list[Decision] = []
    provider = TracerProvider()
    provider.add_span_processor(LoopGuardSpanProcessor(on_decision=decisions.append))

    def detect(steps: list[Step]) -> Iterator[bool]:
        decisions.clear()
        play(provider.get_tracer("benchmark"), steps)
        return (not decision.allowed for decision in decisions)

    return detect


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", type=Path, help="a folder of runs, in the format that runs.py describes")
    runs = read_runs(parser.parse_args().runs)
    logging.disable()
    groups = {name: [n for n, run in enumerate(runs) if belongs(run)] for name, belongs in GROUPS.items()}
    groups = {name: members for name, members in groups.items() if members}
    print("| Detector |", " | ".join(f"{name} ({len(members):,})" for name, members in groups.items()), "|")
    print("|---" * (len(groups) + 1) + "|")
    shares = {}
    for name, detector in {"balanced": from_spans(), "strict": partial(ours, preset="strict"), **PEERS}.items():
        flagged = [any(any(detector(steps)) for steps in by_user_message(run)) for run in runs]
        shares[name] = {group: statistics.mean(flagged[n] for n in members) for group, members in groups.items()}
        print(f"| {name} |", " | ".join(f"{share:.1%}" for share in shares[name].values()), "|")
    return int(not all(TARGETS[group][0] <= share <= TARGETS[group][1] for group, share in shares["balanced"].items()))


if __name__ == "__main__":
    sys.exit(main())
