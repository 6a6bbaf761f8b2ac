import os

import pytest

from tests.fleet.processes import Processes


@pytest.fixture(scope="package", autouse=True)
def _no_telemetry_settings():
    """The developer's own OTEL_* variables must not steer the SDK that plays the application."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("OTEL_")]:
            patch.delenv(name)
        yield


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started
