"""Real frameworks under `opentelemetry-instrument`, with `strip_content` and without it."""

import pytest

from tests.enforce.stacks import need_framework
from tests.frameworks import test_zero_code
from tests.frameworks.launch import hide_entry_points, launch
from tests.privacy.samples import SECRETS, secrets_in
from tests.support.programs import need_module
from tests.support.receiver import Receiver, attributes

STACKS = {
    **test_zero_code.STACKS,
    "OpenAI's client": ("openai_client", ["openinference.instrumentation.openai"], []),
    "adk": ("adk", [], []),
    "strands": ("strands", [], []),
}
CONTENT_ON = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_AND_EVENT"}
NAMES = ("gen_ai.tool.name", "tool.name", "gen_ai.agent.name", "agent.name", "gen_ai.request.model", "llm.model_name")


def outline(receiver):
    """What must not change."""
    loops = [
        (attributes(event)["loop_guard.code"], attributes(event)["gen_ai.tool.name"]) for event in receiver.events()
    ]
    spans = [{pair.key: pair.value.string_value for pair in span.attributes} for span in receiver.spans()]
    names = sorted([span.get(key, "") for key in NAMES] for span in spans)
    return loops, names, receiver.total("loop_guard.tool_calls"), receiver.total("loop_guard.wasted.tokens")


@pytest.mark.parametrize("stack", STACKS)
def test_no_secret_is_exported_and_the_loop_is_found(stack, tmp_path):
    program, needed, hidden = STACKS[stack]
    if stack in ("adk", "strands"):
        need_framework(stack)
    for name in ("opentelemetry.distro", *needed):
        need_module(name.replace("-", "."))
    for distribution in hidden:
        hide_entry_points(distribution, tmp_path)

    def run(strip):
        variables = {**CONTENT_ON, "OTEL_LOOP_GUARD_STRIP_CONTENT": strip}
        with Receiver() as receiver:
            launch("tests.frameworks.programs.with_secrets", program, receiver=receiver, path=[tmp_path], **variables)
        return receiver

    whole, stripped = run("false"), run("true")
    assert (secrets_in(whole), secrets_in(stripped)) == (set(SECRETS), set())
    assert outline(stripped) == outline(whole)
    assert outline(stripped)[0] == [("STAGNANT_RESULT", "orders")]
