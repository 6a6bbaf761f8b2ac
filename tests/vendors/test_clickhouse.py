"""The manual's queries, run by ClickHouse's own engine on tables with the columns of the Collector's exporter."""

import json
import subprocess
import sys

import pytest
from msgspec.structs import replace

from otel_loop_guard.dialects.record import Resource
from tests.dialects.recordings import EXPECTED, FOLDER, audit, spans_of
from tests.support import clickhouse
from tests.support.traces import lines
from tests.vendors import manual

pytest.importorskip("chdb", reason="chdb is not installed; see tests/vendors/backends.txt")

TEXTS = "Map(LowCardinality(String), String)"
SHARED = f"""Timestamp DateTime64(9), TraceId String, SpanId String, ServiceName LowCardinality(String),
    ResourceAttributes {TEXTS}, ScopeName String, ScopeVersion String"""
TABLES = {
    "otel_traces": f"""{SHARED}, ParentSpanId String, TraceState String, SpanName LowCardinality(String),
        SpanKind LowCardinality(String), SpanAttributes {TEXTS}, Duration UInt64, StatusCode LowCardinality(String),
        StatusMessage String, Events Nested (Timestamp DateTime64(9), Name LowCardinality(String), Attributes {TEXTS}),
        Links Nested (TraceId String, SpanId String, TraceState String, Attributes {TEXTS})""",
    "otel_logs": f"""{SHARED}, TraceFlags UInt8, SeverityText LowCardinality(String), SeverityNumber UInt8,
        Body String, ScopeAttributes {TEXTS}, LogAttributes {TEXTS}, EventName String""",
}
# This stands in for `clickhouse client`, and takes the same arguments.
CLIENT = f"""#!{sys.executable}
import os, sys
from chdb.session import Session
options = dict(zip(sys.argv[2::2], sys.argv[3::2]))
query = options.pop("--query")
with Session(os.path.dirname(os.path.abspath(__file__)) + "/data") as session:
    for name, value in options.items():
        session.query(f"SET {{name[2:]}} = '{{value}}'")
    sys.stdout.buffer.write(session.query(query, "JSONEachRow").bytes())
"""
RECENT = [name for name in EXPECTED if "/stuck." in name or "/healthy." in name]
LOGGED = ["../coding-agents/codex/stuck.jsonl.gz", "../coding-agents/gemini/stuck_b.jsonl.gz"]


def query(folder, sql):
    return subprocess.run([folder / "clickhouse", "client", "--query", sql], capture_output=True, check=True).stdout


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clickhouse")
    (folder / "clickhouse").write_text(CLIENT)
    (folder / "clickhouse").chmod(0o755)
    # The recordings share names of services and ids of calls, so each is given a service of its own.
    spans = [replace(span, resource=Resource(name)) for name in RECENT for span in manual.recorded([name])]
    spans += manual.recorded(["../exports/spring-ai.jsonl.gz"], days=9)
    logs = [record for name in LOGGED for record in spans_of(name) if record.is_log]
    for table, records in ("otel_traces", spans), ("otel_logs", logs):
        (folder / table).write_text(lines(map(clickhouse.row, records)), "utf-8")
        query(folder, f"CREATE TABLE {table} ({TABLES[table]}) ENGINE MergeTree ORDER BY (ServiceName, Timestamp)")
        query(folder, f"INSERT INTO {table} FROM INFILE '{folder / table}' FORMAT JSONEachRow")
    return folder


@pytest.fixture(scope="module")
def expected():
    return manual.findings(*(audit(FOLDER / name) for name in RECENT))


def test_the_manuals_command_audits_last_week(database, expected):
    looped = sum(bool(loops) for _, loops in expected)
    assert manual.run("clickhouse", database).startswith(f"{looped} of {len(expected)} runs looped")


@pytest.mark.parametrize("title", ["by-service", "by-conversation"])
def test_the_shards_find_the_loops_of_the_whole(database, expected, title):
    reports = []
    for shard in range(3):
        manual.run(title, database, SHARDS="3", SHARD=str(shard))
        reports.append(json.loads((database / f"shard-{shard}.json").read_text("utf-8")))
    assert all(report["runs"] for report in reports)
    assert manual.findings(*reports) == [(calls, loops) for calls, loops in expected if loops]
    # The Claude Agent SDK's MCP server has traces of its own, which count again if they are in another shard.
    servers = [span for name in RECENT if name.startswith("claude-agent-sdk") for span in spans_of(name)]
    apart = sum("mcp.method.name" in span.attributes for span in servers) if title == "by-conversation" else 0
    assert 0 <= sum(report["summary"]["tool_calls"] for report in reports) - sum(n for n, _ in expected) <= apart


def test_the_logs_of_coding_agents(database, tmp_path):
    (tmp_path / "rows").write_bytes(query(database, "SELECT * FROM otel_logs FORMAT JSONEachRow"))
    assert manual.findings(audit(tmp_path / "rows")) == manual.findings(*(audit(FOLDER / name) for name in LOGGED))
