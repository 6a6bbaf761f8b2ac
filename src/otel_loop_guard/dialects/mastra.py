"""Mastra: GenAI attributes, with content that it shortens from within."""

from typing import Any

from msgspec.structs import replace

from otel_loop_guard.dialects import genai
from otel_loop_guard.dialects.facts import Call, Dialect, Fact, ProgramHint
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.guard.content import CUT

_LEFT_OUT = ('"[MaxDepth]"', ' more items]"', ' more keys omitted"', '…[truncated]"')
_RAISE_LIMITS = ProgramHint("raise the limits in Mastra's serializationOptions")


def read(span: Record) -> Fact | None:
    fact = genai.read(span)
    if type(fact) is not Call:
        return fact
    args, result = _unless_shortened(fact.args), _unless_shortened(fact.result)
    return replace(fact, args=args, result=result, hint=_RAISE_LIMITS if args is CUT or result is CUT else "")


def _unless_shortened(content: Any) -> Any:
    """The JSON is still whole, but values that differ only in what was left out would look alike."""
    return CUT if type(content) is str and any(mark in content for mark in _LEFT_OUT) else content


DIALECT = Dialect("mastra", read, ("mastra.span.type",), "leave hideInput and hideOutput out of tracingOptions")
