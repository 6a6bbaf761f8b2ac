"""private.yaml in the real Collector: `serve` finds the loops, and the backend gets no content."""

import gzip
import json
import re
import runpy

import pytest

from otel_loop_guard.dialects.privacy import MODEL_FRAME
from tests.enforce.stacks import need_framework
from tests.fleet.collector import expect_loops, post, start_backend, start_collector, start_serve
from tests.fleet.processes import eventually
from tests.fleet.tools import CONFIGS
from tests.fleet.traffic import Application, Call
from tests.privacy.samples import MODEL_SPANS, PLAIN, SAFE_LIST, SECRET, write_model_span, write_plain_span
from tests.support.data import DATA


@pytest.fixture
def backend(processes):
    return start_backend(processes, mebibytes=64)


@pytest.fixture
def serve(processes):
    return start_serve(processes)


@pytest.fixture
def collector(processes, backend, serve):
    addresses = {"BACKEND_ENDPOINT": backend.grpc, "LOGS_ENDPOINT": backend.url, "LOOP_GUARD_ENDPOINT": serve.grpc}
    return start_collector(processes, "passive.yaml", additions=["private.yaml"], **addresses)


def wait_for(records, count):
    def arrived():
        found = records()
        assert len(found) == count
        return found

    return eventually(arrived)


def values(record):
    """The attributes, less those that were emptied."""
    pairs = [(pair["key"], *pair["value"].values()) for pair in record.get("attributes", ())]
    return {key: value for key, value in pairs if value != ""}


def as_text(attributes):
    return {key: str(value) for key, value in attributes.items()}


def test_the_committed_file_is_what_the_generator_writes():
    generated = runpy.run_path(str(CONFIGS / "generate.py"))["render"]()
    assert (CONFIGS / "private.yaml").read_text() == generated, "run: python collector-config/generate.py"


def test_serve_finds_the_loop_and_the_backend_gets_every_span_without_content(processes, collector, serve, backend):
    shop = Application(processes, "shop", collector.url)
    shop.run("buyer", [Call("search", {"customer": SECRET}, f"There are no orders for {SECRET}.")] * 5)
    shop.flush()
    expect_loops(serve, 1)
    wait_for(backend.spans, len(shop.span_ids))
    assert SECRET not in backend.traces.read_text()


def test_it_keeps_what_strip_content_keeps(processes, collector, backend):
    shop = Application(processes, "shop", collector.url)
    for name, kept, _ in MODEL_SPANS:
        write_model_span(shop.tracer, name, kept)
    write_plain_span(shop.tracer)
    write_model_span(shop.tracer, "chat", SAFE_LIST)
    shop.flush()
    received = wait_for(backend.spans, len(MODEL_SPANS) + 2)
    *spans, plain, chat = sorted(received, key=lambda span: span["startTimeUnixNano"])
    assert values(chat) == {"gen_ai.response.finish_reasons": {"values": [{"stringValue": "stop"}]}}
    assert SECRET not in backend.traces.read_text()
    assert [(span["name"], values(span)) for span in spans] == [(name, as_text(kept)) for _, kept, name in MODEL_SPANS]
    assert [event["name"] for event in spans[0]["events"]] == ["stripped", "exception"]
    assert (plain["name"], values(plain)) == ("GET /orders?page=2", as_text(PLAIN))
    assert (plain["status"]["message"], values(plain["events"][0])) == ("timed out", {"key": "orders 2"})


def test_a_tools_exception_is_taken_off_the_http_span_around_the_agent(processes, collector, backend):
    need_framework("langchain")
    from langchain_core.tools import tool

    @tool
    def refund(customer: str) -> str:
        """Refunds the last order."""
        raise LookupError(f"{customer} has no orders")

    shop = Application(processes, "shop", collector.url)
    with pytest.raises(LookupError), shop.tracer.start_as_current_span("POST /ask", attributes=PLAIN):
        refund.invoke({"customer": SECRET})
    with pytest.raises(LookupError), shop.tracer.start_as_current_span("GET /stock", attributes=PLAIN):
        raise LookupError("no such shelf")
    shop.flush()
    spans = {span["name"]: span for span in wait_for(backend.spans, 2)}
    assert SECRET not in backend.traces.read_text()
    assert values(spans["POST /ask"]) == as_text(PLAIN)
    assert values(spans["POST /ask"]["events"][0])["exception.type"] == "LookupError"
    assert spans["GET /stock"]["status"]["message"] == "LookupError: no such shelf"
    assert values(spans["GET /stock"]["events"][0])["exception.message"] == "no such shelf"


@pytest.mark.parametrize(
    ("frame", "is_an_agents"),
    [
        ('File "/srv/venv/lib/python3.12/site-packages/pydantic_ai/tools.py", line 9', True),
        (r'File "C:\venv\Lib\site-packages\google\adk\runners.py", line 9', True),
        ("at execute (/srv/node_modules/ai/dist/index.js:9:1)", True),
        ("at invoke (/srv/node_modules/@langchain/core/dist/tools/index.js:9:1)", True),
        ("at org.springframework.ai.tool.method.MethodToolCallback.call(MethodToolCallback.java:9)", True),
        ('File "/srv/venv/lib/python3.12/site-packages/aiohttp/web.py", line 9', False),
        ('File "/srv/venv/lib/python3.12/site-packages/google/api_core/retry.py", line 9', False),
        ('File "/srv/travel/agents/views.py", line 9', False),
    ],
)
def test_a_stack_frame_shows_whether_an_exception_came_through_an_agent(frame, is_an_agents):
    assert bool(re.search(MODEL_FRAME, frame)) is is_an_agents


def test_the_applications_own_log_records_stay_as_they_are(collector, backend):
    records = [
        {"eventName": "gen_ai.user.message", "body": {"stringValue": SECRET}},
        {"body": {"stringValue": "Order 7 has shipped"}},
    ]
    post(collector, {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]})
    bodies = [record["body"]["stringValue"] for record in wait_for(backend.events, 2)]
    assert bodies == ["stripped", "Order 7 has shipped"]


def test_no_sentence_of_any_recording_reaches_the_backend(collector, backend):
    sent = {"spans": 0, "logRecords": 0}
    for path in [*DATA.glob("captures/*/*.jsonl.gz"), *DATA.glob("coding-agents/*/*.jsonl.gz")]:
        # JavaScript writes NaN as null, which the Collector's receiver refuses.
        lines = gzip.decompress(path.read_bytes()).replace(b'"doubleValue":null', b'"doubleValue":0').splitlines()
        for request in map(json.loads, lines):
            for resources, scopes, records in (
                ("resourceSpans", "scopeSpans", "spans"),
                ("resourceLogs", "scopeLogs", "logRecords"),
            ):
                if resources in request:
                    post(collector, {resources: request[resources]})
                    groups = [group for resource in request[resources] for group in resource[scopes]]
                    sent[records] += sum(len(group.get(records, ())) for group in groups)
    received = [*wait_for(backend.spans, sent["spans"]), *wait_for(backend.events, sent["logRecords"])]
    texts = {text for record in received for text in re.findall(r'"stringValue": "(.*?)"[,}]', json.dumps(record))}
    assert min(sent.values()) > 100
    sentences = {text for text in texts if re.search(r"\w+ \w+ \w+|refund", text)}
    assert sentences == {"Delegate work to coworker"}  # This is the name of a tool of CrewAI.
