"""Healthy runs stay clean however they are composed, and one looping run among them is one loop, by every way in."""

import random

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from otel_loop_guard.otlp.from_protobuf import read_spans
from tests.grouping.compositions import ARRANGEMENTS, HEALTHY, PARENTS, STUCK, STYLES, Stage
from tests.grouping.ways_in import audited, in_batches, served
from tests.support.rig import Rig


def calls_and_loops(arrangement, parent, scripts, chance):
    """Gives the number of calls that were made, and what each way in found."""
    rig = Rig()
    stage = Stage(rig.provider, chance)
    stage.play(arrangement, parent, scripts)
    rig.processor.shutdown()
    assert rig.total("loop_guard.errors") == 0
    records = read_spans(encode_spans(rig.spans()).SerializeToString()).records
    found = {"processor": (rig.total("loop_guard.tool_calls"), rig.total("loop_guard.loops"))}
    for way, findings in ("audit", audited(records)), ("serve", served(in_batches(records, chance))):
        found[way] = findings.summary.tool_calls, findings.summary.loops
    return stage.calls, found


@pytest.mark.parametrize("loops", [0, 1])
@pytest.mark.parametrize("parent", PARENTS)
@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
def test_each_call_counts_once_and_only_the_stuck_run_loops(arrangement, parent, loops):
    for seed, style in enumerate([*STYLES, None, None, None, None]):
        chance = random.Random(f"{arrangement} {parent} {seed}")
        scripts = [(style or chance.choice(STYLES), HEALTHY) for _ in range(6)]
        if loops:
            scripts.insert(chance.randrange(7), (style or chance.choice(STYLES), STUCK))
        calls, found = calls_and_loops(arrangement, parent, scripts, chance)
        assert found == dict.fromkeys(found, (calls, loops)), (seed, [each for each, _ in scripts])
