import gc
import json
import os
import sys
import tracemalloc

import pytest
from opentelemetry import trace

from otel_loop_guard.config import DEFAULTS
from otel_loop_guard.runs.calls import ledger
from tests.processor import crowd
from tests.support.process import python
from tests.support.rig import Rig

# Filling every cap at the defaults takes minutes, so outside CI both it and the caps are scaled down.
TRACES, MAX_RUNS = (400_000, DEFAULTS["max_runs"]) if os.environ.get("LOOP_GUARD_TESTS_REQUIRE_ALL") else (20_000, 500)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_memory_levels_off_evictions_are_counted_and_an_active_loop_is_still_caught():
    report = json.loads(python("-m", "tests.processor.flood", TRACES, MAX_RUNS).stdout)
    *_, before, last = report["megabytes"]
    assert last < min(185, 1.05 * before)
    assert report["runs"] > 0
    assert (report["codes"], report["errors"]) == (["STAGNANT_RESULT"], 0)


def test_open_spans_have_a_cap_and_one_that_was_evicted_is_still_judged():
    rig = Rig(keep_spans=False, max_runs=1)
    call = rig.start_tool()
    never_ended = [rig.tracer.start_span("work") for _ in range(1500)]
    call.end()
    assert rig.total("loop_guard.evictions", reason="spans") > len(never_ended) - 1000
    assert rig.total("loop_guard.tool_calls") == 1


def test_long_runs_share_one_cap_and_their_loops_are_still_caught():
    rig = Rig(keep_spans=False, max_runs=20, max_cycle_length=500)  # Looking for such cycles takes a long history.
    contexts = [trace.set_span_in_context(rig.tracer.start_span("run")) for _ in range(20)]
    for number in range(10_000):
        result = "\n".join(f"{number}:{line}" for line in range(100))
        rig.tool("read", {"page": number}, result, context=contexts[number % 20])
    for _ in range(4):
        rig.tool(context=contexts[0])
    assert rig.total("loop_guard.evictions", reason="lines") > 0
    assert (
        sum(run.detector.weight() for run in rig.processor._tracker.table.runs.values()) < 8_000_000
    )  # The cap is 7 MB.
    assert rig.codes() == ["STAGNANT_RESULT"]


def test_ten_thousand_runs_with_long_results_fit_in_250_megabytes_and_their_cycles_are_found(monkeypatch):
    """A hundredth of them is measured. `python -m tests.processor.crowd 10000` measures a whole process."""
    # All runs share one ledger of a fixed size, so the sample gets a hundredth of that too.
    monkeypatch.setattr(ledger, "_SIGHTINGS_KEPT", ledger._SIGHTINGS_KEPT // 100)
    rig = Rig(keep_spans=False)
    roots = crowd.open_runs(rig, 100)
    tracemalloc.start()
    crowd.work(rig, roots)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 2_500_000
    assert rig.codes() == ["CYCLE_DETECTED"] * 4
