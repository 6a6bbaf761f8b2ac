"""`--explain`, and the warning of config sections that match nothing."""

import pytest

from tests.support.traces import Call, otlp_lines, run, trace_id, without_content

SEARCH = Call("search", {"q": "lid"}, "No articles match.")
MIXED = [
    Call("write", {"path": "alpha"}, "ok"),
    Call("write", {"path": "beta"}, "ok"),
    *[Call("status", {}, "running")] * 2,
    *[SEARCH] * 3,
]
TRACES = otlp_lines([run(1, MIXED), run(2, MIXED[:2], "planner")])


def test_each_step_is_explained_and_the_loop_is_marked(audit):
    assert audit(TRACES, "--explain", trace_id(1)).out.splitlines() == [
        "Run 1: assistant, stuck",
        "",
        "run  turn  step  name    taken for    row         score  drought",
        "1    1     1     write   news         new answer  0.00   0.00",
        "1    2     2     write   work         next item   0.00   0.00",
        "1    3     3     status  news         new answer  0.00   0.00",
        "1    4     4     status  wait         unfinished  0.04   0.00",
        "1    5     5     search  news         new answer  0.00   0.00",
        "1    6     6     search  repeat of 5  identical   0.50   0.50",
        "1    7     7     search  repeat of 6  identical   1.00   1.75",
        "     LOOP STAGNANT_RESULT: search gave the same result for the same arguments 3 times running (calls 5-7).",
    ]


def test_a_clean_run_is_explained_too(audit):
    result = audit(TRACES, "--explain", trace_id(2).upper())
    assert (result.code, result.out.splitlines()[0], result.out.count("write")) == (0, "Run 1: planner, clean", 2)


def test_a_conversation_is_explained_across_its_traces(audit):
    traces = [run(number, MIXED[:1]) for number in (1, 2, 3)]
    for spans, conversation in zip(traces, ("chat-7", "other", "chat-7"), strict=True):
        for span in spans:
            span.attributes["gen_ai.conversation.id"] = conversation
    out = audit(otlp_lines(traces), "--explain", "chat-7").out
    assert [line.split()[0] for line in out.splitlines() if "write" in line] == ["1", "2"]


def test_content_is_shown_only_on_request_and_cannot_steer_the_terminal(audit):
    traces = otlp_lines([run(1, [Call("search", {"q": "lid"}, "A \x1b[2Jsecret")])])
    assert "secret" not in audit(traces, "--explain", trace_id(1)).out
    assert r"result: A \x1b[2Jsecret" in audit(traces, "--explain", trace_id(1), "--include-content").out


def test_unknown_content_is_said_to_be_so(audit):
    out = audit(otlp_lines([run(1, without_content([SEARCH]))]), "--explain", trace_id(1)).out
    assert "some of its content is unknown (absent)" in out


def test_the_strict_preset_is_explained_without_scores(audit):
    out = audit(otlp_lines([run(1, [SEARCH] * 2)]), "--explain", trace_id(1), "--preset", "strict").out
    assert out.splitlines()[4].split() == ["1", "-", "2", "search", "repeat", "-", "-", "-"]


def test_an_id_that_is_not_there_is_an_error(audit):
    result = audit(TRACES, "--explain", "nothing")
    assert (result.code, result.out) == (2, "")
    assert "no step belongs to a trace or conversation with the id 'nothing'" in result.err


def test_an_explanation_has_no_other_format(audit):
    assert audit(TRACES, "--explain", trace_id(1), "--format", "json").code == 2


@pytest.mark.parametrize(
    ("section", "heading", "nearest"),
    [
        ("tools.serach", 'tools."serach"', "search"),
        ("agents.planer", 'agents."planer"', "planner"),
        ('services."shoop*"', 'services."shoop*"', "shop"),
        ("agents.planner.tools.wrote", 'agents."planner".tools."wrote"', "write"),
    ],
)
def test_a_section_that_matches_nothing_is_warned_of_with_the_nearest_name(audit, tmp_path, section, heading, nearest):
    (tmp_path / "guard.toml").write_text(f"[{section}]\nerror_threshold = 4\n")
    [warning] = audit(TRACES, "--config", "guard.toml", "--format", "json").json["warnings"]
    assert warning["kind"] == "unmatched_section"
    assert f"[{heading}]" in warning["message"]
    assert warning["message"].endswith(f"did you mean '{nearest}'?")


def test_sections_that_match_are_not_warned_of_even_if_they_hide_their_tool(audit, tmp_path):
    (tmp_path / "guard.toml").write_text(
        '[tools.search]\nignore = true\n[agents."plan*".tools.write]\nwait = true\n[services.shop]\nmax_wait = 9\n'
    )
    assert audit(TRACES, "--config", "guard.toml", "--format", "json").json["warnings"] == []
