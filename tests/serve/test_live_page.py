"""`/loops` in a real browser, while traffic arrives."""

import re
import shlex
import subprocess
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.audit.browser import Browser
from tests.audit.test_live_report import priced
from tests.fleet.collector import COMMAND, start_serve
from tests.fleet.processes import eventually
from tests.fleet.tools import environment
from tests.serve.client import JSON, PROTOBUF, ask, post
from tests.support.programs import need_program
from tests.support.traces import HEALTHY, SECOND, STUCK, protobuf, run, trace_id, without_content

LINK = "https://traces.example/{trace_id}"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    program = need_program("chromium", "chromium-browser", "google-chrome")
    with closing(Browser(program, tmp_path_factory.mktemp("profile"))) as browser:
        yield browser


def visit(page, server, user="", **how):
    page.open(SimpleNamespace(as_uri=lambda: f"http://{user}{server.http}/loops"), **how)


def send(server, *traces):
    assert post(server, protobuf([span for spans in traces for span in spans])).status == 200


def wait_for(page, selector, words):
    def shown():
        assert words in " ".join(page.each(selector))

    eventually(shown)


def test_it_updates_under_a_filter_a_chosen_offender_and_open_warnings(processes, page):
    server = start_serve(processes, "--settle", "0")
    send(server, run(1, STUCK), run(2, without_content(HEALTHY), "mute"))
    visit(page, server)
    wait_for(page, "h1", "1 of 2 runs looped, 0 still looping")
    page.click("#warnings summary")
    page.click("#offenders .link")
    page.type("#filter", "search")
    updated = page.each("#updated")

    send(server, *(run(n, STUCK)[:-1] for n in (3, 4)), run(5, STUCK), run(6, STUCK * 5, "worse"))
    wait_for(page, "h1", "5 of 6 runs looped, 2 still looping")
    assert page.each("#runs .heading code") == [trace_id(5), trace_id(1)]
    assert page.each("#offenders [aria-pressed=true]") == ["assistant"]
    assert (page.each("#filter:focus", "value"), page.each("#filter", "selectionStart")) == (["search"], [6])
    assert (len(page.each("#warnings li")), page.errors()) == (1, [])
    assert page.each("#updated") != updated


@pytest.mark.parametrize("width", [380, 1200])
def test_focus_selection_and_place_stay_while_runs_arrive_above(processes, page, width):
    server = start_serve(processes, "--settle", "0", "--trace-url", LINK)
    send(server, *(run(n, STUCK) for n in range(1, 9)))
    visit(page, server, width=width)
    wait_for(page, "h1", "8 of 8")
    page.tab_to(f"#runs a[href$='{trace_id(3)}']")
    page.evaluate("getSelection().selectAllChildren(document.activeElement)")
    [top] = page.each("a:focus", "getBoundingClientRect().top")

    send(server, *(run(n, STUCK, f"agent {n}") for n in range(10, 70)), run(99, STUCK)[:-1])
    wait_for(page, "h1", "69 of 69")
    assert page.each("a:focus") == [page.evaluate("String(getSelection())")] == [trace_id(3)]
    assert page.each("a:focus", "getBoundingClientRect().top") == [pytest.approx(top, abs=1)]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.errors() == []


def test_it_says_when_serve_is_gone_and_goes_on_when_it_is_back(processes, page):
    server = start_serve(processes, "--settle", "0")
    send(server, run(1, STUCK)[:-1])
    visit(page, server)
    wait_for(page, "h1", "1 still looping")
    assert page.each("#stale") == []
    server.process.kill()
    server.process.wait()
    wait_for(page, "#stale", "Out of date: serve does not answer")
    assert (page.evaluate("document.title"), len(page.each("#now .run"))) == ("Out of date · Live loops", 1)

    processes.start("serve", server.process.args, listens=[server.http])
    wait_for(page, "h1", "Nothing has been received yet")
    assert page.each("#stale") == page.each(".run") == []


def test_open_loops_come_costliest_first_with_their_last_call_and_a_next_step(processes, page):
    server = start_serve(processes, "--settle", "0")
    began = time.time_ns() - 14 * 60 * SECOND
    send(
        server, *(priced(run(n, STUCK, start=began), cost)[:-1] for n, cost in enumerate([0.1, 0.3, 9.0, 0.2, 4.0], 1))
    )
    visit(page, server)
    wait_for(page, "h1", "5 still looping")
    assert page.each("#now .heading code") == list(map(trace_id, [3, 5, 2, 4, 1]))
    for card in page.each("#now .run"):
        assert re.search(r"Last call 1\d(\.\d)? min ago.*Next step: See why", card, re.DOTALL)


def test_an_empty_page_tells_silence_refusal_and_waiting_apart(processes, page):
    (token := processes.path("token")).write_text("let-me-in")
    server = start_serve(processes, "--settle", "3600", "--token-file", token)
    visit(page, server, user="me:let-me-in@")
    assert page.each("h1") == ["Nothing has been received yet"]
    assert page.each("#reception code") == [f"http://{server.http}", server.grpc]

    post(server, protobuf(run(1, STUCK)))
    for _ in range(2):
        ask(server.http, "POST", "/<i>traces", b"", PROTOBUF)
    wait_for(page, "#reception b", "0 records received, 0 waiting, 0 left out; 3 exports refused")
    assert page.each("h1") == ["What was sent has been refused"]
    wrong_path, wrong_token = page.each("#reception li.unsure")
    assert wrong_path.startswith("Refused 2 exports: nothing is served at /<i>traces")
    assert wrong_token == "Refused 1 export: a valid bearer token is needed"

    bearer = {"Authorization": "Bearer let-me-in"}
    post(server, protobuf(run(1, STUCK)), PROTOBUF | bearer)
    post(server, b'{"spans": []}', JSON | bearer)
    wait_for(page, "#reception b", "12 records received, 11 waiting, 1 left out")
    assert page.each("h1") == ["11 records waiting to be judged"]
    assert "Left out 1 record: the JSON has neither" in page.each("#reception")[0]
    assert f"http://{server.http}/loops" in server.log.read_text()


def test_the_command_on_the_empty_page_fills_it(processes, page):
    (token := processes.path("token")).write_text("let-me-in")
    server = start_serve(processes, "--settle", "1", "--token-file", token)
    visit(page, server, user="me:let-me-in@")
    variable, _, *arguments = shlex.split(page.each("#reception pre")[0].replace("TOKEN", "let-me-in"))
    name, _, value = variable.partition("=")
    subprocess.run([*COMMAND, *arguments], env=environment({name: value}), check=True, capture_output=True)
    wait_for(page, "#offenders", "cycling")
