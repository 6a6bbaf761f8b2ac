"""What the processor costs, as ratios of CPU time from one run.

    python benchmarks/overhead.py [RUNS_FOLDER]

It replays the recordings of real frameworks. Given a folder of runs, it also measures how the cost scales, with their
tool results as texts. The two sides of a ratio are measured in alternation, and the best time of each is taken. It
exits 1 if a target is missed.
"""

import argparse
import gc
import itertools
import logging
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any, NamedTuple

from detectors import PEERS, ours
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from recordings import Recording, healthy_recordings
from runs import Run, by_user_message, read_runs
from traffic import AGENT, tool_attributes

from otel_loop_guard import LoopGuardInstrumentor, LoopGuardSpanProcessor

Spans = Sequence[dict[str, Any]]
CALLS_PER_RUN = 30
ROUNDS = 20
MOST_AT_THE_MEDIAN = 2.0
HARD_TO_SKETCH = ("1", "1a", "1:", "1.", "1-", "id=", "id=1 ", "1s ", "a1-", "time=1", '"', "at ", "\n")


class Figure(NamedTuple):
    name: str
    ratio: float
    most: float | None = None


class Discard(SpanExporter):
    def export(self, spans: object) -> SpanExportResult:
        return SpanExportResult.SUCCESS


class Accept(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def otlp_endpoint() -> Iterator[str]:
    """Accepts OTLP over HTTP in another process, so that its CPU time is not counted."""
    with HTTPServer(("127.0.0.1", 0), Accept) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1/traces"
        finally:
            process.terminate()


def new_provider(guarded: bool, endpoint: str | None = None, **options: Any) -> TracerProvider:
    provider = TracerProvider(**options)
    exporter = OTLPSpanExporter(endpoint) if endpoint else Discard()
    provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=50_000))
    if guarded:
        provider.add_span_processor(LoopGuardSpanProcessor(meter_provider=MeterProvider([InMemoryMetricReader()])))
    gc.collect()
    return provider


def seconds(spans: Spans, guarded: bool, per_run: int = CALLS_PER_RUN, untimed: int = 0, **options: Any) -> float:
    """For each span, made under an agent's and batched for export. The first few of a run may be left `untimed`."""
    provider = new_provider(guarded, **options)
    tracer, began = provider.get_tracer("benchmark"), time.process_time()
    for first in range(0, len(spans), per_run):
        with tracer.start_as_current_span("agent", attributes=AGENT):
            for number, attributes in enumerate(spans[first : first + per_run], 1):
                with tracer.start_as_current_span("work", attributes=attributes):
                    pass
                if number == untimed:
                    began = time.process_time()
    provider.force_flush()
    spent = time.process_time() - began
    provider.shutdown()
    return spent / (len(spans) - untimed)


def best(*measurements: Callable[[], float], repeats: int = 7) -> list[float]:
    return [min(times) for times in zip(*([each() for each in measurements] for _ in range(repeats)), strict=True)]


def added(spans: Spans, repeats: int = 7) -> tuple[float, float]:
    """The seconds that the processor adds to a span, and those of the bare span."""
    guarded, bare = best(partial(seconds, spans, True), partial(seconds, spans, False), repeats=repeats)
    return guarded - bare, bare


def calls(results: Sequence[str], same_call: bool = False) -> Spans:
    if same_call:
        return [tool_attributes("status", {}, text) for text in results]
    return [tool_attributes(f"tool_{n % 4}", {"query": text[:160], "page": n}, text) for n, text in enumerate(results)]


def by_stack() -> Iterator[Figure]:
    def replay(recording: Recording, guarded: bool, endpoint: str | None = None) -> float:
        provider, began = new_provider(guarded, endpoint), time.process_time()
        recording.play(provider, ROUNDS)
        provider.force_flush()
        spent = time.process_time() - began
        provider.shutdown()
        return spent / ROUNDS / recording.tool_calls

    ratios, beside_otlp = [], []
    with otlp_endpoint() as endpoint:
        for recording in healthy_recordings():
            guarded, bare = best(*(partial(replay, recording, on, endpoint) for on in (True, False)), repeats=3)
            beside_otlp.append(guarded / bare - 1)
    for recording in healthy_recordings():
        guarded, bare = best(partial(replay, recording, True), partial(replay, recording, False))
        ratios.append(guarded / bare - 1)
        yield Figure(
            f"Added to the SDK's own cost for {recording.stack} ({(guarded - bare) * 1e6:.0f} µs a call)", ratios[-1]
        )
    yield Figure(f"The median of {len(ratios)} stacks", statistics.median(ratios), MOST_AT_THE_MEDIAN)
    yield Figure("The worst of them", max(ratios))
    yield Figure("The median beside an SDK that exports OTLP", statistics.median(beside_otlp))
    extra, bare = added([{"http.request.method": "GET", "url.path": f"/{n}", "server.port": 80} for n in range(3000)])
    yield Figure(f"Added to a span that is no agent's, over the bare span ({bare * 1e6:.0f} µs)", extra / bare)


def by_size(texts: list[str]) -> Iterator[Figure]:
    def results(kilobytes: int, count: int) -> Spans:
        endless = itertools.cycle(texts)
        return calls([f"Result {n}\n" + "".join(itertools.islice(endless, kilobytes)) for n in range(count)])

    one, hundred = added(results(1, 1000))[0], added(results(100, 300))[0]
    yield Figure(f"A 100 KB result, over 1 KB ({one * 1e6:.0f} µs)", hundred / one, 100)
    # Linear is 100, with some slack, since the smaller fits in the CPU's cache.
    yield Figure("A 10 MB result, over 100 KB", added(results(10_000, 10))[0] / hundred, 150)

    def hardest(size: int) -> float:
        results = ([f"{piece * (size // len(piece))}{n}" for n in range(60)] for piece in HARD_TO_SKETCH)
        return max(added(calls(each, same_call=True), repeats=3)[0] for each in results)

    yield Figure("6 KB of the text that is hardest to sketch, over 1 KB of it", hardest(6000) / hardest(1000), 7)


def by_length(texts: list[str]) -> Iterator[Figure]:
    spans = calls([f"{n} {texts[n % len(texts)]}".replace("\n", f" {n}\n") for n in range(20_500)])
    early, late = best(
        partial(seconds, spans[:600], True, per_run=600, untimed=100),
        partial(seconds, spans, True, per_run=20_500, untimed=20_000),
    )
    yield Figure("A span from a run's 20,000th call on, over one from its 100th", late / early, 1.2)


def by_sampling(texts: list[str]) -> Iterator[Figure]:
    def at_one_percent(record_unsampled: bool) -> float:
        LoopGuardInstrumentor().instrument(record_unsampled=record_unsampled)
        spent = seconds(spans, False, sampler=sampling.ParentBasedTraceIdRatio(0.01))
        LoopGuardInstrumentor().uninstrument()
        return spent

    spans = calls(texts)
    on, off = best(partial(at_one_percent, True), partial(at_one_percent, False))
    yield Figure(f"A tool span at 1% sampling with record_unsampled, over without ({off * 1e6:.0f} µs)", on / off)


def against_peers(runs: list[Run]) -> Iterator[Figure]:
    def replay(detector: Callable[[Any], Iterator[bool]]) -> float:
        began = time.process_time()
        for steps in messages:
            list(detector(steps))
        return (time.process_time() - began) / len(spans)

    messages = [steps for run in runs[::4] for steps in by_user_message(run)]
    spans = [tool_attributes(step["tool"], step["args"], step["result"]) for steps in messages for step in steps]
    detectors = {f"LoopGuard, {preset}": partial(ours, preset=preset) for preset in ("balanced", "strict")} | PEERS
    guarded, bare, *others = best(
        partial(seconds, spans, True), partial(seconds, spans, False), *(partial(replay, d) for d in detectors.values())
    )
    for name, spent in zip(detectors, others, strict=True):
        yield Figure(f"{name}, over the processor ({(guarded - bare) * 1e6:.0f} µs a call)", spent / (guarded - bare))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", type=Path, nargs="?", help="a folder of runs, in the format that runs.py describes")
    figures = [by_stack()]
    if folder := parser.parse_args().runs:
        runs = read_runs(folder)
        results = (step["result"] for run in runs for step in run["steps"])
        texts = list(dict.fromkeys(result[:1000] for result in results if len(result) >= 1000))[:3000]
        figures += [by_size(texts), by_length(texts), by_sampling(texts), against_peers(runs)]
    logging.disable()
    gc.freeze()  # Or the runs would slow the collector for whichever side allocates more.
    missed = False
    for figure in itertools.chain(*figures):
        print(f"{figure.ratio:7.2f}x  {figure.name}", f"(at most {figure.most:g})" if figure.most else "")
        missed |= figure.most is not None and figure.ratio > figure.most
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
