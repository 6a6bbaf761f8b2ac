"""OpenLIT: GenAI attributes, whose content under LangChain is Python's `str` of each value."""

import ast
import re
from typing import Any

from msgspec.structs import replace

from otel_loop_guard.dialects import genai, langchain
from otel_loop_guard.dialects.facts import Call, Dialect, Fact, Pause, ProgramHint
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.dialects.values import is_pause
from otel_loop_guard.guard.content import CLOSE_LOOK, CUT

_LANGCHAIN = "openlit.instrumentation.langchain"
_LANGGRAPH = "openlit.instrumentation.langgraph"
_NAME_AND_ID = re.compile(r"(?: name='[^']*')?(?: id='[^']*')?\Z")
_RAISE_LIMIT = ProgramHint("leave max_content_length out of openlit.init()")


def read(span: Record) -> Fact | None:
    if span.scope == _LANGGRAPH and span.attributes.get("gen_ai.operation.name") == "invoke_agent":
        # Each node of a graph is called an agent, but its tools run beside it.
        return Pause() if is_pause(span) else Fact()
    fact = genai.read(span)
    if type(fact) is not Call or span.scope != _LANGCHAIN:
        return fact
    if type(fact.args) is str and fact.args.startswith("{'"):
        fact = replace(fact, args=_literal(fact.args))
    if type(fact.result) is str and fact.result.startswith("content="):
        return _with_message(fact, fact.result)
    return langchain.as_handoff(fact) if langchain.is_handoff(fact.result) else fact


def _with_message(call: Call, message: str) -> Call:
    """Takes the result out of the `str` of a `ToolMessage`, whose ids are new each time."""
    fields, found, rest = message.removeprefix("content=").rpartition(" tool_call_id='")
    if not found:
        return replace(call, result=CUT, hint=_RAISE_LIMIT) if message.endswith("...") else call
    result = _literal(fields[:-256] + _NAME_AND_ID.sub("", fields[-256:]))
    return replace(call, result=result, failed=call.failed or rest.endswith(" status='error'"))


def _literal(text: str) -> Any:
    """The value that a `repr` stands for. One that is long, or is no literal, is compared as text."""
    try:
        return ast.literal_eval(text) if len(text) <= CLOSE_LOOK else text
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return text


DIALECT = Dialect(
    "openlit",
    read,
    ("gen_ai.application_name",),
    "pass capture_message_content=True to openlit.init(), and unset OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT",
)
