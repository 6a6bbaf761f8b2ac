"""Exports of backends: whole, in part, and of formats that only resemble one that is read."""

import csv
import gzip
import io
import json
from datetime import UTC, datetime

import pytest

from tests.dialects.recordings import EXPECTED, FOLDER, spans_of
from tests.support import clickhouse
from tests.support.data import DATA, third_party
from tests.support.traces import HEALTHY, SECRET, STUCK, Call, langfuse, lines, run


def counts(report):
    return report["summary"]["tool_calls"], report["summary"]["loops"]


def iso(nanoseconds):
    return datetime.fromtimestamp(nanoseconds / 1e9, UTC).isoformat()


def dataframe(spans, delimiter=","):
    """Phoenix's CSV, for spans that `run` made."""
    out = io.StringIO()
    writer = csv.writer(out, delimiter=delimiter)
    content = ["attributes.tool.name", "attributes.input.value", "attributes.output.value"]
    writer.writerow(
        ["context.span_id", "span_kind", "parent_id", "start_time", "end_time", "context.trace_id", *content]
    )
    for span in spans:
        get = span.attributes.get
        kind = {"chat": "LLM", "execute_tool": "TOOL", "invoke_agent": "AGENT"}[get("gen_ai.operation.name")]
        place = f"{span.span_id:016x}", kind, f"{span.parent_id:016x}", iso(span.start), iso(span.end)
        call = map(get, ("gen_ai.tool.name", "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"))
        writer.writerow([*place, f"{span.trace_id:032x}", *call])
    return out.getvalue()


def langsmith(spans):
    """Runs, for spans that `run` made. Each call's arguments are its inputs."""
    for span in spans:
        get = span.attributes.get
        kind = {"chat": "llm", "execute_tool": "tool", "invoke_agent": "chain"}[get("gen_ai.operation.name")]
        message = {"content": get("gen_ai.tool.call.result"), "tool_call_id": f"call_{span.span_id}"}
        yield {
            "id": f"run-{span.span_id}",
            "trace_id": f"trace-{span.trace_id}",
            "parent_run_id": f"run-{span.parent_id}" if span.parent_id else None,
            "dotted_order": "",
            "name": span.name,
            "run_type": kind,
            "start_time": iso(span.start),
            "end_time": iso(span.end),
            "inputs": json.loads(get("gen_ai.tool.call.arguments", '{"question": "Is it covered?"}')),
            "outputs": {"output": message} if kind == "tool" else {},
        }


def test_the_exports_of_third_parties(cli):
    folder = third_party("exports")
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        assert list(counts(cli(folder / name, "--format", "json").json)) == expected, name


@pytest.mark.parametrize("name", ["phoenix-rest", "phoenix-rest-otlp"])
def test_phoenixs_pages_keep_the_agents_name(cli, name):
    report = cli(DATA / "exports" / f"{name}.json.gz", "--format", "json").json
    assert (counts(report), report["warnings"]) == ((34, 3), [])
    assert {(each["agent"], each["loops"][0]["evidence"]) for each in report["runs"]} == {("support", "exact")}


def test_the_kind_that_phoenix_adds_does_not_hide_a_calls_arguments(audit):
    pages = [Call(arguments={"file": name}, result="Saved.") for name in ("cart.py", "tax.md", "login.ts", "menu.css")]
    spans = [
        {
            "context": {"trace_id": f"{span.trace_id:032x}", "span_id": f"{span.span_id:016x}"},
            "span_kind": "TOOL" if span.name == "search" else "UNKNOWN",
            "parent_id": f"{span.parent_id:016x}",
            "start_time": iso(span.start),
            "end_time": iso(span.end),
            "attributes": {**span.attributes, "output.value": "Saved."},
        }
        for span in run(1, pages)
    ]
    assert counts(audit(json.dumps({"data": spans})).json) == (4, 0)


