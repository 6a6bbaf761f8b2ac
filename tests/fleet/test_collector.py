"""Each shipped config, run by the real Collector. test_end_to_end.py adds Prometheus."""

import json
import signal
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from tests.fleet.collector import audit, start_backend, start_collector, start_serve
from tests.fleet.processes import eventually, free_address
from tests.fleet.tools import CONFIGS, run, run_node
from tests.fleet.traffic import HEALTHY, STUCK, Application, progress, trace_id
from tests.support.programs import need_module, need_program

yaml = need_module("yaml")

# For passive.yaml: a queue that a few spans fill.
TINY_QUEUE = {
    "exporters::otlp_grpc/loop_guard::sending_queue::queue_size": 2000,
    "processors::batch/loop_guard": {"send_batch_size": 1, "send_batch_max_size": 1},
}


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


def post_spans(collector, count):
    """Requests of one span each, with no retry to hide a refusal. Returns the span ids."""
    span_ids = [f"{n:016x}" for n in range(1, count + 1)]
    for span_id in span_ids:
        span = {"traceId": span_id * 2, "spanId": span_id, "name": "x" * 500}
        body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode()
        urlopen(Request(f"{collector.url}/v1/traces", body, {"Content-Type": "application/json"}), timeout=30).close()
    return span_ids


class TestInProcess:
    @pytest.fixture
    def backend(self, processes):
        return start_backend(processes)

    @pytest.fixture
    def collector(self, processes, backend):
        changes = {"processors::tail_sampling::decision_wait": "2s"}
        return start_collector(processes, "in-process.yaml", changes=changes, BACKEND_ENDPOINT=backend.grpc)

    def test_looping_traces_are_kept_and_most_others_dropped(self, processes, backend, collector):
        shop = Application(processes, "shop", collector.url, plugin={})
        healthy = {found for _ in range(200) for found in shop.run("buyer", progress("hats"))}
        looping = {found for _ in range(10) for found in shop.run("buyer", STUCK)}
        shop.flush()

        def sampled():
            kept = {span["traceId"] for span in backend.spans()}
            assert looping <= kept
            return kept

        assert 0 < len(eventually(sampled) & healthy) < len(healthy) / 2

    def test_a_loop_that_starts_after_the_decision_is_kept(self, processes, backend, collector):
        shop = Application(processes, "shop", collector.url, plugin={})
        roots = [shop.begin("buyer") for _ in range(10)]
        for root in roots:
            shop.call(root, HEALTHY)

        def kept(*trace_ids):
            assert set(trace_ids) <= {span["traceId"] for span in backend.spans()}

        def let_other_traffic_pass():
            shop.run("buyer", progress("hats"), times=20)
            [last] = shop.run("buyer", STUCK)
            shop.flush()
            eventually(lambda: kept(last))

        let_other_traffic_pass()  # By now the runs above are decided,
        let_other_traffic_pass()  # and by now forgotten.
        assert {trace_id(root) for root in roots} - {span["traceId"] for span in backend.spans()}
        for root in roots:
            shop.call(root, STUCK)
            shop.end(root)
        shop.flush()
        eventually(lambda: kept(*map(trace_id, roots)))

    def test_metrics_and_events_are_passed_on(self, processes, backend, collector):
        shop = Application(processes, "shop", collector.url, plugin={})
        [looping] = shop.run("buyer", STUCK)
        shop.flush()

        def announced():
            assert [e["traceId"] for e in backend.events() if e["eventName"] == "loop_guard.decision"] == [looping]

        eventually(announced)
        expect_loops(collector, 1)


