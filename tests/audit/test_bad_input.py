import gzip
import json
import os
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_loop_guard.audit.inputs import limits
from otel_loop_guard.audit.inputs.unpacking import zstd
from tests.audit.test_formats import FORMS, LINES, SAMPLE, SPANS
from tests.support import traces
from tests.support.traces import SECRET, console, framed, otlp, otlp_lines, protobuf, run

FIRST, *REST = LINES.splitlines(keepends=True)


@pytest.mark.parametrize(
    ("content", "place", "why", "traces_read"),
    [
        (LINES[:-200], "traces:4", "cut off", 3),
        (FIRST[:500] + "\n" + "".join(REST), "traces:1", "", 3),
        (FIRST + "a stray line\n" + "".join(REST), "traces:2", "not JSON", 4),
        (FIRST + '{"resourceSpans": 3}\n' + "".join(REST), "traces:2", "expected an object", 4),
        (FIRST + '{"resourceSpans": ' + "[" * 50_000 + "\n" + "".join(REST), "traces:2", "nested too deeply", 4),
        (LINES.replace(traces.trace_id(1), "xyz", 1), "traces:1", "traceId is not", 4),
        (console(SPANS)[:-300], "traces:", "cut off", 4),
        (framed(map(protobuf, SAMPLE))[:-50], "traces, batch 4", "cut off", 3),
        (gzip.compress(FIRST.encode()) + gzip.compress(REST[0].encode())[:-40], "traces:2", "cut off", 1),
        (zstd.compress(FIRST.encode()) + zstd.compress(REST[0].encode())[:-40], "traces:2", "cut off", 1),
        (FIRST[:500] + "".join(REST), "traces:1", "cut off", 3),
        (FIRST[:19] + "\n" + "".join(REST), "traces:1", "", 3),
        (json.dumps(list(map(otlp, SAMPLE)), indent=2)[:-200], "traces:1", "cut off", 3),
        (json.dumps(list(map(otlp, SAMPLE)))[:-200], "traces:1", "cut off", 3),
        (LINES.encode("utf-16")[:-201], "traces:4", "cut off", 3),
        ("\n" * 70 + FIRST + "\n\n\n{]\n", "traces:75", "not JSON", 1),
    ],
    ids=range(16),
)
def test_a_broken_record_is_skipped_counted_and_placed(audit, content, place, why, traces_read):
    result = audit(content)
    [warning] = result.json["warnings"]
    assert warning["message"].startswith(place)
    assert why in warning["message"]
    assert warning["message"] in result.err
    assert (result.json["summary"]["skipped_records"], result.json["summary"]["traces"]) == (1, traces_read)


@pytest.mark.parametrize(
    ("content", "why"),
    [
        ("", "holds no spans"),
        ('{"resourceSpans": []}', "holds no spans"),
        ("tool,result\nsearch,none\n", "no known format"),
        ('{"name": "a package", "version": "1"}', "no known format"),
        (bytes(range(255, -1, -1)), "no known format"),
        (b"PK\x03\x04 and so on", "archive"),
    ],
)
def test_a_file_of_no_use_exits_2_and_says_what_was_expected(audit, content, why):
    result = audit(content)
    assert (result.code, result.out) == (2, "")
    assert why in result.err
    assert "Expected OTLP" in result.err


def test_a_path_that_does_not_exist_is_named(cli):
    assert cli("absent.jsonl")[::2] == (2, "otel-loop-guard: cannot read absent.jsonl: No such file or directory\n")


def test_other_files_in_a_folder_are_passed_over_with_a_word(cli, tmp_path):
    (tmp_path / "traces.jsonl").write_text(LINES, "utf-8")
    (tmp_path / "README.md").write_text("# Traces")
    assert [(w["kind"], w["file"]) for w in cli(".", "--format", "json").json["warnings"]] == [
        ("skipped_file", "README.md")
    ]