@pytest.mark.parametrize(("encoding", "separator"), [("utf-8", ","), ("utf-8-sig", ";"), ("utf-16", "\t")])
def test_phoenixs_csv_keeps_text_as_it_is(audit, encoding, separator):
    result = "{'a': 1,\n \"b\": 'café'}"
    written = dataframe(run(1, [Call(result=result)] * 4), separator) + separator * 8 + "\r\n\r\n"
    report = audit(written.encode(encoding), "--format", "json", "--include-content").json
    assert (counts(report), report["warnings"], report["runs"][0]["loops"][0]["result"]) == ((4, 1), [], result)


@pytest.mark.parametrize(("cell", "tokens", "skipped"), [("1200.0", 4800, 0), ("1200,0", 4800, 0), ("1,200", 0, 5)])
def test_a_count_in_the_csv_is_read_or_refused_but_never_lost(audit, cell, tokens, skipped):
    header, *rows = dataframe(run(1, STUCK), ";").splitlines()
    rows = [f"{row};{cell if ';LLM;' in row else ''}" for row in rows]
    summary = audit("\n".join([f"{header};attributes.llm.token_count.prompt", *rows])).json["summary"]
    assert (summary["wasted_tokens"], summary["skipped_records"]) == (tokens, skipped)


@pytest.mark.parametrize(("row", "why"), [("a,b\n", "has 2 cells"), ('a,"cut off\n', "not valid CSV")])
def test_a_broken_row_is_named(audit, row, why):
    report = audit(dataframe(run(1, STUCK)) + row).json
    assert (counts(report), report["warnings"][0]["line"]) == ((5, 1), 13)
    assert why in report["warnings"][0]["message"]


@pytest.mark.parametrize("name", [name for name in EXPECTED if "/stuck." in name])
def test_clickhouse_rows_give_what_otlp_gives(cli, audit, name):
    expected = cli(FOLDER / name, "--format", "json").json["summary"]
    assert audit(lines(map(clickhouse.row, spans_of(name)))).json["summary"] == expected


def test_a_clickhouse_row_without_its_parent_column_is_refused(audit):
    rows = [
        {key: cell for key, cell in clickhouse.row(span).items() if key != "ParentSpanId"} for span in run(1, STUCK)
    ]
    assert "the row lacks ParentSpanId" in audit(lines(rows)).err


def test_a_langsmith_run_may_come_in_two_parts_in_any_order(audit):
    runs, ending = list(langsmith(run(1, STUCK))), ("end_time", "outputs")
    starts = [{key: value for key, value in each.items() if key not in ending} for each in runs]
    ends = [{key: each[key] for key in ("id", "dotted_order", *ending)} for each in runs]
    for parts in (runs, starts + ends, ends + starts):
        [found] = audit(lines(parts)).json["runs"]
        assert (found["tool_calls"], found["loops"][0]["evidence"]) == (5, "exact")


def test_langsmiths_runs_without_their_parents_are_not_an_all_clear(audit):
    printed = audit(renamed(langsmith(run(1, STUCK)), "parent_run_id", "above"), "--format", "text").out
    assert printed.startswith("Nothing could be checked")
    assert "traces:2: a tool's run names no parent" in printed


def test_langsmiths_hidden_inputs_are_not_a_tool_without_arguments(audit):
    runs = list(langsmith(run(1, [Call(arguments={})] * 4)))
    assert counts(audit(lines(runs)).json) == (4, 1)
    hidden = audit(lines(each | {"inputs": {}} for each in runs)).json
    assert counts(hidden) == (4, 0)
    assert "LANGSMITH_HIDE_INPUTS" in hidden["warnings"][0]["message"]


def test_a_call_whose_clock_is_after_the_next_model_call_counts_once(audit):
    runs = list(langsmith(run(1, HEALTHY[:2])))
    first, tool, second, _, _ = runs
    asked = {"type": "ai", "tool_calls": [{"name": "search", "args": tool["inputs"], "id": "call_a"}]}
    question, answer = (
        {"type": "human", "content": "Well?"},
        {"type": "tool", "content": "No.", "tool_call_id": "call_a"},
    )
    first |= {"inputs": {"messages": [question]}, "outputs": asked}
    second |= {"inputs": {"messages": [question, asked, answer]}}
    second["outputs"] = {"type": "ai", "tool_calls": [{"name": "search", "args": {}, "id": "call_b"}]}
    late = second["start_time"].replace("+", ".1+")
    tool |= {"start_time": late, "end_time": late, "extra": {"tool_call_id": "call_a"}}
    assert counts(audit(lines(runs)).json) == (2, 0)


