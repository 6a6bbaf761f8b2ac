"""Reduces a span, in whatever dialect, to the few facts that are kept about it."""

from typing import Any

import msgspec

from otel_loop_guard.dialects import DIALECTS, mapped
from otel_loop_guard.dialects.reading import Attributes, Dialect, Kind, Reading, SpanView, event
from otel_loop_guard.guard.call import Call, recorded_call
from otel_loop_guard.guard.content import UNKNOWN, canonical
from otel_loop_guard.guard.options import Policy

UNNAMED = "unknown"
_LONGEST_NAME = 128
_LONGEST_EXCERPT = 1000
_NOT_CALLS = ("final_answer", "(merged tools)")
_TRACEBACK = "Traceback (most recent call last)"


class Excerpt(msgspec.Struct, array_like=True, gc=False):
    """The start of a call's content. It exists only under `include_content`."""

    arguments: str | None
    result: str | None


class Facts(msgspec.Struct, array_like=True, gc=False):
    kind: Kind
    tool: str | None = None
    call: Call | None = None
    call_id: int | None = None
    """A digest, as `source` is."""
    agent: str | None = None
    source: int = 0
    """The instrumentation that wrote the span."""
    tokens: int = 0
    graph_node: str | None = None
    hidden_tools: bool = False
    mcp: bool = False
    switch: str = ""
    """How to turn content on, if some is missing."""
    excerpt: Excerpt | None = None


NOTHING = Facts(Kind.OTHER)


class FactReader:
    def __init__(self, policy: Policy, names: mapped.AttributeNames | None, include_content: bool) -> None:
        self._policy = policy
        self._include_content = include_content
        dialects = (mapped.dialect(names), *DIALECTS) if names else DIALECTS
        self._dialects = dialects
        self._markers = frozenset(marker for dialect in dialects for marker in dialect.markers)
        self._scopes = frozenset(scope for dialect in dialects for scope in dialect.scopes)
        self._candidates: dict[tuple[frozenset[str], str], list[Dialect]] = {}

    def may_matter(self, scope: str, attributes: Attributes) -> bool:
        """The quick test that most of an application's spans fail."""
        return not self._markers.isdisjoint(attributes) or scope in self._scopes

    def read(self, span: SpanView, *, ended: bool = True, cut_at: int | None = None) -> Facts:
        """`cut_at` is the length to which the SDK silently cuts strings, if that is known."""
        scope = span.scope
        for dialect in self._dialects_for(self._markers.intersection(span.attributes), scope):
            if (reading := dialect.read(span)) is not None:
                break
        else:
            return NOTHING
        facts = Facts(
            reading.kind,
            clean_name(reading.tool),
            None,
            hash(reading.call_id) if reading.call_id and type(reading.call_id) is str else None,
            clean_name(reading.agent),
            hash((scope, dialect.name)),
            reading.tokens,
            clean_name(reading.graph_node),
            reading.hidden_tools,
            reading.mcp,
        )
        if ended and reading.kind is Kind.TOOL:
            self._digest(facts, reading, span, cut_at)
            if facts.call is not None and (facts.call.key is None or facts.call.result is None):
                facts.switch = reading.switch or dialect.switch
        return facts

    def _dialects_for(self, markers: frozenset[str], scope: str) -> list[Dialect]:
        key = markers, scope if scope in self._scopes else ""
        if (dialects := self._candidates.get(key)) is None:
            dialects = [d for d in self._dialects if scope in d.scopes or not markers.isdisjoint(d.markers)]
            if len(self._candidates) < 256:
                self._candidates[key] = dialects
        return dialects

    def _digest(self, facts: Facts, reading: Reading, span: SpanView, cut_at: int | None) -> None:
        tool = facts.tool = facts.tool or UNNAMED
        if tool in _NOT_CALLS or self._policy.for_tool(tool).ignore:
            facts.kind = Kind.IGNORED
            return
        args, result, status = reading.args, reading.result, span.error
        failed = reading.failed or status is not None
        if failed and (result is UNKNOWN or result in ("", "__REDACTED__", "[REDACTED]")):
            message = event(span, "exception").get("exception.message")
            result = message if message and type(message) is str else (status or "").partition(_TRACEBACK)[0]
        if cut_at is not None:
            args, result = (UNKNOWN if type(v) is str and len(v) == cut_at else v for v in (args, result))
        facts.call = recorded_call(self._policy, tool, args, result, failed)
        if self._include_content:
            facts.excerpt = Excerpt(excerpt(args), excerpt(result))


def clean_name(name: Any) -> str | None:
    """A name that is fit for a metric attribute, a log line and a terminal."""
    if not isinstance(name, str) or not name:
        return None
    if len(name) <= _LONGEST_NAME and name.isprintable():
        return name if type(name) is str else str.__str__(name)[:]
    return "".join(letter if letter.isprintable() else "\ufffd" for letter in name[:_LONGEST_NAME])


def excerpt(content: Any) -> str | None:
    if content is UNKNOWN:
        return None
    start = content[:_LONGEST_EXCERPT] if type(content) is str else content
    return canonical(start).decode("utf-8", "replace")[:_LONGEST_EXCERPT]
