"""AutoGen: its own GenAI spans, which have no content, and the spans that OpenInference puts around them."""

import re

from msgspec.structs import replace

from otel_loop_guard.dialects import genai, openinference
from otel_loop_guard.dialects.facts import AgentSpan, Call, Dialect, Fact, Handoff, ModelReply, Prompt
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.dialects.values import unwrap
from otel_loop_guard.guard.content import UNKNOWN

_BUILT_IN = "autogen-core"
_OPENINFERENCE = "openinference.instrumentation.autogen_agentchat"
_TEAM_ID = re.compile(r"_([0-9a-f]{8}-[0-9a-f-]{27})")


def read(span: Record) -> Fact | None:
    if span.scope == _BUILT_IN:
        return _built_in(span)
    if span.scope == _OPENINFERENCE:
        return _openinference(span)
    # A team gets each task as a direct message to its manager. Its members only ever publish.
    if span.name.startswith("autogen send ") and (team := _team(span.name)):
        return Prompt(session=team)
    return None


def _built_in(span: Record) -> Fact | None:
    fact = genai.read(span)
    if type(fact) is AgentSpan:
        return replace(fact, session=_team(span.attributes.get("gen_ai.agent.id")))
    if type(fact) is Call and _is_handoff(span.attributes.get("gen_ai.tool.description")):
        return Handoff(fact.tool, fact.call_id)
    return fact


def _openinference(span: Record) -> Fact | None:
    owner, _, method = span.name.partition(".")
    if span.attributes.get("openinference.span.kind") == "CHAIN" and method == "run_stream":
        return AgentSpan(agent=owner, is_request=True)
    fact = openinference.read(span)
    if type(fact) is Call:
        if _is_handoff(span.attributes.get("tool.description")):
            return Handoff(fact.tool, agent=owner)
        return replace(fact, agent=owner, hint=openinference.DIALECT.content_hint)
    if type(fact) is ModelReply and fact.output.requested and fact.output.answer is not UNKNOWN:
        # What an agent says as it hands off is missing from the output's messages.
        response = unwrap(span.attributes.get("output.value"))
        if type(response) is dict and response.get("thought"):
            return replace(fact, output=replace(fact.output, answer=[response["thought"], fact.output.answer]))
    return fact


def _team(address: object) -> str | None:
    """Unless a span encloses the team, each turn is a trace of its own, and only this id ties the turns together."""
    found = _TEAM_ID.search(address) if type(address) is str else None
    return found[1] if found else None


def _is_handoff(description: object) -> bool:
    """The name does not tell, since `transfer_to_savings` may well be an ordinary tool."""
    return type(description) is str and description.startswith("Handoff to ")


DIALECT = Dialect(
    "autogen",
    read,
    (),
    "add openinference-instrumentation-autogen-agentchat, since AutoGen's own spans have no switch for content",
    scopes=(_BUILT_IN, _OPENINFERENCE, "autogen SingleThreadedAgentRuntime"),
)