@pytest.mark.parametrize(
    ("key", "write", "first", "last"),
    [
        ("items", langsmith, {"next_cursor": "b"}, {"next_cursor": None}),
        ("runs", langsmith, {"cursors": {"next": "b"}}, {"cursors": {"next": None}}),
        ("data", langfuse, {"meta": {"cursor": "b"}}, {"meta": {}}),
        ("data", langfuse, {"meta": {"page": 1, "totalPages": 2}}, {"meta": {"page": 2, "totalPages": 2}}),
    ],
)
def test_one_page_is_not_an_all_clear(audit, key, write, first, last):
    pages = [{key: list(write(run(number, HEALTHY))), **rest} for number, rest in enumerate((first, last))]
    assert audit(lines(pages[:1]), "--format", "text").out.startswith("The check is incomplete")
    assert [warning["kind"] for warning in audit(lines(pages[:1])).json["warnings"]] == ["partial_export"]
    assert audit(lines(pages)).json["warnings"] == []


def test_the_last_of_numbered_pages_is_partial_too(audit):
    page = {"data": langfuse(run(1, HEALTHY)), "meta": {"page": 3, "totalPages": 3}}
    assert [warning["kind"] for warning in audit(json.dumps(page)).json["warnings"]] == ["partial_export"]


def test_a_page_that_is_too_long_to_read_at_once_is_partial_too(audit):
    spans = json.loads(gzip.decompress((DATA / "exports" / "phoenix-rest.json.gz").read_bytes()))["data"]
    page = json.dumps({"data": spans, "padding": "x" * 9 * 2**20, "next_cursor": "b"})
    assert [warning["kind"] for warning in audit(page).json["warnings"]] == ["partial_export"]


def renamed(items, old, new):
    return lines({new if key == old else key: value for key, value in item.items()} for item in items)


OPIK = [
    {"id": f"s{n}", "trace_id": "t", "parent_span_id": "s" if n else None, "type": "tool", "start_time": iso(0)}
    for n in range(4)
]
FLAT = [{"trace_id": "ab" * 16, "span_id": f"{n:016x}", "start_time": iso(0), "up": "cd" * 8} for n in (1, 2)]


@pytest.mark.parametrize(
    ("content", "looks_like"),
    [
        (lines(OPIK), "Opik's spans"),
        (json.dumps([{"traceId": "a", "id": "b", "localEndpoint": {}}]), "Zipkin's spans"),
        (renamed(FLAT, "up", "parentSpanID"), "names its parent in `parentSpanID`"),
        (renamed(langfuse(run(1, STUCK))[:-1], "parentObservationId", "parentId"), "names its parent in `parentId`"),
        (json.dumps({"colour": SECRET, SECRET: 1, "size": 2}), "JSON with the fields colour, size."),
        ("tool,result\nsearch,none\n", "a CSV table other than Phoenix's"),
        (dataframe(run(1, STUCK)).title(), "the header as pandas wrote it"),
        ("Last week\n" + dataframe(run(1, STUCK)), "first row must be the header"),
        (dataframe(run(1, STUCK)).replace("parent_id", "above"), "the table lacks parent_id"),
        ("PAR1\x15\x04", "a Parquet file"),
        ("Dear diary.", "plain text"),
    ],
)
def test_a_refusal_says_what_the_file_looks_like_and_what_is_read(audit, content, looks_like):
    result = audit(content)
    assert (result.code, SECRET in result.err) == (2, False)
    assert looks_like in result.err
    assert "LangSmith, Phoenix" in result.err
