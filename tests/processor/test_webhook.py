"""`webhook_url`, against a real HTTP server."""

import base64
import logging
import os
import re
import threading
import time
from email.utils import formatdate

import pytest
from opentelemetry.sdk.resources import Resource

from otel_loop_guard import Enforcer, LoopGuardSpanProcessor
from otel_loop_guard.telemetry.webhook import channel, folding, posting
from otel_loop_guard.telemetry.webhook.messages import Cause
from tests.fleet.processes import free_address
from tests.support.process import program
from tests.support.rig import Rig, wait_until
from tests.support.webhook import TOKEN, Endpoint


@pytest.fixture(autouse=True)
def _quick_retries_and_patient_flushes(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(posting, "PAUSES", (0, 0, 0))
    monkeypatch.setattr(posting, "TIMEOUT_SECONDS", 60)
    monkeypatch.setattr(channel, "FLUSH_SECONDS", 60)
    monkeypatch.setattr(channel, "_channels", {})


@pytest.fixture
def endpoint():
    with Endpoint() as started:
        yield started


def loop(rig, tool="search", agent="assistant", **call):
    with rig.agent(agent):
        rig.turns(4, tool, **call)


def lost(rig):
    return rig.total("loop_guard.errors", reason="webhook")


def test_a_loop_is_posted_with_its_events_attributes_and_a_text(endpoint):
    rig = Rig(webhook_url=endpoint.url, trace_url="https://traces.test/?a=1&id={trace_id}")
    rig.tracer.resource = Resource({"service.name": "shop", "service.version": "1.4.2", "deployment.environment": "eu"})
    loop(rig)
    rig.provider.force_flush()
    [message], [event] = endpoint.messages, rig.events()
    trace_id = f"{event.trace_id:032x}"
    assert message.pop("text").splitlines() == [
        "STAGNANT_RESULT in shop/assistant (1.4.2, eu)",
        "search gave the same result for the same arguments 3 times running (calls 1-3).",
        f"<https://traces.test/?a=1&amp;id={trace_id}|Open the trace>",
    ]
    assert message == {**event.attributes, "trace_id": trace_id, "span_id": f"{event.span_id:016x}"}
    assert endpoint.headers[0]["Content-Type"] == "application/json"


@pytest.mark.parametrize("include_content", [False, True])
def test_content_is_posted_only_if_asked_for_and_never_in_the_text(endpoint, include_content):
    rig = Rig(webhook_url=endpoint.url, include_content=include_content)
    loop(rig, result=None, error="no refunds for card 4242")
    rig.processor.shutdown()
    [message] = endpoint.messages
    assert ("refunds" in str(message)) is include_content
    assert "refunds" not in message["text"]


def test_names_make_no_mention_and_no_link(endpoint):
    rig = Rig(webhook_url=endpoint.url)
    name = "<!channel> <@U1> @here #general https://a.test [a](b) www.a.test"
    for _ in range(2):
        loop(rig, name, name)
    rig.processor.shutdown()
    assert (endpoint.tools(), endpoint.counts()) == ([name], [1])
    for message in endpoint.messages:
        assert "&lt;!channel&gt;" in message["text"]
        assert not re.search(r"[<>]|[@#]\w|://|\]\(|\.test", message["text"])


def test_a_bad_release_gives_a_message_for_each_of_ten_causes_and_then_one_count(endpoint):
    rig = Rig(webhook_url=endpoint.url)
    for tool in ["search"] * 40 + [f"tool{number}" for number in range(25)]:
        loop(rig, tool)
    rig.processor.shutdown()
    assert endpoint.tools() == ["search", *(f"tool{number}" for number in range(9))]
    assert endpoint.counts() == [39 + 16]
    lines = endpoint.messages[-1]["text"].splitlines()
    assert lines[:2] == ["55 more loops had no message:", "• 39 of STAGNANT_RESULT in shop/assistant, at search"]
    assert lines[-1] == "• 7 with other causes"


def test_a_cause_gets_a_new_message_only_after_a_period_without_it():
    cause, folded = Cause("shop", "assistant", None, None, "ERROR_LOOP", "fetch"), folding.Folding()
    admitted = []
    for loops in (2, 1, 1, 0, 1):
        admitted.append([folded.admit(cause) for _ in range(loops)])
        folded.begin_period()
    assert admitted == [[True, False], [False], [False], [], [True]]


def test_counts_come_without_a_shutdown_and_the_thread_ends_when_all_is_quiet(endpoint, monkeypatch):
    monkeypatch.setattr(folding, "PERIOD_SECONDS", 0.05)
    rig, before = Rig(webhook_url=endpoint.url), set(threading.enumerate())
    endpoint.open.clear()  # No period ends while the first message is being posted.
    for _ in range(3):
        loop(rig)
    [thread] = [thread for thread in set(threading.enumerate()) - before if "webhook" in thread.name]
    endpoint.open.set()
    wait_until(lambda: not thread.is_alive())
    assert (endpoint.tools(), endpoint.counts()) == (["search"], [2])
    loop(rig)
    wait_until(lambda: endpoint.tools() == ["search"] * 2)


@pytest.mark.parametrize(
    ("statuses", "attempts", "losses"), [([500, 429], 3, 0), ([503] * 3, 3, 1), ([404], 1, 1), ([302], 1, 1)]
)
def test_only_failures_that_may_pass_are_retried(statuses, attempts, losses, caplog):
    caplog.set_level(logging.DEBUG)
    with Endpoint(*((status, {"Location": "/elsewhere", "Retry-After": "soon"}) for status in statuses)) as endpoint:
        loop(rig := Rig(webhook_url=endpoint.url))
        rig.processor.shutdown()
    assert (len(endpoint.messages), lost(rig)) == (attempts, losses)
    assert caplog.text.count(f"webhook_url: HTTP {statuses[0]}") == losses
    assert TOKEN not in caplog.text


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_respected(as_date):
    due = int(time.time()) + 2
    with Endpoint((429, {"Retry-After": formatdate(due, usegmt=True) if as_date else "1"})) as endpoint:
        loop(rig := Rig(webhook_url=endpoint.url))
        rig.processor.shutdown()
    first, second = endpoint.times
    assert second >= (due if as_date else first + 1) - 0.01


@pytest.mark.parametrize("address", [None, "127.0.0.1:no-port", "[::1"])
def test_a_dead_endpoint_is_counted_and_its_url_is_not_logged(address, caplog):
    caplog.set_level(logging.DEBUG)
    loop(rig := Rig(webhook_url=f"http://{address or free_address()}/{TOKEN}"))
    rig.processor.shutdown()
    assert (rig.codes(), lost(rig)) == (["STAGNANT_RESULT"], 1)
    assert "could not deliver a message to webhook_url" in caplog.text
    assert TOKEN not in caplog.text


def test_an_endpoint_that_hangs_holds_up_neither_the_application_nor_its_shutdown(endpoint, monkeypatch, caplog):
    monkeypatch.setattr(channel, "FLUSH_SECONDS", 0.05)
    monkeypatch.setattr(channel, "MOST_WAITING", 2)
    endpoint.open.clear()
    rig = Rig(webhook_url=endpoint.url)
    for tool in "abc":
        loop(rig, tool)
    assert (len(rig.codes()), lost(rig)) == (3, 1)
    for _ in range(2):
        rig.processor.shutdown()
    assert caplog.text.count("no answer before shutdown") == 1
    endpoint.open.set()
    wait_until(lambda: endpoint.tools() == ["a", "b"])


def test_an_attempt_times_out(endpoint, monkeypatch, caplog):
    monkeypatch.setattr(posting, "TIMEOUT_SECONDS", 0.05)
    endpoint.open.clear()
    loop(Rig(webhook_url=endpoint.url))
    wait_until(lambda: "webhook_url: TimeoutError" in caplog.text)


def test_a_login_in_the_url_is_sent_as_basic_authentication(endpoint):
    loop(rig := Rig(webhook_url=endpoint.url.replace("//", "//ann:p%40ss@")))
    rig.processor.shutdown()
    assert endpoint.headers[0]["Authorization"] == "Basic " + base64.b64encode(b"ann:p@ss").decode()


@pytest.mark.parametrize("who_has_the_url", [("enforcer",), ("processor",), ("enforcer", "processor")])
def test_a_loop_that_an_enforcer_and_a_processor_both_see_is_posted_once(endpoint, who_has_the_url):
    options = {who: {"webhook_url": endpoint.url} for who in who_has_the_url}
    enforcer, rig = Enforcer(**options.get("enforcer", {})), Rig(**options.get("processor", {}))

    @enforcer.tool
    def search(q):
        return "No articles were found."

    with rig.agent(), enforcer.run("assistant"):
        for _ in range(4):
            with rig.start_tool():
                search("refunds")
    channel.finish(endpoint.url)
    assert (endpoint.tools(), endpoint.counts()) == (["search"], [])


@pytest.mark.parametrize("url", [f"hooks.test/{TOKEN}", f"https://hooks.test/ {TOKEN}", TOKEN.encode(), [TOKEN]])
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises((TypeError, ValueError), match="webhook_url must be") as refused:
        LoopGuardSpanProcessor(webhook_url=url)
    assert TOKEN not in str(refused.value)


@pytest.mark.parametrize("line", ['[services]\nwebhook_url = "{}"', 'webhook = "{}"', "webhook_url = {}"])
def test_a_misplaced_url_is_not_quoted(line, tmp_path):
    (tmp_path / "guard.toml").write_text(line.format(f"https://hooks.test/{TOKEN}"))
    with pytest.raises((TypeError, ValueError), match=r"guard\.toml") as refused:
        LoopGuardSpanProcessor(config=tmp_path / "guard.toml")
    assert TOKEN not in str(refused.value)


PROGRAM = """
import os, sys
from otel_loop_guard import Enforcer
from otel_loop_guard.telemetry.webhook import channel
from tests.support.rig import Rig

channel.FLUSH_SECONDS = 60

def loop(rig):
    with rig.agent():
        rig.turns(4)
"""


def test_an_enforcer_alone_posts_before_the_process_exits(endpoint):
    source = """
enforcer = Enforcer()
search = enforcer.tool(lambda: "nothing", name="search")
for _ in range(3):
    with enforcer.run():
        for _ in range(4):
            search()
"""
    program(PROGRAM + source, OTEL_LOOP_GUARD_WEBHOOK_URL=endpoint.url + "\n")
    assert (endpoint.tools(), endpoint.counts()) == (["search"], [2])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_posts_its_own_loops_and_not_its_parents(endpoint):
    source = """
rig = Rig()
for _ in range(3):
    loop(rig)
if os.fork() == 0:
    loop(rig)
    sys.exit()
assert os.wait()[1] == 0
"""
    program(PROGRAM + source, OTEL_LOOP_GUARD_WEBHOOK_URL=endpoint.url)
    assert (endpoint.tools(), endpoint.counts()) == (["search", "search"], [2])


def test_an_http_instrumentation_does_not_record_the_url(endpoint):
    pytest.importorskip("opentelemetry.instrumentation.urllib", reason="see tests/vendors/requirements.txt")
    source = """
from urllib.request import urlopen
from opentelemetry.instrumentation.urllib import URLLibInstrumentor

rig = Rig()
URLLibInstrumentor().instrument(tracer_provider=rig.provider, meter_provider=rig.meter_provider)
urlopen(os.environ["OTEL_LOOP_GUARD_WEBHOOK_URL"].partition("services")[0] + "ordinary").close()
loop(rig)
rig.processor.shutdown()
print([span.to_json() for span in rig.spans()], rig.metrics())
"""
    recorded = program(PROGRAM + source, OTEL_LOOP_GUARD_WEBHOOK_URL=endpoint.url).stdout
    assert endpoint.tools() == ["search"]
    assert "/ordinary" in recorded
    assert TOKEN not in recorded


def test_the_thread_imports_nothing_since_a_fork_would_leave_the_child_with_half_a_module(endpoint):
    source = """
import threading

def note(event, arguments):
    if event == "import" and threading.current_thread() is not threading.main_thread():
        print(arguments[0])

sys.addaudithook(note)
loop(Rig())
"""
    assert program(PROGRAM + source, OTEL_LOOP_GUARD_WEBHOOK_URL=endpoint.url).stdout == ""
    assert endpoint.tools() == ["search"]
