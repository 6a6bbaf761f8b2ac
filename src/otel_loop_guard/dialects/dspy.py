"""DSPy under OpenInference, whose spans are named for Python methods."""

import re

from msgspec.structs import replace

from otel_loop_guard.dialects import openinference
from otel_loop_guard.dialects.facts import AgentSpan, Call, Dialect, Fact, Ignored, ModelReply, Usage
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.dialects.values import with_conversation

_AGENTS = ("ReAct", "CodeAct")
_FINAL_ANSWERS = ("submit", "finish")
_USAGE = re.compile(
    r"usage=Usage\(input_tokens=(\d{1,12}), output_tokens=(\d{1,12})(?:[^)]*?cache_read_tokens=(\d{1,12}))?"
)


def read(span: Record) -> Fact | None:
    owner, _, method = span.name.rpartition(".")
    if owner in _AGENTS and method in ("forward", "aforward"):
        return with_conversation(AgentSpan(agent=owner), span)
    fact = openinference.read(span)
    if type(fact) is ModelReply:
        # DSPy asks for tools in plain text, so the messages would pass each request off as a final answer.
        return with_conversation(ModelReply(fact.model, fact.usage or _usage(span)), span)
    if type(fact) is Call and method in ("__call__", "acall"):
        return Ignored() if owner in _FINAL_ANSWERS else replace(fact, tool=owner)
    return fact


def _usage(span: Record) -> Usage | None:
    """The token counts are only in the `repr` of the response, after its text."""
    output = span.attributes.get("output.value")
    if type(output) is not str or not (found := _USAGE.match(output, output.rfind("usage=Usage("))):
        return None
    return Usage(int(found[1]), int(found[3]) if found[3] else None, int(found[2]))


DIALECT = Dialect("dspy", read, (), openinference.DIALECT.content_hint, scopes=("openinference.instrumentation.dspy",))
