import importlib.util

import pytest

from tests.frameworks.launch import launch
from tests.privacy.samples import SECRETS, secrets_in
from tests.support.receiver import Receiver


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
