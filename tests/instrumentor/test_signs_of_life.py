"""What the log says of a guard that works, and of one that cannot see. Each warning is once for a process."""

import logging
import os

import pytest

from otel_loop_guard.testing import expect_no_loops
from tests.frameworks.launch import launch
from tests.support.process import program
from tests.support.programs import need_module
from tests.support.receiver import Receiver
from tests.support.rig import Rig

STARTED, FIRST_CALL = "is watching for loops", "the first tool call of shop: search"
SAMPLER, FRAMEWORK = "OTEL_LOOP_GUARD_RECORD_UNSAMPLED=true", "Install openinference-instrumentation-langchain,"


def test_one_line_at_the_start_and_one_at_the_first_tool_call(caplog):
    caplog.set_level(logging.INFO, "otel_loop_guard")
    rig = Rig(webhook_url="http://127.0.0.1:9/secret", max_calls=50)
    with rig.agent():
        rig.model()
        [started] = caplog.messages
        rig.tool("search")
        rig.tool("fetch")
    assert started.endswith(f"{STARTED}. Options set: max_calls, webhook_url.")
    assert caplog.messages[1:] == [f"otel-loop-guard has seen {FIRST_CALL}, by the agent assistant."]


def test_a_tests_expectation_says_nothing(caplog):
    caplog.set_level(logging.INFO, "otel_loop_guard")
    rig = Rig(processor=False)
    with expect_no_loops(), rig.agent():
        rig.turns(1)
    assert caplog.messages == []


@pytest.mark.parametrize(("level", "lines"), [("", 1), ("warn", 0)])
def test_with_no_code_change_they_are_seen_without_setting_up_logging(level, lines):
    need_module("opentelemetry.distro")
    with Receiver() as receiver:
        variables = {"OTEL_LOG_LEVEL": level, "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": "langchain,openai_agents"}
        log = launch("tests.instrumentor.program", receiver=receiver, **variables).stderr
    assert (log.count(STARTED), log.count(FIRST_CALL), log.count(SAMPLER)) == (lines, lines, 0)


@pytest.mark.parametrize(
    ("sampler", "ratio", "record_unsampled", "warnings"),
    [
        ("parentbased_traceidratio", "0.01", "false", 1),
        ("traceidratio", "0.00001", "false", 1),
        ("always_off", "", "false", 1),
        ("parentbased_traceidratio", "0.01", "true", 0),
        ("parentbased_traceidratio", "1", "false", 0),
        ("parentbased_always_on", "", "false", 0),
    ],
)
def test_the_instrumentor_warns_of_a_sampler_before_any_span(sampler, ratio, record_unsampled, warnings):
    source = """
        from opentelemetry.sdk.trace import TracerProvider
        from otel_loop_guard import LoopGuardInstrumentor

        LoopGuardInstrumentor().instrument()
        for _ in range(2):
            TracerProvider().get_tracer("shop")
    """
    variables = {"OTEL_TRACES_SAMPLER": sampler, "OTEL_TRACES_SAMPLER_ARG": ratio}
    log = program(source, OTEL_LOOP_GUARD_RECORD_UNSAMPLED=record_unsampled, **variables).stderr
    assert log.count(SAMPLER) == warnings


def test_a_processor_warns_of_a_sampler_at_its_first_call():
    source = """
        from tests.support.rig import Rig

        rig = Rig()
        for _ in range(100):
            rig.tool()
    """
    log = program(source, OTEL_TRACES_SAMPLER="traceidratio", OTEL_TRACES_SAMPLER_ARG="0.5").stderr
    assert log.count(SAMPLER) == log.count("The sampler TraceIdRatioBased{0.5} drops") == 1


@pytest.mark.parametrize(
    ("then", "warnings"),
    [
        ("import langchain.agents", 1),
        ("import langchain.agents, openinference.instrumentation.openai_agents", 1),
        ("import langchain.agents, openinference.instrumentation.langchain", 0),
        ("import langchain.agents, openinference.instrumentation.openai", 0),
        ("import langchain.agents, otel_loop_guard.enforce.langchain", 0),
        ("import langchain.agents; rig.tool()", 0),
        ("import langchain_core.documents", 0),
    ],
)
def test_a_framework_that_nothing_traces_is_reported_at_exit(then, warnings):
    need_module("langchain")
    need_module("openinference.instrumentation.langchain")
    log = program(f"from tests.support.rig import Rig; rig = Rig(); {then}").stderr
    assert log.count(FRAMEWORK) == warnings


@pytest.mark.parametrize("forks", [False, True] if hasattr(os, "fork") else [False])
def test_a_server_that_never_exits_is_told_too_and_so_is_its_worker(forks):
    need_module("langchain")
    source = f"""
        import logging.handlers, os
        import langchain.agents
        from otel_loop_guard.live import set_up
        from tests.support.rig import Rig, wait_until

        logging.getLogger("otel_loop_guard").addHandler(log := logging.handlers.BufferingHandler(10))
        set_up.WAIT_SECONDS = 600 if {forks} else 0
        rig = Rig()
        if {forks}:
            set_up.WAIT_SECONDS = 0
            if os.fork():
                os._exit(os.wait()[1] > 0)
        print(wait_until(lambda: log.buffer)[0].getMessage())
    """
    assert FRAMEWORK in program(source).stdout
