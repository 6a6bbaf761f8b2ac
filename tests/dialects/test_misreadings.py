"""Telemetry in which different things look alike, or one thing looks different each time."""

import hashlib
import json
import random
from base64 import b64encode

import pytest

from otel_loop_guard.dialects import openinference
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.guard.content import BINARY, read
from tests.dialects.facts import fact_of, record
from tests.dialects.recordings import audit
from tests.support.data import DATA
from tests.support.traces import SECOND, START, Call, lines, otlp, run

ERRORS = ["SyntaxError", "ImportError", "NameError", "TypeError", "KeyError", "IndexError", "OSError", "EOFError"]


@pytest.fixture
def report(tmp_path):
    def audited(*requests):
        (tmp_path / "traces").write_text(lines(requests))
        return audit(tmp_path / "traces")

    return audited


def loops(report, field="code"):
    return [loop[field] for found in report["runs"] for loop in found["loops"]]


def logs(scope, events, **ids):
    """One OTLP request, in which each dictionary is the attributes of a log record."""

    def value(item):
        if isinstance(item, dict):
            return {"kvlistValue": {"values": [{"key": key, "value": value(inner)} for key, inner in item.items()]}}
        return {"arrayValue": {"values": [*map(value, item)]}} if isinstance(item, list) else {"stringValue": item}

    written = [
        {"timeUnixNano": str(START + number * SECOND), "attributes": value(event)["kvlistValue"]["values"], **ids}
        for number, event in enumerate(events)
    ]
    resource = {"attributes": [{"key": "service.name", "value": value("shop")}]}
    return {"resourceLogs": [{"resource": resource, "scopeLogs": [{"scope": {"name": scope}, "logRecords": written}]}]}


def claude_calls(tools, **common):
    events = []
    for number, tool in enumerate(tools):
        turn = {"prompt.id": "p", "request_id": f"req_{number}", **common}
        names = json.dumps({"mcp_server_name": "tracker", "mcp_tool_name": tool})
        call = {
            "tool_name": "mcp_tool",
            "tool_use_id": f"t{number}",
            "tool_input": '{"id":7}',
            "tool_parameters": names,
        }
        events += [{"event.name": "api_request", **turn}, {"event.name": "tool_result", **turn, **call}]
    return logs("com.anthropic.claude_code.events", events)


def test_claude_codes_mcp_tools_have_their_own_names(report):
    session = {"session.id": "s"}
    assert not loops(report(claude_calls(["show", "labels", "links", "history", "owner", "votes", "diff"], **session)))
    assert loops(report(claude_calls(["show"] * 7, **session)), "tool") == ["mcp__tracker__show"]


def test_claude_code_without_a_session_id_is_grouped_by_prompt(report):
    summary = report(claude_calls(["show"] * 7))["summary"]
    assert (summary["runs"], summary["loops"]) == (1, 1)


@pytest.mark.parametrize(
    ("namespaces", "tools"),
    [(["mcp__a", "mcp__b", "mcp__c"], []), (["mcp__a"] * 3, ["mcp__a__find"]), (["functions"] * 3, ["find"])],
)
def test_codex_tells_the_tools_of_its_servers_apart(report, namespaces, tools):
    events = []
    for number, namespace in enumerate(namespaces):
        call = {"tool_name": "find", "tool_namespace": namespace, "arguments": '{"q":"a"}', "output": "No results."}
        events += [
            {"event.name": "codex.api_request"},
            {"event.name": "codex.tool_result", "call_id": f"c{number}", **call},
        ]
    assert loops(report(logs("codex", [{"conversation.id": "c", **event} for event in events])), "tool") == tools


@pytest.mark.parametrize("is_nested", [True, False])
@pytest.mark.parametrize(("seeds", "looped"), [(range(5), False), ([1] * 5, True)])
def test_gemini_clis_images_are_compared(report, is_nested, seeds, looped):
    events = []
    for number, seed in enumerate(seeds):
        image = {"inlineData": {"mimeType": "image/png", "data": b64encode(random.Random(seed).randbytes(90)).decode()}}
        call = {"id": f"c{number}", "name": "screenshot"}
        answer = {**call, "response": {"output": "Binary content provided (1 item(s))."}}
        parts = (
            [{"functionResponse": {**answer, "parts": [image]}}] if is_nested else [{"functionResponse": answer}, image]
        )
        history = [{"parts": [{"functionCall": {**call, "args": {}}}]}, {"parts": parts}]
        events += [
            {"event.name": "gemini_cli.api_response"},
            {"event.name": "gemini_cli.tool_call", "function_name": "screenshot", "function_args": "{}"},
            {"event.name": "gemini_cli.api_request", "request_text": json.dumps(history)},
        ]
    request = logs("gemini-cli", [{"session.id": "s", "prompt_id": "s", **event} for event in events])
    assert bool(loops(report(request))) == looped


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"type":"blob","mime_type":"image/png","modality":"image"}', BINARY),
        ('[{"text": "Page 2"}, {"type": "binary", "media_type": "image/png"}]', BINARY),
        ('{"type":"blob","mime_type":"image/png","content":"aGVsbG8="}', None),
        ('{"type":"file","mime_type":"image/png"}', None),
    ],
)
def test_a_media_part_without_its_bytes_is_unknown(content, cause):
    assert read(content)[2] is cause


