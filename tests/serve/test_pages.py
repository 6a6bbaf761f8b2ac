"""`/loops` and `/loops.json`."""

import base64
import json
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.audit.browser import Browser
from tests.fleet.collector import start_serve
from tests.fleet.processes import Processes
from tests.serve.client import PROTOBUF, ask, post
from tests.support.programs import need_program
from tests.support.rig import wait_until
from tests.support.traces import FAILING, HEALTHY, SECRET, STUCK, protobuf, run, trace_id

TOKEN = "let-me-in"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
MARKUP = "<img src=x onerror=alert(1)>"


def loops(server):
    return json.loads(ask(server.http, "GET", "/loops.json", headers=BEARER).body)


def basic(credentials):
    return {"Authorization": f"Basic {base64.b64encode(credentials.encode()).decode()}"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """It has seen a healthy run, a loop that has ended, and one that is still going."""
    with Processes(tmp_path_factory.mktemp("serve")) as started:
        (token := started.path("token")).write_text(TOKEN)
        link = "https://traces.example/{trace_id}"
        server = start_serve(started, "--settle", "0", "--token-file", token, "--trace-url", link)
        spans = [*run(1, HEALTHY), *run(2, FAILING, agent=MARKUP), *run(3, STUCK, service="bank")[:-1]]
        assert post(server, protobuf(spans), PROTOBUF | BEARER).status == 200
        wait_until(lambda: len(loops(server)["runs"]) == 2)
        yield server


def test_the_open_loop_is_listed_before_the_one_that_has_ended(server):
    report = loops(server)
    listed = [(run["trace_id"], run["open"], run["loops"][0]["code"]) for run in report["runs"]]
    assert listed == [(trace_id(3), True, "STAGNANT_RESULT"), (trace_id(2), False, "ERROR_LOOP")]
    assert (report["version"], report["summary"]["runs"], report["summary"]["tool_calls"]) == (1, 3, 12)


@pytest.mark.parametrize("path", ["/loops", "/loops.json"])
def test_a_page_needs_the_token_and_shows_no_content(server, path):
    wrong = [{}, {"Authorization": "Bearer no"}, basic("me:no"), basic(TOKEN), {"Authorization": "Basic ?a"}]
    for headers in wrong:
        answer = ask(server.http, "GET", path, headers=headers)
        assert (answer.status, b"bank" in answer.body) == (401, False)
    for headers in (BEARER, basic(f"anyone:{TOKEN}")):
        answer = ask(server.http, "GET", path, headers=headers)
        assert (answer.status, b"bank" in answer.body, SECRET.encode() in answer.body) == (200, True, False)
    assert ask(server.metrics, "GET", path).status == 404


def test_a_password_does_not_let_a_browser_send_telemetry(server):
    assert post(server, b"", PROTOBUF | basic(f"anyone:{TOKEN}")).status == 401


def test_a_browser_gets_in_with_the_token_and_draws_the_runs(server, tmp_path):
    with closing(Browser(need_program("chromium", "chromium-browser", "google-chrome"), tmp_path)) as browser:
        browser.open(SimpleNamespace(as_uri=lambda: f"http://me:{TOKEN}@{server.http}/loops"))
        text = browser.evaluate("document.body.innerText")
        assert all(words in text for words in ("Live loops", "bank", MARKUP))
        links = [link for link in browser.each("#runs a", "href") if link.startswith("https:")]
        assert links == [f"https://traces.example/{trace_id(number)}" for number in (3, 2)]
        assert browser.each("#now .heading a", "href") == links[:1]
        assert browser.errors() == []


def test_the_list_follows_a_run_to_its_end_and_keeps_the_latest_and_the_worst(processes):
    server = start_serve(processes, "--settle", "0")
    assert (loops(server)["runs"], ask(server.http, "GET", "/loops").status) == ([], 200)
    *calls, root = run(1, STUCK)
    post(server, protobuf(calls))
    wait_until(lambda: [run["open"] for run in loops(server)["runs"]] == [True])
    post(server, protobuf([root]))
    wait_until(lambda: [run["open"] for run in loops(server)["runs"]] == [False])

    post(server, protobuf([span for number in range(2, 252) for span in run(number, STUCK[:3])]))
    wait_until(lambda: loops(server)["summary"]["looping_runs"] == 251)
    assert [run["trace_id"] for run in loops(server)["runs"]] == [
        trace_id(number) for number in (*range(251, 51, -1), 1)
    ]
    assert b"leaves out 50 other runs" in ask(server.http, "GET", "/loops").body
