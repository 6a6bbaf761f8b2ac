"""The recordings of coding agents, sent to the real command over the network."""

import base64
import gzip
import json
from collections import Counter

import pytest
from google.protobuf import json_format

from tests.dialects.recordings import audit
from tests.fleet.collector import start_serve
from tests.serve.client import JSON, ask, call, post, scraped
from tests.support.data import DATA
from tests.support.receiver import SIGNALS, Receiver, attributes
from tests.support.rig import wait_until
from tests.support.traces import SECRET, STUCK, lines, protobuf, run

FOLDER = DATA / "coding-agents"


def requests_of(path):
    """Each recording is given an environment of its own, by which its loops can be told from the others'."""
    with gzip.open(path) as file:
        requests = [json.loads(line) for line in file]
    label = {"key": "deployment.environment.name", "value": {"stringValue": f"{path.parent.name}/{path.name}"}}
    for request in requests:
        for origin in request.get("resourceLogs") or request["resourceSpans"]:
            origin["resource"]["attributes"].append(label)
    return requests


def signal_of(request):
    return "logs" if "resourceLogs" in request else "traces"


def as_protobuf(request):
    def with_base64_ids(holder):
        ids = {name: holder[name] for name in ("traceId", "spanId", "parentSpanId") if name in holder}
        return holder | {name: base64.b64encode(bytes.fromhex(text)).decode() for name, text in ids.items()}

    document = json.loads(json.dumps(request), object_hook=with_base64_ids)
    message = SIGNALS[signal_of(request)][1]()
    return json_format.ParseDict(document, message, ignore_unknown_fields=True).SerializeToString()


SENDERS = {
    "http": lambda server, request: post(server, json.dumps(request), JSON, signal_of(request)).reason,
    "grpc": lambda server, request: call(server, as_protobuf(request), signal=signal_of(request)).name,
}


def stop(server):
    server.process.terminate()
    assert server.process.wait(60) == 0


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """All their requests, and what `audit` makes of them."""
    requests = [request for path in sorted(FOLDER.glob("*/*.jsonl.gz")) for request in requests_of(path)]
    (path := tmp_path_factory.mktemp("recordings") / "all.jsonl").write_text(lines(requests))
    return requests, audit(path)


@pytest.mark.parametrize("way", SENDERS)
def test_serve_gives_the_verdicts_of_audit_though_every_tenth_request_comes_twice(processes, recordings, way):
    requests, report = recordings
    with Receiver() as receiver:
        server = start_serve(processes, "--settle", "600", env={"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.http_url})
        assert {SENDERS[way](server, request) for request in requests + requests[::10]} == {"OK"}
        stop(server)
    events = map(attributes, receiver.events())
    found = Counter((event["loop_guard.environment"], event["loop_guard.code"]) for event in events)
    assert found == Counter((run["environment"], loop["code"]) for run in report["runs"] for loop in run["loops"])
    assert len(found) > 10
    totals = {"runs": "runs", "tool_calls": "tool_calls", "wasted.calls": "wasted_calls"}
    assert [receiver.total(f"loop_guard.{name}") for name in totals] == [report["summary"][n] for n in totals.values()]
    assert receiver.total("loop_guard.errors") == receiver.total("loop_guard.spans", reason="invalid") == 0


def with_secret(holder):
    """This is a hook for `json.loads`. It puts the secret into every prompt, argument, result and error."""
    key, text = holder.get("key"), (holder.get("value") or {}).get("stringValue")
    if text and key in ("arguments", "tool_input", "function_args") and text.startswith("{"):
        holder["value"]["stringValue"] = json.dumps({"password": SECRET, **json.loads(text)})
    elif text and key in ("prompt", "output", "error"):
        holder["value"]["stringValue"] = f"{text} {SECRET}"
    return holder


@pytest.mark.parametrize("include_content", [False, True])
def test_a_secret_in_a_log_record_goes_no_further_unless_content_is_asked_for(processes, include_content):
    names = "codex/stuck", "claude-details/stuck_b", "qwen/errors", "gemini/stuck_b"
    recorded = [request for name in names for request in requests_of(FOLDER / f"{name}.jsonl.gz")]
    strays = [{"body": {"stringValue": SECRET}}, {"eventName": SECRET}, {"timeUnixNano": SECRET}]
    requests = json.loads(json.dumps(recorded), object_hook=with_secret)
    requests.append({"resourceLogs": [{"scopeLogs": [{"logRecords": strays}]}]})
    flags = "--settle", "1", "--events", "all", "--include-content" if include_content else "--no-include-content"
    with Receiver() as receiver:
        server = start_serve(processes, *flags, env={"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.http_url})
        answers = [post(server, json.dumps(request), JSON, signal_of(request)).body for request in requests]
        wait_until(lambda: scraped(server, "loops_total") >= len(names))
        pages = [ask(server.http, "GET", path).body for path in ("/loops", "/loops.json")]
        metrics = ask(server.metrics, "GET", "/metrics").body
        stop(server)
    assert SECRET not in f"{answers} {metrics} {receiver.requests['metrics']}"
    quoting = [line for line in server.log.read_text().splitlines() if SECRET in line]
    assert bool(quoting) == include_content
    assert all("WARNING ERROR_LOOP" in line for line in quoting)
    assert [SECRET in str(shown) for shown in (*pages, receiver.requests["logs"])] == [include_content] * 3


def test_our_own_events_are_dropped_if_they_come_back(processes):
    with Receiver() as receiver:
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.http_url, "OTEL_BLRP_SCHEDULE_DELAY": "50"}
        server = start_serve(processes, "--settle", "0", "--events", "all", "--include-content", env=env)
        post(server, protobuf(run(1, STUCK)))
        wait_until(lambda: receiver.events("loop_guard.run"))
        for request in receiver.requests["logs"]:
            assert post(server, request.SerializeToString(), signal="logs").status == 200
        stop(server)
    events = receiver.events() + receiver.events("loop_guard.run")
    assert receiver.total("loop_guard.spans", reason="other") == len(events) > len(STUCK)
    assert [receiver.total(f"loop_guard.{name}") for name in ("tool_calls", "loops", "runs")] == [len(STUCK), 1, 1]
