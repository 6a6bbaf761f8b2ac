"""`serve` holds no more than it may, and does not depend on its own endpoint."""

import json
import socket
from signal import SIGTERM

import pytest

from otel_loop_guard.config import Settings
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.report import json as json_report
from tests.fleet.collector import COMMAND, start_serve
from tests.serve.client import post
from tests.serve.test_settling import Served
from tests.support.programs import need_module
from tests.support.traces import SECOND, SECRET, START, STUCK, protobuf, run

ROWS = [{"id": number, "name": f"item {number}"} for number in range(7000)]


@pytest.mark.parametrize("result", [ROWS, {"rows": ROWS}, json.dumps(ROWS)], ids=["list", "object", "text"])
def test_waiting_content_of_any_type_counts_toward_the_cap(result):
    history = [
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "a", "name": "query", "arguments": {}}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "a", "response": result}]},
    ]
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": json.dumps(history)}
    served, taken = Served(max_runs=200), 0
    while not served.pipeline.full and taken < 100:
        taken += 1
        served.send(Record(taken, 2, 1, "chat", START, START + SECOND, attributes))
    assert 5 < taken < 60  # There is room for 10 MB, and each result is 200 KB as text.


def test_turning_include_content_off_forgets_that_of_ended_runs_open_runs_and_waiting_records():
    served = Served(include_content=True)
    served.send(*run(1, STUCK), *run(2, STUCK)[:-1], then_wait=20)
    served.send(*run(3, STUCK))
    assert json_report.render(served.pipeline.report()).count(SECRET.encode()) == 4
    served.pipeline.reconfigure(Settings({}))
    served.send(then_wait=20)
    report = served.pipeline.report()
    assert len(report.findings.runs) == 3
    assert SECRET not in f"{json_report.render(report)} {served.events()[-1].attributes}"


@pytest.mark.parametrize(
    ("listening", "target", "is_own"),
    [
        (("127.0.0.1", 4318), ("localhost", 4318), True),
        (("0.0.0.0", 4318), ("127.0.0.1", 4318), True),
        (("127.0.0.1", 4318), ("0.0.0.0", 4318), True),
        (("127.0.0.1", 4318), ("127.0.0.1", 4319), False),
        (("127.0.0.1", 4318), ("127.0.0.2", 4318), False),
    ],
)
def test_an_endpoint_is_known_for_its_own_however_it_is_written(listening, target, is_own):
    need_module("aiohttp")
    from otel_loop_guard.serve.listeners import Address

    assert Address(*listening).is_reached_by(Address(*target)) is is_own


def test_it_does_not_export_to_itself(processes):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://localhost:{port}"}
    need_module("aiohttp")
    flags = "--grpc", "127.0.0.1:0", "--metrics", "127.0.0.1:0", "--http", f"127.0.0.1:{port}"
    process, log = processes.start("serve", [*COMMAND, "serve", *flags], listens=[f"127.0.0.1:{port}"], env=env)
    process.send_signal(SIGTERM)
    assert process.wait(60) == 0
    assert log.read_text().count("is this process") == 2
    assert "Failed to export" not in log.read_text()


def test_it_stops_though_its_endpoint_never_answers(processes):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_EXPORTER_OTLP_TIMEOUT": "600"}
        server = start_serve(processes, env=env)
        assert post(server, protobuf(run(1, STUCK))).status == 200
        server.process.send_signal(SIGTERM)
        assert server.process.wait(60) == 0
    assert "the OTLP endpoint has not answered" in server.log.read_text()
