"""Under `opentelemetry-instrument`."""

import pytest

from tests.frameworks.launch import launch
from tests.support.programs import need_module
from tests.support.receiver import Receiver

need_module("opentelemetry.distro")

FRAMEWORKS = "langchain,openai_agents"  # They only take time to load.


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def run(receiver, *arguments, **variables):
    variables = {"OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": FRAMEWORKS, **variables}
    process = launch("tests.instrumentor.program", *arguments, receiver=receiver, **variables)
    assert process.stdout == "finished\n"
    return process.stderr


@pytest.mark.parametrize("provider", ["global", "private"])
def test_a_loop_and_the_run_that_is_open_at_exit_are_reported(receiver, provider):
    run(receiver, provider)
    assert len(receiver.events()) == len(receiver.events("loop_guard.run")) == 1
    assert receiver.total("loop_guard.runs", outcome="stuck") == receiver.total("loop_guard.loops") == 1


def test_with_no_exporter_a_loop_still_reaches_the_log(receiver):
    log = run(receiver, **{f"OTEL_{signal}_EXPORTER": "none" for signal in ("TRACES", "METRICS", "LOGS")})
    assert log.count("STAGNANT_RESULT in shop/") == 1


def test_bad_configuration_is_logged_and_the_application_runs_on(receiver):
    log = run(receiver, OTEL_LOOP_GUARD_MAX_CALS="3")
    assert "did you mean 'OTEL_LOOP_GUARD_MAX_CALLS'" in log
    assert (len(receiver.spans()), receiver.events()) == (4, [])


@pytest.mark.parametrize(
    "variables",
    [{"OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": f"{FRAMEWORKS},loop_guard"}, {"OTEL_SDK_DISABLED": "true"}],
)
def test_the_usual_switches_turn_it_off(receiver, variables):
    assert "STAGNANT_RESULT" not in run(receiver, **variables)
    assert receiver.events() == []


@pytest.mark.parametrize(("option", "loops"), [("false", 0), ("true", 1)])
def test_unsampled_calls_are_seen_with_one_option_and_are_not_exported(receiver, option, loops):
    run(receiver, OTEL_TRACES_SAMPLER="parentbased_always_off", OTEL_LOOP_GUARD_RECORD_UNSAMPLED=option)
    assert (receiver.total("loop_guard.loops"), receiver.spans()) == (loops, [])
