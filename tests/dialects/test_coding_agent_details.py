"""What the coding agents' dialects make of single records, and of sessions that no recording shows."""

import json
import random

import pytest
from msgspec.structs import replace

from otel_loop_guard.config import Settings
from otel_loop_guard.dialects.facts import Call, Ignored, ModelRequest, Usage
from otel_loop_guard.dialects.record import Record, Resource
from otel_loop_guard.guard.content import CUT
from otel_loop_guard.otlp.batch import Batch
from otel_loop_guard.runs.reader import RecordReader
from tests.dialects.recordings import audit
from tests.dialects.test_coding_agents import EXPECTED, as_sent, audit_of, path_of, requests_in, serve
from tests.serve.test_settling import Served
from tests.support.traces import SECOND, START

READER = RecordReader(Settings({}))
CLAUDE = "com.anthropic.claude_code"


def records_of(name):
    return [record for _, records in as_sent(path_of(name)) for record in records]


def first(name, record_name, having=None):
    return next(r for r in records_of(name) if r.name == record_name and (not having or having in r.attributes))


def changed(record, **attributes):
    return replace(record, attributes={**record.attributes, **attributes})


def fact_of(record):
    return (READER.read(record) or [None])[0]


def answered_calls(name):
    """Gives the calls whose results are in the model's inputs."""
    requests = [(fact, record) for record in records_of(name) if type(fact := fact_of(record)) is ModelRequest]
    return [call for fact, record in requests for call in fact.read_input(record).calls]


def claude_session(calls, bodies=False):
    """Each call is a tool, its input, its output and whether it failed, and has a turn of its own."""
    records, history = [], []

    def log(name, seconds, **attributes):
        at = (records[-1].end if records else START) + int(seconds * SECOND)
        attributes |= {"session.id": "s", "prompt.id": "p", "duration_ms": seconds * 1000}
        records.append(Record(0, 0, 0, name, at, at, attributes, Resource(), f"{CLAUDE}.events", is_log=True))

    for number, (tool, given, output, failed) in enumerate([*calls, (None, None, None, None)]):
        if bodies:
            log("api_request_body", 0.01, body=json.dumps({"messages": history, "system": "You are"})[:-4])
        log("api_request", 1, input_tokens=10, output_tokens=5, request_id=f"r{number}")
        if tool:
            outcome = {"success": "false", "error": "Shell command failed"} if failed else {"success": "true"}
            ids = {"tool_use_id": f"t{number}", "request_id": f"r{number}"}
            log("tool_result", 2, tool_name=tool, tool_input=json.dumps(given), **ids, **outcome)
            output += f"\n\n<system-reminder>{9000 - number} tokens left</system-reminder>"
            result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": output, "is_error": failed}
            use = {"type": "tool_use", "id": f"t{number}", "name": tool, "input": given}
            history += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    return [(0, records)]


@pytest.mark.parametrize(
    ("name", "record_name", "usage"),
    [
        ("claude-full/subagent", "api_request", Usage(22112, 21962, 38, 0.0076836, 100)),
        ("claude-full/subagent", "claude_code.llm_request", Usage(22112, 21962, 38, 0.0076836, 100)),
        ("codex/subagent", "codex.sse_event", Usage(9015, 100, 31)),
        ("gemini-full/subagent", "gemini_cli.api_response", Usage(12259, 100, 41)),
        ("opencode-full/subagent", "ai.streamText.doStream", Usage(620, 100, 22)),
    ],
)
def test_usage_includes_the_cache(name, record_name, usage):
    record = first(name, record_name, "input_token_count" if name.startswith("codex") else None)
    assert fact_of(record).usage == usage


def test_a_request_and_its_response_are_priced_as_one_model_call():
    summary = audit(path_of("claude-bodies/stuck_b"))["summary"]
    responses = [r.attributes for r in records_of("claude-bodies/stuck_b") if r.name == "api_request"]
    # The first two turns read a file and run the tests for the first time, and the last gives the answer.
    assert summary["wasted_cost"] == pytest.approx(sum(each["cost_usd"] for each in responses[2:-1]), abs=1e-4)


def test_opencodes_model_time_leaves_out_its_tools():
    spans = [span for span in records_of("opencode-full/stuck_b") if span.name == "ai.streamText.doStream"]
    longest = sum(
        span.attributes["ai.response.msToFirstChunk"] for span in spans if "ai.prompt.tools" in span.attributes
    )
    assert 0 < audit(path_of("opencode-full/stuck_b"))["summary"]["wasted_model_seconds"] < longest / 1000