@pytest.mark.parametrize("form", ["text", "html"])
@pytest.mark.parametrize(
    ("content", "verdict", "fix"),
    [
        (otlp_lines([run(1, [])]), "Nothing could be checked", "--attributes"),
        (otlp_lines([run(1, traces.without_content(traces.STUCK))]), "could not be checked", "SPAN_ONLY"),
        (otlp_lines([run(1, traces.HEALTHY)]) + FIRST[:90], "The check is incomplete", "traces:2"),
    ],
    ids=["no calls", "no content", "a record lost"],
)
def test_blindness_never_reads_as_no_loops(audit, form, content, verdict, fix):
    out = audit(content, "--format", form).out
    assert verdict in out
    assert fix in out
    assert "no loops" not in out.lower()


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        (lambda: gzip.compress(b"\n" * 2**24) * 20, "500 times"),
        (lambda: b'{"resourceSpans": [{"a": "' + b"x" * limits.RECORD_SIZE + b'"}]}', "64 MiB"),
        (lambda: (limits.RECORD_SIZE + 1).to_bytes(4) + protobuf(SPANS), "64 MiB"),
    ],
    ids=["a gzip bomb", "a huge record", "a huge batch"],
)
def test_input_past_a_limit_is_refused(audit, content, limit):
    result = audit(content())
    assert (result.code, limit in result.err) == (2, True)


def test_running_out_of_memory_exits_2(audit, monkeypatch):
    def exhausted(value, memory):
        raise MemoryError

    monkeypatch.setattr("otel_loop_guard.audit.formats.read", exhausted)
    result = audit(LINES, "--fail-on-loop")
    assert (result.code, result.out, "ran out of memory" in result.err) == (2, "", True)


@pytest.mark.parametrize(("form", "unbuffered"), [("json", "1"), ("text", ""), ("html", "1")])
def test_a_report_that_does_not_fit_exits_2(tmp_path, form, unbuffered):
    resource = pytest.importorskip("resource")
    with (tmp_path / "report").open("wb") as report:
        done = subprocess.run(
            [sys.executable, "-B", "-m", "otel_loop_guard", "audit", "-", "--format", form, "--fail-on-loop"],
            input=LINES.encode(),
            stdout=report,
            stderr=subprocess.PIPE,
            env={**os.environ, "PYTHONUNBUFFERED": unbuffered},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300)),
        )
    assert (done.returncode, done.stderr) == (2, b"otel-loop-guard: cannot write to standard output: File too large\n")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("traces >/dev/full 2>&1", 2),
        ("traces --output report.json 2>/dev/full", 0),
        ("traces --output report.json 2>&-", 0),
        ("- <&-", 2),
    ],
)
def test_a_full_or_closed_stream_never_exits_as_a_loop_does(tmp_path, arguments, code):
    (tmp_path / "traces").write_text(otlp_lines([run(1, traces.HEALTHY)]), "utf-8")
    command = ["sh", "-c", f'"$0" -m otel_loop_guard audit --fail-on-loop {arguments}', sys.executable]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == code


def survives(result):
    assert result.code in (0, 2)
    assert SECRET not in result.err
    assert result.err.startswith("otel-loop-guard: ") if result.code else result.json["summary"]["spans"]


@settings(max_examples=200)
@given(st.sampled_from(list(FORMS)), st.integers().map(Random), st.integers(1, 6))
def test_damaged_bytes_never_crash_a_reader(audit, form, random, edits):
    content = bytearray(FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form])
    for _ in range(edits):
        at = random.randrange(len(content) + 1)
        content[at : at + random.choice([0, 1, 30, 3000])] = random.choice(
            [b"", b"\xff", b"\0", *map(str.encode, '{["\n')]
        )
    survives(audit(bytes(content)))


def places(value):
    for key, item in value.items() if type(value) is dict else enumerate(value) if type(value) is list else ():
        yield value, key
        yield from places(item)


WRITERS = [otlp, traces.jaeger, traces.langfuse, lambda spans: [json.loads(console([span])) for span in spans]]


@settings(max_examples=200)
@given(
    st.sampled_from(WRITERS),
    st.lists(st.tuples(st.integers(0), st.sampled_from([None, -1, 1e308, 10**30, "", "\ud800", [], [[]], {}, True]))),
)
def test_fields_of_any_type_never_crash_a_reader(audit, writer, changes):
    document = writer(run(1, traces.FAILING[:3]))
    everywhere = list(places(document))
    for number, value in changes:
        holder, key = everywhere[number % len(everywhere)]
        holder[key] = value
    survives(audit(json.dumps(document)))
