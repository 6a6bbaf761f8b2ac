"""Spring AI. Its model spans follow the GenAI conventions, and the rest have attributes of their own."""

from otel_loop_guard.dialects.facts import AgentSpan, Call, Dialect, Fact
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.dialects.values import with_conversation
from otel_loop_guard.guard.content import UNKNOWN


def read(span: Record) -> Fact | None:
    get = span.attributes.get
    if get("spring.ai.kind") == "tool_call":
        fact: Fact = Call(
            get("spring.ai.tool.definition.name") or span.name,
            get("spring.ai.tool.call.arguments", UNKNOWN),
            get("spring.ai.tool.call.result", UNKNOWN),
            get("spring.ai.tool.call.id"),
        )
    elif get("spring.ai.kind") == "chat_client":
        # A client has no name, unless the application's own observation convention adds one.
        fact = AgentSpan(agent=get("gen_ai.agent.name") or "ChatClient")
    else:
        return None
    return with_conversation(fact, span, get("spring.ai.chat.client.conversation.id"))


DIALECT = Dialect("spring_ai", read, ("spring.ai.kind",), "set spring.ai.tools.observations.include-content=true")
