"""The conventions' evaluation event, and the error in a loop's log line."""

import pytest

from otel_loop_guard import Enforcer
from tests.support.rig import Rig

EVENT = "gen_ai.evaluation.result"


def verdicts(rig):
    keys = "gen_ai.evaluation.score.value", "gen_ai.evaluation.score.label", "error.type"
    return [tuple(map(event.attributes.get, keys)) for event in rig.events(EVENT)]


def test_each_run_is_evaluated_on_its_own_span_and_a_blind_one_does_not_pass():
    rig, spans = Rig(evaluations=True, include_content=True), []
    for calls, content in ((1, {}), (4, {}), (4, {"args": None, "result": None})):
        with rig.agent("clerk") as span:
            rig.turns(calls, **content)
        spans.append(span.get_span_context().span_id)
    assert verdicts(rig) == [(1.0, "pass", None), (0.0, "fail", None), (None, None, "unchecked")]
    assert [event.span_id for event in rig.events(EVENT)] == spans
    failed = rig.events(EVENT)[1].attributes
    assert (failed["gen_ai.evaluation.name"], failed["gen_ai.evaluation.target"]) == ("loop_guard", "clerk")
    assert "ended stuck; 3 of its 4 calls were wasted. search gave the same" in failed["gen_ai.evaluation.explanation"]
    assert "refunds" not in str(dict(failed))


def test_none_is_sent_by_default():
    rig = Rig()
    with rig.agent():
        rig.turns(4)
    assert (rig.codes(), verdicts(rig)) == (["STAGNANT_RESULT"], [])


def test_a_run_that_an_enforcer_guards_is_evaluated_once():
    rig, enforcer = Rig(evaluations=True), Enforcer()
    search = enforcer.tool(lambda q: "No articles were found.", name="search")
    with rig.agent(), enforcer.run("assistant"):
        for _ in range(4):
            with rig.start_tool():
                search("refunds")
    assert verdicts(rig) == [(0.0, "fail", None)]


@pytest.mark.parametrize("include_content", [False, True])
def test_the_log_quotes_a_loops_error_as_text_and_only_if_asked_to(include_content, caplog):
    rig = Rig(include_content=include_content)
    with rig.agent():
        rig.turns(4, result=None, error="403 Forbidden\n\x1b[31m" + "x" * 900)
    [line] = [line for line in caplog.messages if line.startswith("ERROR_LOOP")]
    assert ("403 Forbidden" in line) is include_content
    assert line.isprintable()
    assert len(line) < 450
