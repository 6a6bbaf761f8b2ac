"""Sends the processor traces that never end well, and prints its memory and counts as JSON."""

import json
import logging
import sys
from pathlib import Path

from opentelemetry import trace

from tests.support.rig import Rig

TOOL_NAMES = 100_000


def megabytes():
    """At its peak. `getrusage` would count the parent process too."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def one_trace(rig, number):
    """Its root never ends, is in another process, or ends before its child."""
    root = rig.tracer.start_span("agent", attributes={"gen_ai.operation.name": "invoke_agent"}) if number % 3 else None
    parent = root or trace.NonRecordingSpan(trace.SpanContext(number + 1, 1, True, trace.TraceFlags(1)))
    result = "\n".join(f"Line {line} of the answer to question {number}" for line in range(20))
    span = rig.start_tool(f"tool_{number % TOOL_NAMES}", "{}", result, context=trace.set_span_in_context(parent))
    if number % 3 == 2:
        root.end()
    span.end()


def main(traces, max_runs):
    logging.disable()
    rig = Rig(keep_spans=False, max_runs=max_runs)
    stuck, sizes = trace.set_span_in_context(rig.tracer.start_span("request")), []
    for number in range(traces):
        one_trace(rig, number)
        if number % (max_runs // 2) == 0:
            rig.tool(context=stuck)
        if (number + 1) % (traces // 4) == 0:
            sizes.append(megabytes())
    counts = {reason: rig.total("loop_guard.evictions", reason=reason) for reason in ("runs", "spans")}
    print(json.dumps({"megabytes": sizes, "codes": rig.codes(), "errors": rig.total("loop_guard.errors"), **counts}))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