def test_a_run_has_its_conversation_and_model_and_no_address():
    [run] = audit(path_of("claude-full/stuck_shell"))["runs"]
    session = first("claude-full/stuck_shell", "tool_result").attributes["session.id"]
    assert (run["conversation_id"], run["user_id"], run["model"]) == (session, "user", "claude-sonnet-4-6")
    log = changed(first("claude/stuck_b", "tool_result"), **{"user.id": "a@example.com", "user.email": "a@example.com"})
    assert fact_of(log).user is None


@pytest.mark.parametrize("name", ["codex-full/errors", "copilot-full/errors", "gemini-full/errors", "qwen/errors"])
def test_a_commands_result_is_its_output_alone(name):
    calls = [fact for fact in map(fact_of, records_of(name)) if type(fact) is Call]
    call = [call for call in calls if type(call.result) is str][-1]
    assert call.failed
    assert call.result.startswith("Traceback")
    assert call.result.rstrip().endswith("No module named 'acme_db'")


@pytest.mark.parametrize("name", ["gemini-full/large", "qwen-full/large"])
def test_long_output_is_compared_without_the_name_of_its_file(name):
    one, other = (call.result for call in answered_calls(name)[:2])
    assert one.startswith("row 1 of")
    assert (one[:-1], one[-7:], other[-7:]) == (other[:-1], "total 0", "total 1")


def test_content_that_was_cut_is_unknown():
    assert fact_of(first("codex/large", "codex.tool_result")).result is CUT
    assert fact_of(first("gemini-full/large", "tool_call")).result is CUT
    log, cut = (
        first("claude-details/cycle", "tool_result"),
        json.dumps({"content": "a…[6012 chars]"}, ensure_ascii=False),
    )
    assert fact_of(changed(log, tool_input=cut)).args is CUT
    whole = changed(log, tool_name="Bash", tool_input=cut, tool_parameters='{"full_command": "echo a"}')
    assert fact_of(whole).args == '{"command":"echo a"}'
    span = first("claude-full/stuck_shell", "claude_code.tool")
    assert fact_of(replace(span, events=[("tool.output", {"output": "a" * 30_000})])).result is CUT


def test_serve_names_codexs_own_limit_for_output_that_was_cut(caplog):
    serve([(0, [changed(record, output_truncated=True) for record in records_of("codex/stuck")])])
    assert "are cut off" in caplog.text
    assert "max_bytes" in caplog.text


def test_copilots_preview_of_long_output_is_unknown():
    span = first("copilot-full/errors", "execute_tool bash bash")
    preview = "Output too large to read at once. Saved to: /tmp/a\nrow 1\n<shellId: 0 completed with exit code 0>"
    assert fact_of(changed(span, **{"gen_ai.tool.call.result": preview})).result is CUT


def test_only_a_write_without_input_is_a_wait():
    log = changed(first("codex/stuck", "codex.tool_result"), tool_name="write_stdin")
    assert fact_of(changed(log, arguments='{"session_id": 1, "chars": ""}')).waits
    assert not fact_of(changed(log, arguments='{"session_id": 1, "chars": "y\\n"}')).waits


def test_a_script_that_calls_no_tool_is_itself_the_call():
    log = changed(first("codex/stuck", "codex.tool_result"), tool_name="exec")
    assert type(fact_of(changed(log, arguments="text(await tools.exec_command({}))"))) is Ignored
    assert type(fact_of(changed(log, arguments="text(1 + 1)"))) is Call


def test_another_programs_event_of_the_same_name_is_left_alone():
    assert READER.nodes(replace(first("claude/stuck_b", "tool_result"), scope="shop")) == []


@pytest.mark.parametrize("bodies", [False, True])
def test_a_check_that_fails_differently_after_each_edit_is_no_loop(bodies):
    calls = []
    for setting in ("port", "workers", "retries", "timeout", "host", "user", "pool", "level"):
        calls += [
            ("Bash", {"command": "python check.py"}, f"Exit code 1\nbad setting: {setting}", True),
            ("Edit", {"file_path": "app.ini", "new_string": f"{setting} = 1"}, "The file has been updated.", False),
        ]
    calls += [("Bash", {"command": "sleep 2; tail job.log"}, "building", False)] * 8
    served = serve(claude_session(calls, bodies))
    assert (served.codes(), served.total("loop_guard.tool_calls")) == ([], len(calls))


def test_one_error_under_changing_commands_shows_in_claudes_raw_bodies_only():
    error = (
        "Exit code 1\nTraceback (most recent call last):\n  import acme_db\nModuleNotFoundError: No module 'acme_db'"
    )
    flags = ("", "--force", "--verbose", "--env dev", "--retry 3", "--no-cache")
    calls = [("Bash", {"command": f"python3 migrate.py {flag}"}, error, True) for flag in flags]
    assert serve(claude_session(calls, bodies=True)).codes() == ["ERROR_LOOP"]
    assert serve(claude_session(calls)).codes() == []


