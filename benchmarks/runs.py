"""Reads recorded agent runs: a folder of `*.jsonl.gz` files with one run on each line.

A run has `id`, `source`, `task`, `success`, `hit_limit` and `steps`. A step has `tool`, `args`, `result`, `error`, and
the numbers of its `turn` and `user_turn`. A label is a line of JSON with a run's `id`, the `label` "loop", "clean" or
"borderline", and for a loop the call that it runs `from`.

A data folder has three such folders: `runs`, `recent-runs` and `more-runs`. The labels of the first two are in its
`labels.jsonl`, and those of the third in `more-runs/labels.jsonl`.
"""

import gzip
import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Run = Step = dict[str, Any]

SECONDS_PER_TURN = 4
SET_ASIDE = ("repair-study", "tau2-airline", "terminus-open")
"""These sources, one from each folder, were neither read nor scored while the rules were drawn up."""


def read_runs(folder: Path) -> list[Run]:
    runs = []
    for path in sorted(folder.glob("*.jsonl.gz")):
        with gzip.open(path, "rt", encoding="utf-8") as lines:
            runs += [json.loads(line) for line in lines if line.strip()]
    return runs or sys.exit(f"{folder} holds no runs in *.jsonl.gz files")


def read_labels(path: Path) -> dict[str, dict[str, Any]]:
    return {label["id"]: label for label in map(json.loads, path.read_text(encoding="utf-8").splitlines())}


def read_labelled(data: Path) -> Iterator[Run]:
    """Every run of a data folder, with its `folder`, its `label` or `None`, and the call that a loop runs `from`."""
    labels = read_labels(data / "labels.jsonl") | read_labels(data / "more-runs" / "labels.jsonl")
    for folder in ("runs", "recent-runs", "more-runs"):
        for run in read_runs(data / folder):
            label = labels.get(run["id"], {})
            first = label["from"] if label.get("label") == "loop" else 1
            yield {**run, "folder": folder, "label": label.get("label"), "from": first}


def is_set_aside(run: Run) -> bool:
    return run["source"] in SET_ASIDE


def by_user_message(run: Run) -> Iterator[list[Step]]:
    return (list(steps) for _, steps in itertools.groupby(run["steps"], lambda step: step["user_turn"]))
