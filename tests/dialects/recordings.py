"""The recordings under tests/data/captures, and the two ways to judge one."""

import contextlib
import gzip
import io
import json
from pathlib import Path

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import StatusCode

from otel_loop_guard.cli import main
from otel_loop_guard.otlp import from_json
from tests.support.rig import Rig

FOLDER = Path(__file__).parents[1] / "data" / "captures"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
SAMPLED = trace.TraceFlags(trace.TraceFlags.SAMPLED)


def audit(path, *flags):
    """The JSON report."""
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), write_through=True)) as output:
        assert main(["audit", str(path), "--format", "json", "--all-runs", *flags]) == 0
    return json.loads(output.buffer.getvalue())


def spans_of(name):
    with gzip.open(FOLDER / name) as lines:
        return [span for line in lines for span in from_json.read_request(from_json.load_json(line)).records]


def replayed(name):
    """A processor that has watched the recording to its end."""
    rig = Rig(keep_spans=False)
    replay(spans_of(name), rig.provider, blank_until_end=name.startswith(("langchain-openinference", "llama-index")))
    rig.processor.shutdown()
    return rig


def replay(spans, provider, blank_until_end=False):
    """Starts and ends the spans through the SDK, in the order of their times.

    `blank_until_end` withholds each span's attributes while it is open, as some instrumentations do.
    """
    parents = {span.span_id: span.parent_id for span in spans}

    def depth(span_id):
        return 1 + depth(parents[span_id]) if span_id in parents else 0

    # At equal times, parents start first, and spans end in the order in which the recording lists them.
    moments = [(span.start, 1, depth(span.span_id), span) for span in spans]
    ends = {span.span_id: max(span.end, span.start + 1) for span in spans}
    for span in spans:  # JavaScript's clock can date a parent's end just before its child's.
        ends[span.parent_id] = max(ends.get(span.parent_id, 0), ends[span.span_id])
    moments += [(ends[span.span_id], 0, order, span) for order, span in enumerate(spans)]
    started = {}
    for _, starts, _, span in sorted(moments, key=lambda moment: moment[:3]):
        if starts:
            parent = started.get(span.parent_id)
            if span.parent_id and not parent:  # The parent never ended, so it was never exported.
                parent = trace.NonRecordingSpan(trace.SpanContext(span.trace_id, span.parent_id, False, SAMPLED))
            started[span.span_id] = provider.get_tracer(span.scope).start_span(
                span.name,
                trace.set_span_in_context(parent) if parent else Context(),
                attributes=None if blank_until_end else span.attributes,
                start_time=span.start,
            )
            continue
        live = started[span.span_id]
        live.set_attributes(span.attributes)
        for name, attributes in span.events:
            live.add_event(name, attributes)
        if span.error is not None:
            live.set_status(StatusCode.ERROR, span.error)
        live.end(span.end)
