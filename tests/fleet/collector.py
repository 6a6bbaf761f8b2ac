"""The real Collector, running the shipped configs, and `serve` behind it."""

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.request import Request, urlopen

from tests.fleet.processes import eventually, free_address
from tests.fleet.tools import CONFIGS, collector_binary, run
from tests.support.programs import need_module

COMMAND = [sys.executable, "-m", "otel_loop_guard"]


@dataclass
class Server:
    process: subprocess.Popen
    log: Path
    grpc: str
    http: str
    metrics: str

    @property
    def url(self):
        return f"http://{self.http}"


def new_addresses():
    return free_address(), free_address(), free_address()


def start_collector(processes, config, *, additions=(), changes=None, addresses=None, **env):
    """`changes` are laid over the config, with `::` between the parts of a key. LOGS_ENDPOINT adds logs.yaml."""
    files = [CONFIGS / name for name in (config, *additions, *(["logs.yaml"] if "LOGS_ENDPOINT" in env else []))]
    grpc, http, metrics = addresses or new_addresses()
    env |= {"OTLP_GRPC_LISTEN": grpc, "OTLP_HTTP_LISTEN": http, "METRICS_LISTEN": metrics}
    unset = set(re.findall(r"\$\{env:(\w+)", (CONFIGS / config).read_text())) - set(env)
    assert not unset, "a test leaves no setting at its default address"

    overlay = processes.path("changes.yaml")
    overlay.write_text(json.dumps({"service::telemetry::metrics::level": "none", **(changes or {})}))
    command = [collector_binary(), *(f"--config={file}" for file in (*files, overlay))]
    return Server(*processes.start("collector", command, listens=[grpc, http], env=env), grpc, http, metrics)


def start_serve(processes, *flags, env=None):
    need_module("aiohttp")
    grpc, http, metrics = addresses = new_addresses()
    command = [*COMMAND, "serve", "--grpc", grpc, "--http", http, "--metrics", metrics, "--settle", "3", *flags]
    return Server(*processes.start("serve", command, listens=addresses, env=env), *addresses)


@dataclass
class Backend:
    """A trace backend that can be inspected: a second Collector, on files.yaml."""

    grpc: str
    url: str
    traces: Path

    def spans(self):
        return _records(self.traces, "resourceSpans", "scopeSpans", "spans")

    def span_ids(self):
        return sorted(span["spanId"] for span in self.spans())

    def events(self):
        return _records(self.traces, "resourceLogs", "scopeLogs", "logRecords")


def start_backend(processes, *, mebibytes=4):
    """By default it refuses a gRPC request over 4 MiB, as most backends do."""
    traces = processes.path("traces.jsonl")
    changes = {"receivers::otlp::protocols::grpc::max_recv_msg_size_mib": mebibytes}
    server = start_collector(processes, "files.yaml", changes=changes, TRACE_FILE=str(traces))
    return Backend(server.grpc, server.url, traces)


def scraped(server, metric):
    """The sum of a metric's series on a server's metrics port."""
    with urlopen(f"http://{server.metrics}/metrics", timeout=30) as response:
        lines = response.read().decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(metric + "{"))


def expect_loops(server, count):
    def counted():
        assert scraped(server, "loop_guard_loops_total") == count

    eventually(counted)


def expect_spans(backend, span_ids):
    """Each of them, once, and no other."""

    def delivered():
        assert backend.span_ids() == sorted(span_ids)

    eventually(delivered)


def post(server, request):
    """Sends one request of OTLP/JSON, with no retry to hide a refusal."""
    url = f"{server.url}/v1/{'logs' if 'resourceLogs' in request else 'traces'}"
    urlopen(Request(url, json.dumps(request).encode(), {"Content-Type": "application/json"}), timeout=60).close()


def audit(*files):
    return json.loads(run(*COMMAND, "audit", "--format", "json", *files))


def _records(path, resources, scopes, records):
    *whole_lines, _ = (path.read_text() if path.exists() else "").split("\n")
    batches = map(json.loads, whole_lines)
    return [
        r for batch in batches for resource in batch.get(resources, ()) for s in resource[scopes] for r in s[records]
    ]
