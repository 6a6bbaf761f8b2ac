"""The share of recorded runs that each detector flags.

    python benchmarks/accuracy.py DATA_FOLDER [--no-peers]

The first two tables go by labels. The third goes by each run's outcome, which is a proxy: some solved runs really loop,
and many that hit their limit do not. Exits 1 if `balanced` is more than three points worse in any group than
docs/accuracy.md says.
"""

import argparse
import logging
import re
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from detectors import PEERS, Detector, ours
from runs import Run, by_user_message, is_set_aside, read_labelled

MANUAL = Path(__file__).parents[1] / "docs" / "accuracy.md"
TOLERANCE = 0.03


class Group(NamedTuple):
    name: str
    has: Callable[[Run], bool]
    is_looping: bool = False
    """A good detector flags many of these runs, and few of any other group."""


def is_long_and_solved(run: Run) -> bool:
    return bool(run["success"]) and len(run["steps"]) >= 30


def labelled(label: str, *folders: str) -> Callable[[Run], bool]:
    return lambda run: run["label"] == label and run["folder"] in folders


SET_ASIDE = [
    Group("Look-alikes, set aside", lambda r: is_set_aside(r) and r["label"] == "clean"),
    Group("Loops, set aside", lambda r: is_set_aside(r) and r["label"] == "loop", is_looping=True),
]
BY_LABEL = [
    Group(
        "Recent, solved, 30+ calls",
        lambda r: r["folder"] == "recent-runs" and is_long_and_solved(r) and r["label"] in (None, "clean"),
    ),
    Group("Look-alikes", labelled("clean", "runs", "recent-runs")),
    Group("Loops", labelled("loop", "runs", "recent-runs"), is_looping=True),
    Group("Look-alikes, further harnesses", labelled("clean", "more-runs")),
    Group("Loops, further harnesses", labelled("loop", "more-runs"), is_looping=True),
]
BY_OUTCOME = [
    Group("Solved", lambda r: r["success"]),
    Group("Solved, 30+ calls", is_long_and_solved),
    Group("Hit their limit", lambda r: r["hit_limit"], is_looping=True),
    Group("The same without intercode", lambda r: r["hit_limit"] and r["source"] != "intercode", is_looping=True),
]
DETECTORS: dict[str, Detector] = {
    "balanced": partial(ours, preset="balanced"),
    "strict": partial(ours, preset="strict"),
    **PEERS,
}


def is_flagged(run: Run, detector: Detector) -> bool:
    """A labelled loop counts as found only if a flag comes at or after its first call."""
    calls = 0
    for steps in by_user_message(run):
        if any(flag and number >= run["from"] for number, flag in enumerate(detector(steps), calls + 1)):
            return True
        calls += len(steps)
    return False


def figures_in_the_manual() -> list[list[float]]:
    """Gives the row of `balanced` from each of the manual's three tables."""
    rows = re.findall(r"^\| \*\*balanced\*\* (.*)", MANUAL.read_text("utf-8"), re.MULTILINE)
    return [[float(figure) / 100 for figure in re.findall(r"([\d.]+)%", row)] for row in rows]


def print_table(groups: list[Group], runs: list[Run], detectors: list[str], figures: list[float]) -> bool:
    """Says whether `balanced` kept close to the manual's figure for every group."""
    members = {group: found for group in groups if (found := [run for run in runs if group.has(run)])}
    chosen = {run["id"]: run for found in members.values() for run in found}
    print("| Detector |", " | ".join(f"{group.name} ({len(found):,})" for group, found in members.items()), "|")
    print("|---" * (len(members) + 1) + "|")
    holds = True
    for name in detectors:
        flagged = {key: is_flagged(run, DETECTORS[name]) for key, run in chosen.items()}
        shares = {group: statistics.mean(flagged[run["id"]] for run in found) for group, found in members.items()}
        print(f"| {name} |", " | ".join(f"{share:.1%}" for share in shares.values()), "|", flush=True)
        for group, figure in zip(groups, figures, strict=True):
            if name == "balanced" and group in shares:
                worse_by = figure - shares[group] if group.is_looping else shares[group] - figure
                if worse_by > TOLERANCE:
                    print(f"{group.name}: {shares[group]:.1%}, where the manual says {figure:.1%}", file=sys.stderr)
                    holds = False
    print()
    return holds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of runs and labels that runs.py describes")
    parser.add_argument("--no-peers", action="store_true", help="measure only `balanced`")
    options = parser.parse_args()
    logging.disable()
    runs = [*read_labelled(options.data)]
    older = [{**run, "from": 1} for run in runs if run["folder"] == "runs"]
    detectors = ["balanced"] if options.no_peers else list(DETECTORS)
    tables = ((SET_ASIDE, runs), (BY_LABEL, runs), (BY_OUTCOME, older))
    holds = [
        print_table(groups, chosen, detectors, figures)
        for (groups, chosen), figures in zip(tables, figures_in_the_manual(), strict=True)
    ]
    return int(not all(holds))


if __name__ == "__main__":
    sys.exit(main())
