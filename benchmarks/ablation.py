"""Switches off each row of the table of `balanced` in turn, and counts the verdicts that then go wrong.

    python benchmarks/ablation.py [DATA_FOLDER]

It judges the scenarios of the tests, and the labelled runs of the sources that were studied. A row earns its place if a
real run needs it, or two unrelated scenarios do. Exits 1 if some row does not. The last row of each case takes what is
left, so it cannot be switched off. These runs have no conversations, so the rows for requests are left to the tests.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1]))

from runs import SECONDS_PER_TURN, Run, by_user_message, is_set_aside, read_labelled

from otel_loop_guard.guard.detector import Detector
from otel_loop_guard.guard.digests import recorded_call
from otel_loop_guard.guard.findings import Pattern
from otel_loop_guard.guard.options import Policy
from otel_loop_guard.guard.steps import ToolCall
from otel_loop_guard.guard.table import TABLE, Case
from tests.guard.healthy import HEALTHY
from tests.guard.loops import LOOPS, WITHOUT_RESULTS
from tests.support.data import records

POLICY = Policy({})
Turn = list[tuple[ToolCall, float]]


class Example(NamedTuple):
    family: str
    """Variants of one scenario, in other languages or wrappers, are one family."""
    is_real: bool
    messages: list[list[Turn]]
    flag_between: tuple[float, float] | None
    """It is a loop that must be flagged between these calls. `None` stands for a healthy run."""


def digested(tool: str, args: object, result: object, failed: object) -> ToolCall:
    text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
    return recorded_call(POLICY, POLICY.for_tool(tool), json.dumps(args, ensure_ascii=False), text, bool(failed))


def messages_of(run: Run) -> list[list[Turn]]:
    return [
        [
            [(digested(s["tool"], s["args"], s["result"], s["error"]), SECONDS_PER_TURN * turn) for s in batch]
            for turn, batch in groupby(steps, lambda step: step["turn"])
        ]
        for steps in by_user_message(run)
    ]


def scenarios() -> Iterator[Example]:
    for name, scenario in (HEALTHY | LOOPS | WITHOUT_RESULTS).items():
        clock, turns = 0.0, []
        for turn in scenario:
            steps = turn if type(turn) is list else [turn]
            clock += steps[0].pause
            turns.append([(digested(step.tool, step.args, step.result, step.error), clock) for step in steps])
        yield Example(name.partition(":")[0], False, [turns], None if name in HEALTHY else (1, float("inf")))
    for case in records("cases.jsonl.gz"):
        if not {"arguable", "needs_config"} & case.keys():
            between = (case["loop_from"], case["flag_by"]) if case["expect"] == "loop" else None
            yield Example(case["id"], False, messages_of(case), between)


def real_runs(folder: Path) -> Iterator[Example]:
    for run in read_labelled(folder):
        if run["label"] in ("loop", "clean") and not is_set_aside(run):
            between = (run["from"], float("inf")) if run["label"] == "loop" else None
            yield Example(run["id"], True, messages_of(run), between)


def judge(example: Example) -> tuple[bool, set[str]]:
    """Whether the verdict is right, and the rows that had a part in it."""
    number, flags, rows = 0, [], set()
    for turns in example.messages:
        detector = Detector(POLICY)
        for turn in turns:
            for call, at in turn:
                number += 1
                finding = detector.after(call, at)
                rows.add(detector.last.row)
                if finding and finding.pattern is not Pattern.STILL_LOOPING:
                    flags.append(number)
            if detector.close_turn():
                flags.append(number)
    if example.flag_between is None:
        return not flags, rows
    first, last = example.flag_between
    return any(first <= flag <= last for flag in flags), rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?", help="the folder of runs and labels that runs.py describes")
    folder = parser.parse_args().data
    examples = [*scenarios(), *(real_runs(folder) if folder else ())]
    right = [(example, rows) for example in examples for is_right, rows in [judge(example)] if is_right]

    print("| Without the row | Real runs that go wrong | Scenarios that go wrong |\n|---|---|---|")
    all_needed = True
    for case, rows in TABLE.items():
        for row in () if case is Case.SAME_REQUEST else rows[:-1]:
            TABLE[case] = tuple(other for other in rows if other is not row)
            wrong = [example for example, used in right if row.name in used and not judge(example)[0]]
            real = sum(example.is_real for example in wrong)
            families = len({example.family for example in wrong if not example.is_real})
            print(f"| {row.name} | {real} | {families} |", flush=True)
            all_needed &= real > 0 or families > 1
        TABLE[case] = rows
    return int(not all_needed)


if __name__ == "__main__":
    sys.exit(main())
