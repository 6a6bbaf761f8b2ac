import pytest

from otel_loop_guard.live import stripping


@pytest.fixture(autouse=True)
def _stop_stripping():
    """Log records are stripped for as long as a stripping processor exists, which may be longer than its test."""
    yield
    for stripper in stripping._alive():
        stripper.stop()
