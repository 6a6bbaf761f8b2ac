import importlib.util

import pytest

from tests.frameworks.launch import launch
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
