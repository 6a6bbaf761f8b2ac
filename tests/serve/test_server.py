"""The real command, over the network."""

import gzip
import http.client
import json
import re
import signal
import ssl
from contextlib import closing

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from otel_loop_guard.cli import main
from tests.fleet import tools
from tests.fleet.collector import start_serve
from tests.fleet.processes import Processes
from tests.support.programs import need_module, need_program
from tests.support.receiver import Receiver, attributes
from tests.support.rig import wait_until
from tests.support.traces import FAILING, HEALTHY, SECRET, STUCK, otlp, protobuf, run

need_module("aiohttp")

JSON, PROTOBUF = {"Content-Type": "application/json"}, {"Content-Type": "application/x-protobuf"}
GZIP = {"Content-Encoding": "gzip"}
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
TOO_MUCH = 65 * 2**20


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("serve")) as started:
        yield start_serve(started, "--settle", "0.2")


def ask(address, method, path, body=None, headers=(), tls=None):
    kind, options = (http.client.HTTPSConnection, {"context": tls}) if tls else (http.client.HTTPConnection, {})
    with closing(kind(address, timeout=60, **options)) as connection:
        connection.request(method, path, body, dict(headers))
        response = connection.getresponse()
        response.body = response.read()
        return response


def post(server, body, headers=PROTOBUF, **options):
    return ask(server.http, "POST", "/v1/traces", body, headers, **options)


def call(server, body, credentials=None, **options):
    """The gRPC status."""
    settings = [("grpc.enable_http_proxy", 0)]
    channel = grpc.secure_channel(server.grpc, credentials, settings) if credentials else None
    with channel or grpc.insecure_channel(server.grpc, settings) as channel:
        try:
            channel.unary_unary(EXPORT)(body, timeout=60, **options)
        except grpc.RpcError as error:
            return error.code()
    return grpc.StatusCode.OK


def scraped(server, metric, label=""):
    lines = ask(server.metrics, "GET", "/metrics").body.decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(f"loop_guard_{metric}{{") and label in line)


SENDERS = {
    "grpc": lambda server, spans: call(server, protobuf(spans)).name,
    "grpc-gzip": lambda server, spans: call(server, protobuf(spans), compression=grpc.Compression.Gzip).name,
    "protobuf": lambda server, spans: post(server, protobuf(spans)).reason,
    "protobuf-gzip": lambda server, spans: post(server, gzip.compress(protobuf(spans)), PROTOBUF | GZIP).reason,
    "json": lambda server, spans: post(server, json.dumps(otlp(spans)), JSON).reason,
    "json-gzip": lambda server, spans: (
        post(server, gzip.compress(json.dumps(otlp(spans)).encode()), JSON | GZIP).reason
    ),
}


@pytest.mark.parametrize("way", SENDERS)
def test_a_loop_is_counted_once_under_its_own_service(server, way):
    spans = run(list(SENDERS).index(way), STUCK, service=way)
    assert [SENDERS[way](server, spans) for _ in range(2)] == ["OK", "OK"]
    wait_until(lambda: scraped(server, "runs_total", f'service="{way}"'))
    assert scraped(server, "loops_total", f'service="{way}"') == 1
    assert scraped(server, "tool_calls_total", f'service="{way}"') == 5


def test_one_bad_span_does_not_lose_its_batch(server):
    document = otlp(run(20, STUCK, service="partly"))
    document["resourceSpans"][0]["scopeSpans"][0]["spans"].insert(3, {"traceId": "nonsense"})
    assert int(json.loads(post(server, json.dumps(document), JSON).body)["partialSuccess"]["rejectedSpans"]) == 1

    request = ExportTraceServiceRequest.FromString(protobuf(run(21, STUCK, service="partly")))
    spans = request.resource_spans[0].scope_spans[0].spans
    spans.add(trace_id=b"short", span_id=bytes(8))
    spans.add(trace_id=b"t" * 16, span_id=b"s" * 8, name="not utf-8")
    answer = post(server, request.SerializeToString().replace(b"not utf-8", b"not \xff\xfe\xff\xfe\xff"))
    assert ExportTraceServiceResponse.FromString(answer.body).partial_success.rejected_spans == 2
    wait_until(lambda: scraped(server, "loops_total", 'service="partly"') == 2)


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b"", PROTOBUF, 200),
        (b"{}", JSON, 200),
        (b"\xff\xff\xff", PROTOBUF, 400),
        (f'{{"resourceSpans": "{SECRET}'.encode(), JSON, 400),
        (b"[" * 100_000, JSON, 400),
        (b"plain", PROTOBUF | GZIP, 400),
        (gzip.compress(b"{}")[:-6], JSON | GZIP, 400),
        (b"{}", {"Content-Type": "text/plain"}, 415),
        (b"{}", JSON | {"Content-Encoding": "br"}, 415),
    ],
    ids=range(9),
)
def test_the_answer_to_an_odd_request(server, body, headers, status):
    answer = post(server, body, headers)
    assert answer.status == status
    assert status == 415 or answer.getheader("Content-Type").startswith(headers["Content-Type"])
    assert SECRET not in server.log.read_text()


