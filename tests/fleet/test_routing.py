"""Which spans and log records the real Collector sends to which replica, and to which backend."""

import gzip
import itertools
import json
import random
import uuid

import pytest

from tests.fleet.collector import audit, expect_spans, post, scraped, start_backend, start_collector, start_serve
from tests.fleet.processes import eventually
from tests.fleet.tools import CONFIGS, ROOT
from tests.fleet.traffic import HEALTHY, Application
from tests.support.programs import need_module

yaml = need_module("yaml")


class Sender:
    """Posts records one at a time. Each says which `group` it must stay with."""

    def __init__(self, collector):
        self.collector, self.random, self.sent = collector, random.Random(1), 0

    def id(self):
        return uuid.UUID(int=self.random.getrandbits(128)).hex

    def span(self, group, scope, attributes=None, resource=None, trace=None):
        span = {"name": "work", "traceId": trace or self.id(), "spanId": self.id()[:16]}
        self._post("Spans", "spans", span, scope, {"group": group, **(attributes or {})}, resource)

    def event(self, group, scope, attributes=None, resource=None, trace=""):
        attributes = {"group": group, "event.name": "tool_result", **(attributes or {})}
        self._post("Logs", "logRecords", {"traceId": trace}, scope, attributes, resource)

    def log(self, group, scope, **fields):
        self._post("Logs", "logRecords", fields, scope, {"group": group}, None)

    def _post(self, signal, records, record, scope, attributes, resource):
        def listed(values):
            return {"attributes": [{"key": key, "value": {"stringValue": text}} for key, text in values.items()]}

        scopes = [{"scope": {"name": scope}, records: [record | listed(attributes)]}]
        post(self.collector, {f"resource{signal}": [{"resource": listed(resource or {}), f"scope{signal}": scopes}]})
        self.sent += 1


def groups(backend):
    records = backend.spans() + backend.events()
    return [a["value"]["stringValue"] for record in records for a in record["attributes"] if a["key"] == "group"]


# Each of these sends one conversation, with the scopes and ids that the program really uses.


def claude_code(send, session):
    for agent in (session, send.id()):
        ids = {"session.id": session}
        send.span(session, "com.anthropic.claude_code.tracing", ids | {"gen_ai.conversation.id": agent})
        send.event(session, "com.anthropic.claude_code.events", ids)
        send.event(session, "com.anthropic.claude_code.events", ids, trace=send.id())


def gemini_cli(send, session):
    for _ in range(2):
        send.span(session, "gemini-cli", {"gen_ai.conversation.id": session})
        send.event(session, "gemini-cli", {"session.id": session})
        send.event(session, "gemini-cli", {"session.id": session}, trace=send.id())


def qwen_code(send, session):
    for trace in ("", send.id()):
        send.span(session, "qwen-code", {"session.id": session})
        send.event(session, "qwen-code", {"session.id": session}, trace=trace)


def copilot_cli(send, session):
    for _ in range(3):
        send.span(session, "github.copilot", {"gen_ai.conversation.id": session})


def codex(send, service):
    """Only its logs name the host."""
    resource, scope = {"service.name": service}, "codex_otel.log_only"
    for trace in ("", send.id()):
        send.span(service, "codex_exec", resource=resource)
        send.event(service, scope, {"conversation.id": send.id()}, resource | {"host.name": "laptop"}, trace)


def opencode(send, process):
    for attributes in ({}, {"session.id": send.id()}, {"session.id": send.id()}):
        send.span(process, "opencode", attributes, {"service.instance.id": process})


def pydantic_ai(send, conversation):
    for _ in range(3):
        send.span(conversation, "pydantic-ai", {"gen_ai.conversation.id": conversation})


def langgraph(send, thread):
    for _ in range(3):
        send.span(thread, "openinference.instrumentation.langchain", {"session.id": thread})


def langgraph_with_no_thread(send, trace):
    send.span(trace, "openinference.instrumentation.langchain", trace=trace)
    send.span(trace, "app", trace=trace)


def any_other_agent(send, trace):
    """Only some of its spans name a session, which must not take them from their trace."""
    send.span(trace, "agents", trace=trace)
    send.span(trace, "agents", {"session.id": send.id()}, trace=trace)
    send.event(trace, "opentelemetry.instrumentation.openai_v2", trace=trace)


PROGRAMS = [claude_code, gemini_cli, qwen_code, copilot_cli, codex, opencode]
PROGRAMS += [pydantic_ai, langgraph, langgraph_with_no_thread, any_other_agent]


@pytest.fixture
def sharded(processes):
    backend, *replicas = (start_backend(processes) for _ in range(3))
    addresses = {f"LOOP_GUARD_ENDPOINT_{n}": replica.grpc for n, replica in enumerate(replicas)}
    return start_collector(processes, "sharded.yaml", BACKEND_ENDPOINT=backend.grpc, **addresses), backend, replicas


def test_each_trace_goes_whole_to_one_replica(processes, sharded):
    collector, backend, replicas = sharded
    shop = Application(processes, "shop", collector.url)
    shop.run("buyer", HEALTHY, times=16)
    shop.flush()

    expect_spans(backend, shop.span_ids)
    for replica, digits in zip(replicas, ["01234567", "89abcdef"], strict=True):
        expect_spans(replica, [span["spanId"] for span in backend.spans() if span["traceId"][-1] in digits])
    assert "loop_guard.route" not in backend.traces.read_text()