@pytest.mark.parametrize(
    ("types", "codes"),
    [(ERRORS, []), (["KeyError"] * 8, ["ERROR_LOOP"]), (["tool_error"] * 8, []), (["_OTHER"] * 8, [])],
)
def test_failures_without_a_message_are_compared_by_their_type(report, types, codes):
    edits = [Call("edit", {"file": f"{name.lower()}.py", "text": name * 3}, "ok") for name in ERRORS]
    spans = run(1, [call for edit in edits for call in (Call("test", result=None), edit)])
    for span, error_type in zip((span for span in spans if span.name == "test"), types, strict=True):
        span.attributes["error.type"] = error_type
    assert loops(report(otlp(spans))) == codes


@pytest.mark.parametrize(("code", "failed"), [(0, False), ("0", False), (2, True), ("2", True)])
def test_an_exit_code_says_whether_a_command_failed(code, failed):
    assert fact_of(record({"gen_ai.operation.name": "execute_tool", "process.exit.code": code})).failed is failed


@pytest.mark.parametrize("replaced", [True, False])
@pytest.mark.parametrize("shift", range(8))
def test_text_that_a_backend_cut_at_so_many_bytes_is_unknown(report, shift, replaced):
    kept = ("#" * shift + "商品 在庫 価格\n" * 200).encode()[:2048].decode(errors="ignore")
    kept += "\ufffd" * (2048 - len(kept.encode())) * replaced
    found = report(otlp(run(1, [Call(result=kept)] * 4)))
    assert not loops(found)
    assert "cut off" in found["warnings"][0]["message"]


def test_long_text_of_no_special_size_is_whole(report):
    assert loops(report(otlp(run(1, [Call(result="商品 在庫 価格\n" * 70)] * 4)))) == ["STAGNANT_RESULT"]


def langchain_tool(args, result):
    attributes = {"openinference.span.kind": "TOOL", "tool.name": "find", "input.value": args, "output.value": result}
    return openinference.read(record(attributes, scope="openinference.instrumentation.langchain"))


def test_the_checksum_of_a_tool_message_is_unknown_and_a_tools_own_is_content():
    checksum = hashlib.sha256(b"anything").hexdigest()
    assert read(langchain_tool(checksum, checksum).result)[2].value == "hidden"
    assert langchain_tool("a.txt", checksum).result == checksum
    assert langchain_tool(checksum, json.dumps({"type": "tool", "data": {"content": checksum}})).result == checksum


def test_langchains_ids_of_content_blocks_are_left_out():
    blocks = [{"type": "text", "text": "none", "id": "lc_1f59"}, {"type": "file", "id": "report-7"}]
    call = langchain_tool("a", json.dumps({"type": "tool", "data": {"content": blocks}}))
    assert call.result == [{"type": "text", "text": "none"}, {"type": "file", "id": "report-7"}]


@pytest.mark.parametrize("on_spans_too", [False, True])
def test_messages_are_read_from_the_details_event(report, on_spans_too):
    spans = [span for span in run(1, [Call()] * 6) if span.name != "search"]
    history, requests = [{"role": "user", "parts": [{"type": "text", "content": "Find it."}]}], []
    for span in spans[:-1]:
        call = {"type": "tool_call", "id": f"call_{span.span_id}", "name": "find", "arguments": {"q": "a"}}
        asked = {"role": "assistant", "parts": [call]}
        messages = {"gen_ai.input.messages": history, "gen_ai.output.messages": [asked]}
        event = {"event.name": "gen_ai.client.inference.operation.details", **messages}
        requests.append(logs("genai", [event], traceId=f"{span.trace_id:032x}", spanId=f"{span.span_id:016x}"))
        if on_spans_too:
            span.attributes.update({key: json.dumps(value) for key, value in messages.items()})
        result = {"type": "tool_call_response", "id": call["id"], "response": "No articles match."}
        history = [*history, asked, {"role": "tool", "parts": [result]}]
    summary = report(otlp(spans), *requests)["summary"]
    assert (summary["tool_calls"], summary["loops"]) == (5, 1)


@pytest.mark.parametrize(("name", "agent", "calls"), [("spring-ai", "ChatClient", 34), ("langchain-js", "support", 42)])
def test_stacks_in_other_languages(name, agent, calls):
    found = audit(DATA / "exports" / f"{name}.jsonl.gz")
    assert (found["summary"]["tool_calls"], found["warnings"]) == (calls, [])
    assert {each["agent"] for each in found["runs"]} == {agent}
    assert loops(found, "evidence") == ["exact"] * 3
    assert all(loops(found, "wasted_tokens"))


def test_spring_ai_names_its_own_switch():
    [warning] = audit(DATA / "exports" / "spring-ai-content-off.jsonl.gz")["warnings"]
    assert "spring.ai.tools.observations.include-content=true" in warning["message"]


@pytest.mark.parametrize(("delay", "calls"), [(0, 4), (100 * SECOND, 8)])
def test_a_call_that_monocle_also_records_in_its_own_trace_counts_once(report, delay, calls):
    spans, copies = run(1, [Call(arguments={"city": "Oslo"})] * 4), []
    for span in (span for span in spans if span.name == "search"):
        attributes = {"span.type": "agentic.tool.invocation", "entity.1.name": "search"}
        times = span.start + delay + 9, span.end + delay - 9
        copies.append(Record(2, span.span_id, 1, "search", *times, attributes, span.resource))
    monocle = otlp(copies)
    for span in monocle["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        given = {"key": "input", "value": {"stringValue": "{'city': 'Oslo'}"}}
        span["events"] = [{"name": "data.input", "attributes": [given]}]
    assert report(otlp(spans), monocle)["summary"]["tool_calls"] == calls