def test_health_and_other_paths(server):
    requests = [("GET", "/healthz"), ("GET", "/v1/traces"), ("POST", "/v1/logs")]
    assert [ask(server.http, *request).status for request in requests] == [200, 405, 404]
    assert call(server, b"\xff\xff\xff") is grpc.StatusCode.INVALID_ARGUMENT


def test_more_than_64_mib_once_decompressed_is_refused(server):
    assert post(server, gzip.compress(bytes(TOO_MUCH), 1), PROTOBUF | GZIP).status == 413
    assert post(server, b"", PROTOBUF | {"Content-Length": str(TOO_MUCH)}).status == 413
    assert call(server, bytes(TOO_MUCH), compression=grpc.Compression.Gzip) is grpc.StatusCode.RESOURCE_EXHAUSTED
    assert post(server, protobuf(run(30, HEALTHY))).status == 200


def test_overload_gets_an_answer_that_senders_retry(processes):
    server = start_serve(processes, "--max-runs", "1", "--settle", "600")
    assert post(server, json.dumps(otlp(run(1, HEALTHY * 1700))), JSON).status == 200
    answer = post(server, protobuf(run(2, HEALTHY)))
    assert (answer.status, answer.getheader("Retry-After")) == (503, "1")
    assert call(server, protobuf(run(2, HEALTHY))) is grpc.StatusCode.UNAVAILABLE
    assert scraped(server, "errors_total", "overload") == 2


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
def test_sigterm_judges_and_flushes_what_was_accepted(processes, protocol):
    with Receiver() as receiver:
        endpoint = receiver.grpc_url if protocol == "grpc" else receiver.http_url
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL": protocol}
        server = start_serve(processes, "--settle", "600", env=env)
        assert post(server, protobuf([*run(1, STUCK)[:-1], *run(2, FAILING, service="bank")])).status == 200
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(60) == 0
    assert [attributes(event)["loop_guard.service"] for event in receiver.events()] == ["shop", "bank"]
    assert receiver.total("loop_guard.runs", outcome="stuck") == len(receiver.events("loop_guard.run")) == 2
    assert SECRET not in f"{receiver.requests} {server.log.read_text()}"


def test_tls_and_a_bearer_token(processes, tmp_path):
    certificate, key, token = (tmp_path / name for name in ("certificate.pem", "key.pem", "token"))
    request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    tools.run(need_program("openssl"), *request.split(), "-out", certificate, "-keyout", key)
    token.write_text("right\n")
    server = start_serve(processes, "--tls-cert", certificate, "--tls-key", key, "--token-file", token)
    tls, credentials = (
        ssl.create_default_context(cafile=certificate),
        grpc.ssl_channel_credentials(certificate.read_bytes()),
    )
    for given, status, code in (("Bearer right", 200, "OK"), ("Bearer wrong", 401, "UNAUTHENTICATED")):
        assert post(server, b"", PROTOBUF | {"Authorization": given}, tls=tls).status == status
        assert call(server, b"", credentials, metadata=[("authorization", given)]).name == code
    assert post(server, b"", tls=tls).status == 401
    assert ask(server.http, "GET", "/healthz", tls=tls).status == 200
    assert call(server, b"") is grpc.StatusCode.UNAVAILABLE


def test_it_binds_loopback_unless_told_otherwise(capsys):
    with pytest.raises(SystemExit):
        main(["serve", "--help"])
    assert re.findall(r"default:\s+([\d.]+):", capsys.readouterr().out) == ["127.0.0.1"] * 3


@pytest.mark.parametrize("flag", ["--grpc", "--http", "--metrics"])
def test_a_port_that_is_taken_is_named(server, processes, flag):
    with pytest.raises(RuntimeError, match=rf"exited with 2:\n.*cannot listen on {server.grpc} \({flag}\)"):
        start_serve(processes, flag, server.grpc)
