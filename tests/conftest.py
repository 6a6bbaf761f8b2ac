import os

import pytest
from hypothesis import HealthCheck, settings

from tests.fleet.processes import Processes

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# No test takes settings from the developer's shell, and no framework calls home.
for name in [name for name in os.environ if name.startswith("OTEL_")]:
    del os.environ[name]
os.environ.update(
    DO_NOT_TRACK="1",
    LANGCHAIN_TRACING_V2="false",
    LANGSMITH_TRACING="false",
    PYDANTIC_AI_NO_BANNER="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
    TRACELOOP_TELEMETRY="false",
)


@pytest.fixture(autouse=True)
def _shut_down_processors():
    """An enforcer works with whatever processor is running, so none may outlive its test."""
    from otel_loop_guard.processor import watching

    earlier = set(watching.values())
    yield
    for processor in set(watching.values()) - earlier:
        processor.shutdown()


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started
