"""The real Collector, running the shipped configs, and `serve` behind it."""

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.fleet.processes import free_address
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


def start_collector(processes, config, *, changes=None, addresses=None, **env):
    """`changes` are laid over the config, with `::` between the parts of a key."""
    grpc, http, metrics = addresses or new_addresses()
    env |= {"OTLP_GRPC_LISTEN": grpc, "OTLP_HTTP_LISTEN": http, "METRICS_LISTEN": metrics}
    unset = set(re.findall(r"\$\{env:(\w+)", (CONFIGS / config).read_text())) - set(env)
    assert not unset, "a test leaves no setting at its default address"

    overlay = processes.path("changes.yaml")
    overlay.write_text(json.dumps({"service::telemetry::metrics::level": "none", **(changes or {})}))
    command = [collector_binary(), "--config", CONFIGS / config, "--config", overlay]
    return Server(*processes.start("collector", command, listens=[grpc, http], env=env), grpc, http, metrics)


def start_serve(processes, *flags, env=None):
    need_module("aiohttp")
    grpc, http, metrics = addresses = new_addresses()
    command = [*COMMAND, "serve", "--grpc", grpc, "--http", http, "--metrics", metrics, "--settle", "3", *flags]
    return Server(*processes.start("serve", command, listens=addresses, env=env), *addresses)


@dataclass
class Backend:
    """A trace backend that can be inspected: a second Collector, on files.yaml, that takes logs too."""

    grpc: str
    url: str
    traces: Path
    logs: Path

    def spans(self):
        return _records(self.traces, "resourceSpans", "scopeSpans", "spans")

    def span_ids(self):
        return sorted(span["spanId"] for span in self.spans())

    def events(self):
        return _records(self.logs, "resourceLogs", "scopeLogs", "logRecords")


def start_backend(processes):
    traces, logs = processes.path("traces.jsonl"), processes.path("logs.jsonl")
    changes = {
        "exporters::file/logs": {"path": str(logs)},
        "service::pipelines::logs": {"receivers": ["otlp"], "exporters": ["file/logs"]},
    }
    server = start_collector(processes, "files.yaml", changes=changes, TRACE_FILE=str(traces))
    return Backend(server.grpc, server.url, traces, logs)


def audit(*files):
    return json.loads(run(*COMMAND, "audit", "--format", "json", *files))


def _records(path, resources, scopes, records):
    *whole_lines, _ = (path.read_text() if path.exists() else "").split("\n")
    batches = map(json.loads, whole_lines)
    return [r for batch in batches for resource in batch[resources] for s in resource[scopes] for r in s[records]]
