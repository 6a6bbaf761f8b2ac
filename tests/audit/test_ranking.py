"""What a report calls the worst, what its shares are of, and which content it quotes."""

import json
import re

import pytest

from otel_loop_guard.cli import main
from otel_loop_guard.guard.content import Unknown
from otel_loop_guard.report.wording import dollars
from otel_loop_guard.runs.reader import excerpt
from tests.audit.fleet import cheap_and_dear, ping_pong, request
from tests.support.traces import FAILING, HEALTHY, SECOND, START, STUCK, Call, otlp_lines, run


def ranked(out):
    return re.findall(r"^\d+\. (\w+) in", out, re.MULTILINE)


@pytest.mark.parametrize(
    ("flags", "agents", "services"),
    [
        ([], ["dear", "chatty", "new"], ["fresh", "bank", "chat"]),
        (["--sort", "money"], ["dear", "chatty", "new"], ["bank", "chat", "fresh"]),
        (["--sort", "calls"], ["chatty", "dear", "new"], ["chat", "bank", "fresh"]),
    ],
)
def test_money_ranks_loops_and_the_share_ranks_releases_unless_told_otherwise(audit, flags, agents, services):
    out = audit(cheap_and_dear(), "--format", "text", *flags).out
    assert ranked(out) == agents
    assert [row.split()[0] for row in out.split("\n\n")[1].splitlines()[1:]] == services


@pytest.mark.parametrize(("order", "worst"), [(None, "many"), ("tokens", "wordy"), ("time", "slow")])
def test_without_prices_calls_rank_loops_unless_told_otherwise(audit, order, worst):
    many, wordy, slow = run(1, STUCK * 2, "many"), run(2, STUCK, "wordy"), run(3, STUCK, "slow")
    for span in wordy[:-1:2]:
        span.attributes["gen_ai.usage.input_tokens"] = 5000
    for span in slow:
        span.start, span.end = (START + 5 * (time - START) for time in (span.start, span.end))
    out = audit(otlp_lines([many, wordy, slow]), "--format", "text", *(["--sort", order] if order else [])).out
    assert ranked(out)[0] == worst


def test_agents_that_call_no_tool_waste_rounds(audit):
    kept = {"gen_ai.agent.name", "gen_ai.output.messages"}
    content = request([span for span in ping_pong(1) if kept & span.attributes.keys()]) + request(run(2, STUCK))
    out = audit(content, "--format", "text").out
    assert ranked(out) == ["desk", "assistant"]
    assert re.search(r"Wasted +8 rounds, ", out)
    assert "detail" not in audit(content).out


def test_the_turns_of_a_teams_members_are_one_request(audit):
    content = otlp_lines([ping_pong(1), ping_pong(2, laps=1), run(3, HEALTHY)])
    assert audit(content, "--format", "text").out.startswith("1 of 3 requests looped.")
    assert audit(content).json["summary"]["runs"] == 14


def test_each_wasted_retry_of_a_job_is_a_request_that_looped(audit):
    tries = [run(number, FAILING[:1], start=START + number * 60 * SECOND) for number in range(1, 8)]
    for *_, agent in tries:
        agent.attributes["gen_ai.conversation.id"] = "job-7"
    assert audit(otlp_lines(spans[1:] for spans in tries), "--format", "text").out.startswith("6 of 7 requests looped.")


def test_the_demos_headline_counts_its_requests(cli, capsysbinary):
    assert main(["demo", "--save", "demo.jsonl"]) == 0
    capsysbinary.readouterr()
    traces = cli("demo.jsonl", "--format", "json").json["summary"]["traces"]
    assert f" of {traces} requests looped." in cli("demo.jsonl").out


def test_a_cycle_quotes_the_call_that_fails(audit):
    test = Call("test", {}, None, error="AssertionError: add(2, 2) gave 0, and not 4")
    edit = Call("edit", {"line": "a - b"}, "Success. Updated the following files")
    for calls in ([test, edit] * 5, [edit, test] * 5):
        assert re.search("Result +AssertionError", audit(otlp_lines([run(1, calls)]), "--include-content").out)


def test_a_handoffs_arguments_are_not_quoted_as_a_result(audit):
    spans = ping_pong(1)
    handoff = {"type": "tool_call", "name": "transfer_to_agent", "arguments": {"agent_name": "the other"}}
    for span in spans:
        if "gen_ai.output.messages" in span.attributes:
            span.attributes["gen_ai.output.messages"] = json.dumps([{"role": "assistant", "parts": [handoff]}])
    [found] = audit(request(spans), "--format", "json", "--include-content").json["runs"]
    assert [(loop["level"], loop.get("result")) for loop in found["loops"]] == [("agent", None)]


@pytest.mark.parametrize("marker", Unknown)
def test_our_own_markers_are_never_quoted_as_content(marker):
    assert excerpt(marker) is None


def test_money_has_cents_unless_it_is_less_than_one():
    assert list(map(dollars, (1200, 0.11, 0.08, 0.0031, 0))) == ["$1,200.00", "$0.11", "$0.08", "$0.003", "$0.00"]
