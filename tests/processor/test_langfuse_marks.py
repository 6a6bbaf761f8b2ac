"""The level and the status message that a loop leaves on a Langfuse span. tests/vendors has the real SDK."""

import pytest
from opentelemetry.trace import StatusCode

from tests.support.rig import Rig

LEVEL, MESSAGE = "langfuse.observation.level", "langfuse.observation.status_message"
CALL = {"langfuse.observation.input": '{"q": "refunds"}', "langfuse.observation.output": "No articles were found."}


def marks(rig, own=(), failed=False):
    """Every span has the attributes `own`, since the SDK's version decides which one is marked."""

    def start(name, kind, **more):
        return rig.tracer.start_as_current_span(
            name, attributes={"langfuse.observation.type": kind, **dict(own), **more}
        )

    with start("assistant", "agent") as agent:
        agent.set_status(StatusCode.ERROR if failed else StatusCode.UNSET)
        for _ in range(4):
            with start("search", "tool", **CALL) as tool:
                tool.set_status(StatusCode.ERROR if failed else StatusCode.UNSET)
    [marked] = [span.attributes for span in rig.spans() if "loop_guard.code" in span.attributes]
    return marked.get(LEVEL), marked.get(MESSAGE)


def test_a_loop_is_a_warning_with_its_reason():
    rig = Rig()
    assert marks(rig) == ("WARNING", rig.events()[0].body)


@pytest.mark.parametrize(
    ("own", "failed", "expected"),
    [
        ({LEVEL: "ERROR", MESSAGE: "403 Forbidden"}, False, ("ERROR", "403 Forbidden")),
        ({}, True, (None, None)),
        ({MESSAGE: "cache miss"}, False, ("WARNING", "cache miss")),
    ],
)
def test_a_failure_and_the_applications_own_message_stay(own, failed, expected):
    assert marks(Rig(), own, failed) == expected


def test_other_spans_get_nothing_of_langfuses():
    rig = Rig()
    with rig.agent():
        rig.turns(4)
    assert rig.codes()
    assert not any("langfuse" in key for span in rig.spans() for key in span.attributes)
