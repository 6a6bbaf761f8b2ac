import gzip
import json
import os
from pathlib import Path

import pytest

DATA = Path(__file__).parents[1] / "data"


def records(name):
    with gzip.open(DATA / name, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def third_party(name):
    """A folder of data that is not ours to commit."""
    if not (root := os.environ.get("LOOP_GUARD_TEST_DATA")):
        pytest.skip("LOOP_GUARD_TEST_DATA does not name a folder of third-party traces")
    return Path(root, name)
