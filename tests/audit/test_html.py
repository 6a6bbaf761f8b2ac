"""The HTML report, in a real browser."""

import pytest

from tests.audit.browser import Browser
from tests.audit.fleet import cheap_and_dear, only_model_calls, ping_pong, request
from tests.support.programs import need_program
from tests.support.traces import (
    CYCLING,
    FAILING,
    HEALTHY,
    SECOND,
    START,
    STUCK,
    Call,
    otlp_lines,
    run,
    sample,
    trace_id,
    without_content,
)

BACKGROUND = "getComputedStyle(document.body).backgroundColor + getComputedStyle(document.documentElement).background"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(need_program("chromium", "chromium-browser", "google-chrome"), tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def show(audit, browser, tmp_path):
    def show(traces, *flags, **how):
        assert audit(otlp_lines(traces), "--output", "report.html", *flags).code == 0
        browser.open(tmp_path / "report.html", **how)
        return browser

    yield show
    assert browser.requests() == [(tmp_path / "report.html").as_uri()]
    assert browser.errors() == []


def test_it_shows_the_verdict_the_offenders_and_a_strip_for_each_run(show):
    page = show(sample())
    assert page.each("h1") == ["3 of 4 runs looped"]
    assert page.each("#offenders code") == ["plan -> act", "search", "fetch"]
    assert ["".join(strip.split()) for strip in page.each(".strip")] == ["AB" * 5, "A" * 5, "A" * 4]
    colours = page.each(".run:first-child .strip .call", "computedStyleMap().get('background-color').toString()")
    assert colours == colours[:2] * 5
    assert colours[0] != colours[1]
    assert len(page.each(".strip .flagged")) == 3
    assert page.each("#chart .bucket")


def test_a_loop_across_requests_has_a_cell_for_each_request(show):
    tries = [run(number, FAILING[:1], start=START + number * 60 * SECOND) for number in range(1, 8)]
    for *_, agent in tries:
        agent.attributes["gen_ai.conversation.id"] = "<b>job-7</b>"
    page = show([spans[1:] for spans in tries])
    assert (len(page.each(".strip .call")), len(page.each(".strip .wasted"))) == (7, 6)
    assert page.each(".strip .call", "title")[0].startswith("Request 1: assistant")
    assert all(words in page.each(".run")[0] for words in ("7 requests", "<b>job-7</b>"))


def test_runs_can_be_filtered_by_words_or_by_offender(show):
    page = show(sample())
    page.type("#filter", "error FETCH")
    assert page.each(".heading code") == [trace_id(3)]
    page.type("#filter", " ")
    page.click("#offenders tbody tr:nth-child(2) button")
    assert (page.each(".heading code"), page.each("#matches")) == ([trace_id(1)], ["1 of 3 match"])


def test_it_shows_releases_money_links_and_who_ran_each_run_and_folds_its_warnings(audit, show, browser, tmp_path):
    content = request(run(1, STUCK), "1.1", "prod", cost=0.25, **{"user.id": "u-9"}) + request(run(2, HEALTHY), "1.0")
    content += request(only_model_calls(3, "gateway"))
    assert audit(content, "--output", "report.html", "--trace-url", 'https://traces.example/{trace_id}?"a"').code == 0
    browser.open(tmp_path / "report.html")
    assert browser.each("#releases code") == ["1.1", "1.0", "-"]
    assert "$1.00" in browser.each("#figures b")
    assert browser.each(".heading a", "href") == [f"https://traces.example/{trace_id(1)}?%22a%22"]
    assert browser.each(".about code") == ["1.1", "prod", "house-model", "u-9"]
    assert browser.each("#warnings li") == []
    browser.click("#warnings summary")
    assert "gateway" in browser.each("#warnings li")[0]


def test_a_loop_between_agents_is_drawn_as_one_of_tools_is(show):
    page = show([ping_pong(1)])
    assert ["".join(strip.split()) for strip in page.each(".strip")] == ["AB" * 5]
    assert page.each(".tools code") == ["writer", "editor"]
    assert (len(page.each(".strip .flagged")), len(page.each(".strip .wasted"))) == (1, 8)


def test_the_theme_follows_the_system_until_it_is_chosen(show):
    light = show(sample()).evaluate(BACKGROUND)
    page = show(sample(), theme="dark")
    assert page.evaluate(BACKGROUND) != light
    page.click("#theme")
    assert page.evaluate(BACKGROUND) == light


def test_text_from_traces_stays_text(show):
    text = "</script><img src=x onerror='document.title=1'><!-- {{ 7*7 }}"
    page = show([run(1, [Call(text, {"q": 1}, text)] * 4, text, text)], "--include-content")
    assert page.evaluate("document.images.length") == 0
    assert page.each("#offenders code") == page.each("pre[data-label=result]") == [text]


def test_it_fits_a_phone_and_gives_the_verdict_without_scripts(show):
    assert show(sample(), width=380).evaluate("document.documentElement.scrollWidth") <= 380
    assert show(sample(), scripts=False).each("#offenders code") == ["plan -> act", "search", "fetch"]


@pytest.mark.parametrize("width", [380, 800, 1000, 1120, 1280])
def test_no_column_is_out_of_sight_and_no_ordinary_name_is_broken(show, width):
    page = show([run(1, STUCK, "support_triage_agent"), run(2, STUCK, service="customer-support-api")], width=width)
    assert page.each(".scrolls", "scrollWidth") == page.each(".scrolls", "clientWidth")
    assert len(set(page.each("#offenders tbody button", "offsetHeight"))) == 1


def test_of_thousands_of_looping_runs_it_draws_a_few_and_finds_any(show):
    page = show(run(n, STUCK[:3], f"agent {n % 300}", start=START + 9 * n * SECOND) for n in range(3000))
    assert page.evaluate("document.querySelectorAll('*').length") < 10_000
    page.click("#more-runs")
    assert len(page.each(".run")) == 100
    page.type("#filter", trace_id(2876))
    assert page.each(".heading code") == [trace_id(2876)]


@pytest.mark.parametrize("width", [380, 1280])
def test_the_keyboard_sorts_columns_and_brings_an_offenders_runs_into_view(audit, browser, tmp_path, width):
    audit(cheap_and_dear(), "--output", "report.html", "--trace-url", "https://traces.example/{trace_id}")
    browser.open(tmp_path / "report.html", width=width, height=500)
    assert browser.each("#offenders .link") == browser.each(".heading b") == ["dear", "chatty", "new"]
    assert browser.each("#offenders td:first-child")[0].split() == ["dear", "bank", "2.0", "Worst", "trace"]
    assert browser.each("#offenders a", "href")[0] == f"https://traces.example/{trace_id(2)}"
    assert browser.each("#releases b") == ["fresh", "bank", "chat"]

    for table in ("#releases", "#offenders"):
        browser.tab_to(f"{table} [data-sort=calls]")
        browser.press("Enter")
        assert browser.has_focus(f"{table} [aria-sort] [data-sort=calls]")
    assert browser.each("#releases b") == ["chat", "bank", "fresh"]
    assert browser.each("#offenders .link") == browser.each(".heading b") == ["chatty", "dear", "new"]

    browser.tab_to("#offenders .link")
    browser.press("Enter")
    assert (browser.each(".heading b"), browser.has_focus("#chosen")) == (["chatty"], True)
    assert 0 < browser.each(".heading", "getBoundingClientRect().bottom")[0] < 500
    browser.press("Enter")
    assert (len(browser.each(".run")), browser.has_focus("#filter"), browser.errors()) == (3, True, [])


def test_the_filter_finds_every_word_that_a_card_shows(show):
    page = show([run(1, HEALTHY[:1] * 2 + FAILING), run(2, CYCLING + HEALTHY[:1], "planner")])
    for trace, card in zip(page.each(".heading code"), page.each(".heading, .about, .loop")[::3], strict=True):
        page.type("#filter", " ".join(card.split()))
        assert page.each(".heading code") == [trace]
    for words, numbers in (("ended stuck", [1]), ("search", [2, 1]), ("the loop took 4 calls fetch", [1])):
        page.type("#filter", words)
        assert page.each(".heading code") == list(map(trace_id, numbers))


def test_printing_unfolds_everything_and_folds_it_again(show):
    page = show([*(run(n, STUCK, f"agent {n}") for n in range(60)), run(99, without_content(HEALTHY), "mute")])
    parts = ".run", "#offenders .link", "#warnings li"
    visible = "part => [...document.querySelectorAll(part)].filter(node => node.checkVisibility()).length"
    page.evaluate(f"addEventListener('beforeprint', () => window.printed = {list(parts)}.map({visible}))")
    assert page.print().startswith(b"%PDF")
    assert page.evaluate("printed") == [60, 60, 1]
    assert [len(page.each(part)) for part in parts] == [50, 6, 0]


def test_a_card_gives_the_whole_length_of_its_loop_and_marks_content_that_is_cut(show):
    page = show([run(1, [Call(result="No match. " * 200)] * 500)], "--include-content")
    assert all(words in page.each(".run")[0] for words in ("took 500 calls", "Wasted 8.3 min of tool time"))
    assert page.each("pre", "dataset.label") == ["arguments", "result, first 1,000 characters"]
    assert [text.endswith("…") for text in page.each("pre")] == [False, True]


def test_a_warning_names_the_agent_and_sets_code_apart(show):
    page = show([run(1, without_content(HEALTHY), "<i>mute</i>")])
    assert page.each("#warnings li")[0].endswith("Agent: <i>mute</i>.")
    page = show([run(1, HEALTHY)], "--tools", "{search = {ignore = true}}")
    assert page.each("#warnings code") == ["ignore"]


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_badges_have_enough_contrast(show, theme):
    page = show([run(1, STUCK), run(2, STUCK + FAILING[:1] + HEALTHY), run(3, HEALTHY)], "--all-runs", theme=theme)
    painted = """(...colours) => {
        const canvas = new OffscreenCanvas(1, 1).getContext("2d");
        for (canvas.fillStyle of colours) canvas.fillRect(0, 0, 1, 1);
        return [...canvas.getImageData(0, 0, 1, 1).data.slice(0, 3)];
    }"""
    badges = page.evaluate(f"""[...document.querySelectorAll(".outcome")].map((badge) => {{
        const paint = {painted}, style = getComputedStyle(badge), card = getComputedStyle(badge.closest(".run"));
        return [paint(style.color), paint(card.backgroundColor, style.backgroundColor)];
    }})""")
    assert len(badges) == 3
    for colours in badges:
        darker, lighter = sorted(map(luminance, colours))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5


def luminance(colour):
    """This is the relative luminance of WCAG 2."""
    parts = [part / 255 for part in colour]
    red, green, blue = (part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue
