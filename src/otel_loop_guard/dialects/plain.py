"""Spans that are no step of an agent, but say which conversation or queued job the work within them is for."""

from otel_loop_guard.dialects.facts import Dialect, Fact
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.dialects.values import conversation_of

_MESSAGE_ID = "messaging.message.id"


def read(span: Record) -> Fact:
    return Fact(conversation=conversation_of(span), message_id=span.attributes.get(_MESSAGE_ID))


DIALECT = Dialect("plain", read, ("gen_ai.conversation.id", "session.id", _MESSAGE_ID), "")
