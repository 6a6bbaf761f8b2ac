"""When records arrive may delay a verdict, or lose one with a warning. It changes no count and makes no loop."""

import random

import pytest
from msgspec.structs import replace

from tests.dialects.test_coding_agents import as_sent
from tests.grouping.ways_in import audited, in_batches, served
from tests.support.data import DATA
from tests.support.traces import SECOND

RECORDINGS = sorted(DATA.glob("*/*/*.jsonl.gz"))
QUARTER_OF_AN_HOUR = 900 * SECOND


def stretched(records, length):
    first, last = min(record.start for record in records), max(record.end for record in records)

    def at(time):
        return first + (time - first) * length // max(last - first, 1)

    return [replace(record, start=at(record.start), end=at(record.end)) for record in records]


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_serve_counts_the_calls_that_audit_does_and_finds_no_other_loop(path):
    chance = random.Random(f"{path.parent.name}/{path.name}")
    for length in chance.randrange(5 * SECOND, QUARTER_OF_AN_HOUR // 4), QUARTER_OF_AN_HOUR:
        records = stretched([record for _, sent in as_sent(path) for record in sent], length)
        offline, live = audited(records), served(in_batches(records, chance))
        assert live.summary.tool_calls == offline.summary.tool_calls
        assert live.summary.loops <= offline.summary.loops
        assert live.summary.loops == offline.summary.loops or "late_spans" in {each.kind for each in live.warnings}
