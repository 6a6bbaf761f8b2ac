"""Every recording gives its expected verdict, from a file and live alike."""

import pytest

from otel_loop_guard.dialects import DIALECTS, coding
from otel_loop_guard.dialects.facts import Call
from tests.dialects.recordings import EXPECTED, FOLDER, audit, replayed, spans_of


@pytest.mark.parametrize("name", EXPECTED)
def test_from_a_file(name):
    report = audit(FOLDER / name)
    loops = [loop for run in report["runs"] for loop in run["loops"]]
    found = {**report["summary"], **(loops[0] if loops else {}), "loop": bool(loops)}
    assert {key: found.get(key) for key in EXPECTED[name]} == EXPECTED[name]
    assert len(loops) <= 1


@pytest.mark.parametrize("name", EXPECTED)
def test_live_as_from_a_file(name):
    rig, report = replayed(name), audit(FOLDER / name)
    assert rig.codes() == [loop["code"] for run in report["runs"] for loop in run["loops"]]
    for total in ("tool_calls", "runs", "wasted_calls", "wasted_tokens"):
        assert rig.total(f"loop_guard.{total.replace('wasted_', 'wasted.')}") == report["summary"][total], total
    assert rig.total("loop_guard.errors") == 0


@pytest.mark.parametrize("name", [name for name in EXPECTED if "nocontent" in name])
def test_hidden_content_comes_with_its_switch(name):
    [warning] = audit(FOLDER / name)["warnings"]
    assert warning["kind"] == "no_arguments"
    assert "To record them, " in warning["message"]


def test_every_dialect_reads_a_tool_call():
    spans = [span for name in EXPECTED if "stuck" in name for span in spans_of(name)]
    spans += spans_of("../exports/spring-ai.jsonl.gz")
    # LiteLLM writes model spans only, and the others are tested with spans written by hand.
    unrecorded = {"litellm", "monocle", "beeai", "koog", "any-agent"}
    unrecorded |= {"genai_events", *(dialect.name for dialect in coding.DIALECTS)}  # See test_coding_agents.py.
    unrecorded.add("plain")  # It reads only the ids of conversations. See grouping/test_conversations.py.
    for dialect in DIALECTS:
        own = [span for span in spans if span.scope in dialect.scopes or span.attributes.keys() & set(dialect.markers)]
        facts = map(dialect.read, own)
        assert dialect.name in unrecorded or any(type(fact) is Call for fact in facts), dialect.name
