"""A real agent, with one processor added to its provider."""

import pytest

from tests.support.programs import need_module
from tests.support.rig import Rig

need_module("pydantic_ai")

from tests.frameworks.programs.with_pydantic_ai import build


@pytest.mark.parametrize(("script", "codes"), [("stuck", ["STAGNANT_RESULT"]), ("polling", [])])
def test_one_event_when_stuck_and_none_when_polling(script, codes):
    rig = Rig()
    build(tracer_provider=rig.provider).run_sync(script)
    assert rig.codes() == codes
    assert rig.total("loop_guard.tool_calls", agent="assistant", content="full") == 5


def test_with_content_off_it_names_the_switch(caplog):
    rig = Rig()
    build(tracer_provider=rig.provider, include_content=False).run_sync("stuck")
    assert rig.codes() == []
    assert caplog.text.count("InstrumentationSettings(include_content=True)") == 1


@pytest.mark.parametrize(("job", "codes"), [("job-7", ["ERROR_LOOP"]), (None, [])])
def test_a_job_that_is_retried_is_a_loop_if_it_keeps_its_conversation_id(job, codes):
    rig = Rig()
    agent = build(tracer_provider=rig.provider)

    @agent.output_validator
    def refuse(output: str) -> str:
        raise PermissionError("the API key of this merchant has expired")

    for _ in range(6):
        with pytest.raises(PermissionError):
            agent.run_sync("varied", conversation_id=job)
    assert rig.codes() == codes
