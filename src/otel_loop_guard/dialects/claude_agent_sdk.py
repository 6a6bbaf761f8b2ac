"""The Claude Agent SDK under OpenInference. It has no model spans."""

from msgspec.structs import replace

from otel_loop_guard.dialects import openinference
from otel_loop_guard.dialects.facts import AgentSpan, Call, Dialect, Fact, Ignored
from otel_loop_guard.dialects.record import Record

_ASKS_THE_USER = "AskUserQuestion"


def read(span: Record) -> Fact | None:
    fact = openinference.read(span)
    if type(fact) is AgentSpan and span.name.endswith((".query", ".receive_response")):
        return replace(fact, agent="ClaudeAgentSDK", is_request=True)
    return Ignored() if type(fact) is Call and fact.tool == _ASKS_THE_USER else fact


DIALECT = Dialect(
    "claude_agent_sdk",
    read,
    (),
    openinference.DIALECT.content_hint,
    scopes=("openinference.instrumentation.claude_agent_sdk",),
)