def test_each_conversation_goes_whole_to_one_replica_and_both_get_some(sharded):
    collector, _, replicas = sharded
    send = Sender(collector)
    conversations = {program: [send.id() for _ in range(12)] for program in PROGRAMS}
    for program, ids in conversations.items():
        for conversation in ids:
            program(send, conversation)

    def delivered():
        first, second = map(groups, replicas)
        assert len(first) + len(second) == send.sent
        return set(first), set(second)

    first, second = eventually(delivered)
    for program, ids in conversations.items():
        assert not first & second & set(ids), program.__name__
        assert first & set(ids) and second & set(ids), program.__name__


def test_two_replicas_find_the_loops_that_audit_finds_in_recorded_coding_agents(processes):
    recordings = set((ROOT / "tests" / "data" / "coding-agents").glob("*/*.jsonl.gz"))
    # The Collector refuses a request with a number that is null, which Qwen Code sends in this one.
    recordings = sorted(recordings - {ROOT / "tests" / "data" / "coding-agents" / "qwen-full" / "large.jsonl.gz"})
    backend, replicas = start_backend(processes), [start_serve(processes) for _ in range(2)]
    addresses = {f"LOOP_GUARD_ENDPOINT_{n}": replica.grpc for n, replica in enumerate(replicas)}
    collector = start_collector(processes, "sharded.yaml", BACKEND_ENDPOINT=backend.grpc, **addresses)
    for recording in recordings:
        for line in gzip.decompress(recording.read_bytes()).splitlines():
            post(collector, json.loads(line))
    audited = sum(len(run["loops"]) for run in audit(*recordings)["runs"])

    def agreed():
        found = [scraped(replica, "loop_guard_loops_total") for replica in replicas]
        assert sum(found) == audited and all(found)

    eventually(agreed)


def test_two_replicas_find_each_loop_across_requests_once_and_with_all_its_waste(processes):
    backend, replicas = start_backend(processes), [start_serve(processes) for _ in range(2)]
    addresses = {f"LOOP_GUARD_ENDPOINT_{n}": replica.grpc for n, replica in enumerate(replicas)}
    collector = start_collector(processes, "sharded.yaml", BACKEND_ENDPOINT=backend.grpc, **addresses)
    for recording in (ROOT / "tests" / "data" / "across").glob("*.jsonl.gz"):
        for line in gzip.decompress(recording.read_bytes()).splitlines():
            post(collector, json.loads(line))

    def found():
        metrics = "loop_guard_loops_total", "loop_guard_wasted_calls_total"
        assert [sum(scraped(replica, name) for replica in replicas) for name in metrics] == [3, 49 + 11]

    eventually(found)


@pytest.mark.parametrize("with_log_backend", [False, True])
def test_events_go_to_serve_but_for_its_own_and_logs_only_to_a_backend_for_them(processes, with_log_backend):
    backend, serve, logs = (start_backend(processes) for _ in range(3))
    addresses = {"BACKEND_ENDPOINT": backend.grpc, "LOOP_GUARD_ENDPOINT": serve.grpc}
    addresses |= {"LOGS_ENDPOINT": logs.url} if with_log_backend else {}
    collector = start_collector(processes, "passive.yaml", **addresses)
    send = Sender(collector)
    send.log("ours", "otel_loop_guard", eventName="loop_guard.decision")
    send.log("plain", "django.request")
    send.log("named by a field", "openai", eventName="gen_ai.choice")
    send.event("named by an attribute", "gemini-cli")
    collector.process.terminate()  # It sends all that it holds before it exits.
    assert collector.process.wait(timeout=60) == 0

    def delivered():
        assert groups(serve) == ["named by a field", "named by an attribute"]
        assert len(groups(logs)) == (send.sent if with_log_backend else 0)

    eventually(delivered)
    assert groups(backend) == []


def test_the_configs_agree_on_what_they_share():
    """So what is tested with one of them holds for the others."""
    names = ["passive", "sharded", "scale-out", "in-process", "files"]
    configs = [yaml.safe_load((CONFIGS / f"{name}.yaml").read_text()) for name in names]
    for one, other in itertools.combinations(configs, 2):
        for kind in ("receivers", "processors", "exporters"):
            for name in one[kind].keys() & other[kind].keys():
                assert one[kind][name] == other[kind][name], name

    passive, sharded, scale_out, *_ = (config["exporters"] for config in configs)
    to_replica = scale_out["load_balancing/loop_guard"]["protocol"]["otlp"]
    for exporter in (passive["otlp_grpc/loop_guard"], sharded["otlp_grpc/loop_guard_1"]):
        assert exporter == to_replica | {"endpoint": exporter["endpoint"]}


def test_scale_out_with_the_balancer_replaced_by_the_exporter_that_it_wraps(processes):
    """builder.yaml lacks the load-balancing exporter. This runs the rest of the file, per-replica settings included."""
    replica, backend = start_backend(processes), start_backend(processes)
    text = (CONFIGS / "scale-out.yaml").read_text().replace("load_balancing/loop_guard", "otlp_grpc/replica")
    config = yaml.safe_load(text)
    balancer = config["exporters"]["otlp_grpc/replica"]
    config["exporters"]["otlp_grpc/replica"] = balancer["protocol"]["otlp"] | {"endpoint": replica.grpc}
    path = processes.path("scale-out.yaml")
    path.write_text(yaml.safe_dump(config))

    send = Sender(start_collector(processes, path, BACKEND_ENDPOINT=backend.grpc))
    claude_code(send, "one session")
    [key] = balancer["routing_attributes"]

    def routed():
        records = replica.spans() + replica.events()
        routes = [a["value"]["stringValue"] for record in records for a in record["attributes"] if a["key"] == key]
        assert (len(routes), len(set(routes))) == (send.sent, 1)

    eventually(routed)