class TestPassive:
    def start(self, processes, serve_address, changes=None):
        backend = start_backend(processes)
        addresses = {"BACKEND_ENDPOINT": backend.grpc, "LOOP_GUARD_ENDPOINT": serve_address}
        return start_collector(processes, "passive.yaml", changes=changes, **addresses), backend

    def test_serve_sees_what_the_main_pipeline_drops(self, processes):
        serve = start_serve(processes)
        only_roots = {
            "processors::filter": {"trace_conditions": ['span.name != "invoke_agent buyer"']},
            "service::pipelines::traces::processors": ["memory_limiter", "filter"],
        }
        collector, backend = self.start(processes, serve.grpc, only_roots)
        shop = Application(processes, "shop", collector.url)
        shop.run("buyer", STUCK)
        shop.flush()
        expect_loops(serve, 1)
        expect_spans(backend, shop.span_ids[-1:])

    def test_a_dead_serve_with_a_full_queue_holds_nothing_up(self, processes):
        collector, backend = self.start(processes, free_address(), TINY_QUEUE)
        expect_spans(backend, post_spans(collector, 100))

    def test_nor_does_a_frozen_one(self, processes):
        serve = start_serve(processes)
        serve.process.send_signal(signal.SIGSTOP)
        collector, backend = self.start(processes, serve.grpc, TINY_QUEUE)
        expect_spans(backend, post_spans(collector, 100))

    def test_it_is_the_batch_processor_that_shields_the_sender(self, processes):
        unshielded = TINY_QUEUE | {"service::pipelines::traces/loop_guard::processors": []}
        collector, _ = self.start(processes, free_address(), unshielded)
        with pytest.raises(HTTPError, match="503"):
            post_spans(collector, 100)

    def test_tls_and_a_token(self, processes, tmp_path):
        cert, key, token = tmp_path / "cert.pem", tmp_path / "key.pem", tmp_path / "token"
        request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=serve"]
        run(need_program("openssl"), *request, "-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key)
        token.write_text("open-sesame\n")
        serve = start_serve(processes, "--tls-cert", cert, "--tls-key", key, "--token-file", token)
        secured = {"tls": {"insecure": False, "ca_file": str(cert)}, "headers": {"authorization": "Bearer open-sesame"}}
        collector, _ = self.start(processes, serve.grpc, {"exporters::otlp_grpc/loop_guard": secured})
        shop = Application(processes, "shop", collector.url)
        shop.run("buyer", STUCK)
        shop.flush()
        expect_loops(serve, 1)

    def test_an_agent_in_node(self, processes):
        serve = start_serve(processes)
        collector, _ = self.start(processes, serve.grpc)
        run_node("agent.cjs", collector.url)
        expect_loops(serve, 1)
        run_node("agent.cjs", serve.url)  # With no Collector, it is `serve` that reads Node's JSON.
        expect_loops(serve, 2)
        assert scraped(serve, "loop_guard_tool_calls_total") == 2 * 10


def test_scale_out_with_the_balancer_replaced_by_the_exporter_that_it_wraps(processes):
    """builder.yaml lacks the load-balancing exporter. This runs the rest of the file, per-replica settings included."""
    serve, backend = start_serve(processes), start_backend(processes)
    config = yaml.safe_load((CONFIGS / "scale-out.yaml").read_text())
    balancer = config["exporters"].pop("load_balancing/loop_guard")
    assert balancer["routing_key"] == "traceID"
    config["exporters"]["otlp_grpc/replica"] = balancer["protocol"]["otlp"] | {"endpoint": serve.grpc}
    pipeline = config["service"]["pipelines"]["traces/loop_guard"]
    assert pipeline["exporters"] == ["load_balancing/loop_guard"]
    pipeline["exporters"] = ["otlp_grpc/replica"]
    path = processes.path("scale-out.yaml")
    path.write_text(yaml.safe_dump(config))

    shop = Application(processes, "shop", start_collector(processes, path, BACKEND_ENDPOINT=backend.grpc).url)
    shop.run("buyer", STUCK)
    shop.flush()
    expect_loops(serve, 1)
    expect_spans(backend, shop.span_ids)


def test_sharded_sends_each_trace_whole_to_one_replica(processes):
    backend, *replicas = (start_backend(processes) for _ in range(3))
    addresses = {f"LOOP_GUARD_ENDPOINT_{n}": replica.grpc for n, replica in enumerate(replicas)}
    collector = start_collector(processes, "sharded.yaml", BACKEND_ENDPOINT=backend.grpc, **addresses)
    shop = Application(processes, "shop", collector.url)
    shop.run("buyer", HEALTHY, times=16)
    shop.flush()

    expect_spans(backend, shop.span_ids)
    for replica, digits in zip(replicas, ["01234567", "89abcdef"], strict=True):
        expect_spans(replica, [span["spanId"] for span in backend.spans() if span["traceId"][-1] in digits])


@pytest.mark.parametrize("compression", ["", "zstd"])
@pytest.mark.parametrize("encoding", ["json", "proto"])
def test_audit_reads_the_files(processes, tmp_path, encoding, compression):
    changes = {"exporters::file": {"format": encoding, "compression": compression}}
    collector = start_collector(processes, "files.yaml", changes=changes, TRACE_FILE="traces/traces.jsonl")
    shop = Application(processes, "shop", collector.url)
    shop.run("buyer", HEALTHY, times=30)
    looping = shop.run("buyer", STUCK, times=2)
    shop.flush()
    collector.process.terminate()
    assert collector.process.wait(timeout=60) == 0

    report = audit(*(tmp_path / "traces").iterdir())
    assert (report["summary"]["runs"], report["summary"]["skipped_records"]) == (32, 0)
    assert sorted(found["trace_id"] for found in report["runs"]) == sorted(looping)
