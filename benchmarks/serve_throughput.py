"""What `serve` costs: CPU for each span, against merely decoding it, and memory for each open run.

    python benchmarks/serve_throughput.py

A real `serve` with default settings is sent batches of 512 spans, and its CPU time is counted until it has
judged them all. Between the batches this process decodes the same protobuf and reads each attribute, so that a busy
machine slows both alike. Exits 1 under 10%. It needs Linux, and the `serve` extra.
"""

import argparse
import http.client
import json
import os
import random
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

import grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

LEAST_SHARE = 0.10
BATCH = 512
TURNS = 6
LOOPING_SHARE = 0.05
OPEN_RUNS = 9000
SPANS_PER_RUN = 3 * TURNS + 2

_random = random.Random(0)
_WORDS = ["".join(_random.choices("etaoinshrdlucmfw", k=_random.randint(2, 9))) for _ in range(2000)]


def prose(lines: int) -> str:
    """About 65 bytes a line."""
    return "\n".join(" ".join(_random.choices(_WORDS, k=10)) for _ in range(lines))


def agent_run(*, ends: bool) -> Iterator[Span]:
    """In each turn a model call, the HTTP request that it made, and a tool call with a result of 1 KB."""
    trace_id, root, agent, now = _random.randbytes(16), _random.randbytes(8), _random.randbytes(8), time.time_ns()
    stuck, prompt = _random.random() < LOOPING_SHARE, prose(45)

    def span(name: str, span_id: bytes, parent: bytes, start: int, end: int, attributes: dict[str, str | int]) -> Span:
        made = Span(trace_id=trace_id, span_id=span_id, parent_span_id=parent, name=name)
        made.start_time_unix_nano, made.end_time_unix_nano = now + start * 10**8, now + end * 10**8
        for key, value in attributes.items():
            setattr(made.attributes.add(key=key).value, "int_value" if type(value) is int else "string_value", value)
        return made

    web: dict[str, str | int] = {
        "http.request.method": "POST",
        "http.response.status_code": 200,
        "url.full": "https://models.example/v1/chat/completions",
        "url.scheme": "https",
        "server.address": "models.example",
        "server.port": 443,
        "network.protocol.version": "1.1",
        "user_agent.original": "agent/1.0",
    }
    chat: dict[str, str | int] = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "example",
        "gen_ai.request.model": "large",
        "gen_ai.request.max_tokens": 4096,
        "gen_ai.response.model": "large-2",
        "gen_ai.response.id": trace_id.hex(),
        "gen_ai.usage.input_tokens": 900,
        "gen_ai.usage.output_tokens": 60,
        "gen_ai.input.messages": prompt,
        "gen_ai.output.messages": prompt[:300],
    }
    for turn in range(TURNS):
        if not (stuck and turn):
            arguments, result = json.dumps({"query": prose(1), "limit": 10}), prose(15)
        tool: dict[str, str | int] = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "search",
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": _random.randbytes(12).hex(),
            "gen_ai.tool.call.arguments": arguments,
            "gen_ai.tool.call.result": result,
        }
        model, at = _random.randbytes(8), 10 * turn
        yield span("POST", _random.randbytes(8), model, at + 1, at + 6, web)
        yield span("chat large", model, agent, at, at + 7, chat)
        yield span("execute_tool search", _random.randbytes(8), agent, at + 8, at + 9, tool)
    if ends:
        named: dict[str, str | int] = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "assistant"}
        yield span("invoke_agent assistant", agent, root, 0, 10 * TURNS, named)
        yield span("POST /ask", root, b"", 0, 10 * TURNS + 1, web)


def batches(runs: int, *, ends: bool) -> Iterator[bytes]:
    """Fifty runs are under way at a time, so each is spread over several batches."""
    groups = ([agent_run(ends=ends) for _ in range(min(50, runs - done))] for done in range(0, runs, 50))
    spans = (span for group in groups for step in zip(*group, strict=True) for span in step)
    while some := list(islice(spans, BATCH)):
        request = ExportTraceServiceRequest()
        of_service = request.resource_spans.add()
        of_service.resource.attributes.add(key="service.name").value.string_value = "shop"
        of_service.scope_spans.add(spans=some).scope.name = "benchmark"
        yield request.SerializeToString()


