import importlib.util

import pytest

from tests.frameworks.launch import launch
from tests.privacy.samples import SECRETS, secrets_in
from tests.support.receiver import Receiver, attributes


@pytest.mark.parametrize("vendor", ["phoenix", "logfire", "langfuse"])
def test_a_provider_built_later_is_watched_and_exports_what_it_did_before(vendor):
    if not importlib.util.find_spec(vendor):
        pytest.skip(f"{vendor} is not installed; see tests/vendors/requirements.txt")

    def run(**variables):
        with Receiver() as receiver:
            log = launch("tests.vendors.program", vendor, receiver=receiver, OTEL_TRACES_EXPORTER=exporter, **variables)
        return log.stderr.count("STAGNANT_RESULT in") or len(receiver.events()), len(receiver.spans())

    exporter = "otlp" if vendor == "logfire" else "none"  # Logfire has no other way to reach the receiver.
    (loops, exported), bare = run(), run(OTEL_PYTHON_DISABLED_INSTRUMENTATIONS="loop_guard")
    assert loops == 1
    assert bare == (0, exported)
    assert exported >= 4


@pytest.mark.parametrize("vendor", ["phoenix", "logfire", "langfuse"])
def test_under_strip_content_no_secret_reaches_the_vendors_exporter(vendor):
    if not importlib.util.find_spec(vendor):
        pytest.skip(f"{vendor} is not installed; see tests/vendors/requirements.txt")

    def run(strip):
        with Receiver() as receiver:
            variables = {"OTEL_TRACES_EXPORTER": "none", "OTEL_LOOP_GUARD_STRIP_CONTENT": strip}
            log = launch("tests.vendors.with_secrets", vendor, receiver=receiver, **variables)
        assert (log.stderr.count("STAGNANT_RESULT in") or len(receiver.events())) == 1
        return receiver

    whole, stripped = run("false"), run("true")
    assert (secrets_in(whole), secrets_in(stripped)) == (set(SECRETS), set())
    assert len(stripped.spans()) == len(whole.spans()) >= (20 if vendor == "logfire" else 10)


@pytest.mark.parametrize("strip", ["false", "true"])
def test_langfuse_is_sent_a_level_and_a_message_for_a_loop(strip):
    pytest.importorskip("langfuse", reason="langfuse is not installed; see tests/vendors/requirements.txt")
    with Receiver() as receiver:
        variables = {"OTEL_TRACES_EXPORTER": "none", "OTEL_LOOP_GUARD_STRIP_CONTENT": strip}
        launch("tests.vendors.stuck_in_langfuse", receiver=receiver, **variables)
    [marked] = [found for span in receiver.spans() if "langfuse.observation.level" in (found := attributes(span))]
    assert (marked["langfuse.observation.level"], marked["loop_guard.code"]) == ("WARNING", "STAGNANT_RESULT")
    assert marked["langfuse.observation.status_message"] == (
        "search gave the same result for the same arguments 3 times running (calls 1-3)."
    )


def test_logfire_exports_a_runs_evaluation():
    pytest.importorskip("logfire", reason="logfire is not installed; see tests/vendors/requirements.txt")
    with Receiver() as receiver:
        launch("tests.vendors.program", "logfire", receiver=receiver, OTEL_LOOP_GUARD_EVALUATIONS="true")
    [event] = receiver.events("gen_ai.evaluation.result")
    assert attributes(event)["gen_ai.evaluation.score.label"] == "fail"
