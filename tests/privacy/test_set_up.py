"""`strip_content` under `opentelemetry-instrument`, where a fault in set-up does not stop the application by itself."""

import subprocess
import sys

import pytest

from tests.frameworks.launch import AUTO_INSTRUMENT, launch
from tests.support.process import program
from tests.support.programs import need_module
from tests.support.receiver import Receiver

need_module("opentelemetry.distro")

CONTENT = "No articles match"
QUICK = {"OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": "langchain,openai_agents,openai"}
ANOTHER_SDK = """
from opentelemetry.sdk.trace import Span
Span._readable_span = lambda span: span
"""
"""An SDK that hands processors the live span, and no copy."""


def run(**options):
    """What was exported, and the log."""
    variables = {f"OTEL_LOOP_GUARD_{name.upper()}": str(value) for name, value in options.items()}
    with Receiver() as receiver:
        process = launch("tests.instrumentor.program", receiver=receiver, **QUICK, **variables)
    assert (process.stdout, len(receiver.spans())) == ("finished\n", 4)
    return receiver, process.stderr


def test_one_variable_is_enough():
    receiver, _ = run(strip_content="true")
    assert len(receiver.events()) == 1
    assert CONTENT not in str(receiver.requests)


@pytest.mark.parametrize(
    "options",
    [
        {"strip_content": "true", "max_cals": 3},
        {"strip_content": "true", "include_content": "true"},
        {"strip_content": "true", "config": "no-such-file.toml"},
        {"strip_content": "yes"},
        {"strip_contents": "true"},
    ],
    ids=str,
)
def test_a_bad_option_turns_the_guard_off_and_leaves_stripping_on(options):
    receiver, log = run(**options)
    assert "no loops will be reported (content is still stripped)" in log
    assert CONTENT not in str(receiver.requests)


@pytest.mark.parametrize(("value", "is_exported"), [("true", False), ("false", True)])
def test_a_file_that_is_not_valid_toml_still_says_whether_to_strip(tmp_path, value, is_exported):
    (tmp_path / "guard.toml").write_text(f"strip_content = {value}\nmax_calls = = 3\n")
    receiver, _ = run(config=tmp_path / "guard.toml")
    assert (CONTENT in str(receiver.requests)) is is_exported


def test_an_sdk_that_gives_no_way_to_strip_stops_the_program_before_it_runs(tmp_path):
    (tmp_path / "another_sdk.py").write_text(ANOTHER_SDK + "def load(): pass")
    (info := tmp_path / "another_sdk-0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: another-sdk\nVersion: 0\n")
    (info / "entry_points.txt").write_text("[opentelemetry_pre_instrument]\nanother_sdk = another_sdk:load\n")
    variables = {f"OTEL_{signal}_EXPORTER": "none" for signal in ("TRACES", "METRICS", "LOGS")}
    variables |= {**QUICK, "PYTHONPATH": str(tmp_path), "OTEL_LOOP_GUARD_STRIP_CONTENT": "true"}
    command = [sys.executable, "-c", AUTO_INSTRUMENT, sys.executable, "-c", "print('running')"]
    process = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)
    assert (process.returncode, process.stdout) == (1, "")
    assert "strip_content cannot take content off with opentelemetry-sdk" in process.stderr


def test_such_an_sdk_is_refused_by_the_processor_too():
    check = """
import pytest, otel_loop_guard
with pytest.raises(RuntimeError, match="strip_content cannot take content off"):
    otel_loop_guard.LoopGuardSpanProcessor(strip_content=True)
"""
    program(ANOTHER_SDK + check)


def test_with_the_option_off_the_sdk_is_not_patched():
    program("""
        from opentelemetry.sdk.trace import ReadableSpan, Span
        before = dict(vars(Span)), dict(vars(ReadableSpan))
        from otel_loop_guard import LoopGuardInstrumentor
        LoopGuardInstrumentor().instrument()
        for was, now in zip(before, (vars(Span), vars(ReadableSpan))):
            assert all(now[name] is was[name] for name in now)
    """)
