"""The demo, and what a user gets from importing the package."""

import json

import otel_loop_guard
from tests.support.process import program, python
from tests.support.receiver import Receiver


def test_the_public_names():
    assert sorted(otel_loop_guard.__all__) == [
        *("Code", "Decision", "Enforcer", "LoopDetected", "LoopGuard", "LoopGuardInstrumentor"),
        *("LoopGuardSpanProcessor", "Summary", "call_signature", "hash_signature", "stable_stringify"),
    ]


def test_importing_it_loads_no_cli_server_or_framework_and_starts_no_thread():
    loaded = program("import sys, threading, otel_loop_guard; print(threading.active_count(), *sys.modules)")
    threads, *modules = loaded.stdout.split()
    heavy = {"argparse", "rich", "jinja2", "aiohttp", "grpc", "langchain", "pydantic_ai", "agents", "sqlite3"}
    assert (threads, heavy & set(modules)) == ("1", set())


def test_the_demo_finds_its_four_loops_and_so_does_an_audit_of_its_traces(tmp_path):
    printed = python("-m", "otel_loop_guard", "demo", "--save", tmp_path / "traces.jsonl").stdout
    rows = [line.split() for line in printed.splitlines()]
    assert [row[:2] for row in rows if row[:1] in (["polling"], ["stuck"], ["cycling"], ["handoffs"], ["retried"])] == [
        ["polling", "no"],
        ["stuck", "STAGNANT_RESULT"],
        ["cycling", "CYCLE_DETECTED"],
        ["handoffs", "CYCLE_DETECTED"],
        ["retried", "ERROR_LOOP"],
    ]
    assert ["loop_guard.loops", "0", "0", "1", "1", "1", "1"] in rows
    report = json.loads(python("-m", "otel_loop_guard", "audit", tmp_path / "traces.jsonl", "--format", "json").stdout)
    found = {run["agent"]: loop["code"] for run in report["runs"] for loop in run["loops"]}
    assert found == {
        "stuck": "STAGNANT_RESULT",
        "cycling": "CYCLE_DETECTED",
        "handoffs": "CYCLE_DETECTED",
        "retried": "ERROR_LOOP",
    }


def test_the_demo_can_send_its_traffic():
    with Receiver() as receiver:
        python("-m", "otel_loop_guard", "demo", "--endpoint", receiver.http_url, "--in-process", "--rounds", "3")
    assert len({span.trace_id for span in receiver.spans()}) == 3 * (5 + 8)
    assert receiver.total("loop_guard.loops") == len(receiver.events()) == 3 * 3 + 1  # The job is one loop throughout.


def test_importing_it_adds_nothing_to_a_garbage_collection():
    counted = program("""
        import gc
        before = len(gc.callbacks)
        import otel_loop_guard
        imported = len(gc.callbacks)
        otel_loop_guard.LoopGuardSpanProcessor(), otel_loop_guard.Enforcer()
        print(imported - before, len(gc.callbacks) - before)
    """)
    assert counted.stdout.split() == ["0", "1"]