def merely_decode(batch: bytes) -> float:
    """The CPU time that it took."""
    began = time.thread_time()
    for of_service in ExportTraceServiceRequest.FromString(batch).resource_spans:
        for group in of_service.scope_spans:
            for span in group.spans:
                for pair in span.attributes:
                    value = pair.value
                    _ = pair.key, value.string_value or value.int_value
    return time.thread_time() - began


class Serve:
    def __init__(self, pid: int, grpc_address: str, http_address: str, metrics_address: str) -> None:
        self._pid, self._grpc, self._http, self._metrics = pid, grpc_address, http_address, metrics_address

    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self._pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def megabytes(self) -> float:
        """At its peak."""
        return int(Path(f"/proc/{self._pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6

    def total(self, metric: str) -> float:
        with closing(http.client.HTTPConnection(self._metrics)) as connection:
            connection.request("GET", "/metrics")
            lines = connection.getresponse().read().decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(metric + "{"))

    def wait_for(self, spans: int) -> None:
        for _ in range(120):
            if self.total("loop_guard_spans_total") == spans:
                return
            time.sleep(1)
        sys.exit("serve did not judge every span")

    @contextmanager
    def over_grpc(self, compression: grpc.Compression | None = None) -> Iterator[Callable[[bytes], object]]:
        with grpc.insecure_channel(self._grpc, [("grpc.enable_http_proxy", 0)], compression) as channel:
            yield channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")

    @contextmanager
    def over_http(self) -> Iterator[Callable[[bytes], object]]:
        def post(batch: bytes) -> None:
            headers = {"Content-Type": "application/x-protobuf"}
            connection.request("POST", "/v1/traces", batch, headers)
            if (response := connection.getresponse()).read() or response.status != 200:
                sys.exit(f"serve did not take a whole batch: status {response.status}")

        with closing(http.client.HTTPConnection(self._http)) as connection:
            yield post


TRANSPORTS = {
    "gRPC": Serve.over_grpc,
    "HTTP": Serve.over_http,
    "gRPC with gzip, which decoding alone is spared": lambda serve: serve.over_grpc(grpc.Compression.Gzip),
}


@contextmanager
def started(*flags: str) -> Iterator[Serve]:
    command = [sys.executable, "-m", "otel_loop_guard", "serve", "--grpc=:0", "--http=:0", "--metrics=:0", *flags]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            if not (addresses := re.findall(r"127\.0\.0\.1:\d+", line := process.stderr.readline())):
                sys.exit(line)
            yield Serve(process.pid, *addresses)
        finally:
            process.kill()


def throughput(transport: str, traffic: list[bytes], runs: int) -> float:
    spans, bare = runs * SPANS_PER_RUN, 0.0
    with started() as serve, TRANSPORTS[transport](serve) as send:
        began = serve.cpu_seconds()
        for batch in traffic:
            send(batch)
            bare += merely_decode(batch)
        serve.wait_for(spans)
        seconds = serve.cpu_seconds() - began
        print(
            f"{transport}: {spans / seconds:,.0f} spans/s per core, against {spans / bare:,.0f} for decoding alone: "
            f"{bare / seconds:.0%}; {serve.total('loop_guard_loops_total'):.0f} loops; "
            f"peak {serve.megabytes():.0f} MB"
        )
    return bare / seconds


def memory() -> None:
    with started() as serve, serve.over_grpc() as send:
        idle = serve.megabytes()
        for batch in batches(OPEN_RUNS, ends=False):
            send(batch)
        serve.wait_for(OPEN_RUNS * 3 * TURNS)
        runs = serve.total("loop_guard_run_active")
        each = (serve.megabytes() - idle) * 1000 / runs
        print(f"memory: {idle:.0f} MB idle, and {each:.1f} KB for each of {runs:,.0f} open runs of {3 * TURNS} spans")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=8000, help=f"of {SPANS_PER_RUN} spans each")
    runs = parser.parse_args().runs
    traffic = list(batches(runs, ends=True))
    print(f"{runs * SPANS_PER_RUN:,} spans of {sum(map(len, traffic)) / runs / SPANS_PER_RUN:,.0f} bytes on average")
    shares = [throughput(transport, traffic, runs) for transport in TRANSPORTS]
    memory()
    return int(min(shares[:2]) < LEAST_SHARE)


if __name__ == "__main__":
    sys.exit(main())