def test_the_previews_of_long_output_in_claudes_raw_bodies_are_not_compared():
    preview = "<persisted-output>\nOutput too large. Preview:\ncollecting tests\n</persisted-output>"
    assert serve(claude_session([("Bash", {"command": "make"}, preview, False)] * 4, bodies=True)).codes() == []
    assert serve(claude_session([("Bash", {"command": "make"}, "up to date", False)] * 4, bodies=True)).codes() != []


def test_a_command_that_is_denied_again_and_again_is_a_loop():
    [(_, records)] = claude_session([("Bash", {"command": "rm -r build"}, "", False)] * 7)
    denial = {"decision": "reject", "tool_input": None, "tool_parameters": '{"full_command": "rm -r build"}'}
    records = [replace(changed(r, **denial), name="tool_decision") if r.name == "tool_result" else r for r in records]
    assert len(serve([(0, records)]).codes()) == 1


def test_the_results_of_a_batch_go_to_their_own_calls_in_any_order():
    """Gemini CLI's logs have no ids, and its spans by default no arguments."""
    records = sorted(records_of("gemini/parallel"), key=lambda record: record.end)
    logs = [record for record in records if record.name == "gemini_cli.tool_call"][:4]
    for log, attributes in zip(logs, [log.attributes for log in reversed(logs)], strict=True):
        log.attributes = attributes
    judged = []
    served = Served(include_content=True)
    shared = served.pipeline._tracker.shared
    listener = shared.listener
    shared.listener = lambda event: (judged.append(event), listener(event))
    served.pipeline.add(Batch(records, []), 0)
    served.pipeline.release_all(0)
    results = {e.source.excerpt.arguments: e.source.excerpt.result for e in judged if hasattr(e, "call")}
    assert results['{"file_path":"calc.py"}'].startswith("def add")
    assert results['{"file_path":"migrate.py"}'].startswith("import acme_db")


@pytest.mark.parametrize("name", ["claude-full/parallel", "gemini/parallel", "qwen-full/subagent_stuck"])
def test_spans_that_come_after_their_logs_were_judged_add_no_call(name):
    records = records_of(name)
    served = serve([(0, [r for r in records if r.is_log]), (60, [r for r in records if not r.is_log])])
    assert served.total("loop_guard.tool_calls") == sum(calls for _, calls in EXPECTED[name]["runs"])
    assert served.codes() == EXPECTED[name].get("loops", [])


def test_calls_with_no_model_call_between_them_are_counted_before_the_session_ends():
    served = Served()
    served.pipeline.add(Batch(records_of("opencode/stuck"), []), 0)
    served.send(then_wait=11)
    assert served.total("loop_guard.tool_calls") >= 4


def test_message_events_wait_for_the_span_of_a_slow_model_call():
    records = records_of("openai-events/stuck_a")
    served = serve([(0, [r for r in records if r.is_log]), (60, [r for r in records if not r.is_log])])
    assert served.codes() == ["STAGNANT_RESULT"]


def test_message_events_without_content_name_their_switch(tmp_path):
    def emptied(value):
        if type(value) is list:
            return [emptied(item) for item in value if item.get("key") not in ("content", "arguments")]
        return {key: emptied(item) for key, item in value.items()} if type(value) is dict else value

    report = audit_of(emptied(requests_in(path_of("openai-events/stuck_a"))), tmp_path)
    assert (report["summary"]["tool_calls"], report["summary"]["loops"]) == (7, 0)
    assert "CAPTURE_MESSAGE_CONTENT=true" in report["warnings"][0]["message"]


@pytest.mark.parametrize("name", [name for name in EXPECTED if "stuck" in name or "subagent" in name])
def test_attributes_of_any_type_do_no_harm(name):
    chance = random.Random(name)
    junk = [
        None,
        {},
        [],
        [1],
        {"a": []},
        "",
        "NaN",
        "-1",
        "{",
        "[[]]",
        '[{},{"parts":[3]}]',
        "\ud800",
        b"a",
        1e400,
        True,
    ]
    records = [
        replace(
            record,
            attributes={k: chance.choice(junk) if chance.random() < 0.2 else v for k, v in record.attributes.items()},
            body=chance.choice(junk) if chance.random() < 0.2 else record.body,
        )
        for record in records_of(name) * 3
    ]
    assert serve([(0, records)]).total("loop_guard.errors") == 0
