"""What LangChain itself puts in spans, whichever tracer writes them. It is no dialect: several of them use it."""

import re
from functools import cache
from typing import Any

import msgspec
from msgspec.structs import replace

from otel_loop_guard.dialects.facts import AgentSpan, Call, Fact, Handoff, Pause
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.dialects.values import is_pause, unwrap
from otel_loop_guard.guard.content import HIDDEN, UNKNOWN, parse

_COMMANDS_TO_PARENT = (
    '{"graph": "__parent__"',
    '{"graph":"__parent__"',
    '{"output": {"graph": "__parent__"',
    "Command(graph='__parent__'",
)


class Metadata(msgspec.Struct, frozen=True):
    """LangChain gives every tracer these fields, which are recorded even if content is not."""

    lc_agent_name: str | None = None
    lc_tool_call_id: str | None = None
    langgraph_node: str | None = None
    langgraph_step: int | None = None
    handoff_destination: str | None = msgspec.field(default=None, name="__handoff_destination")
    """LangGraph's own handoff tools have this."""


_NAME = re.compile(r'"(lc_agent_name|langgraph_node)": ?"([^"\\]*)"')
_CHECKSUM = re.compile(r"(?:\w{1,10}:)?[0-9a-fA-F]{16,128}")
_decode = msgspec.json.Decoder(Metadata).decode


def metadata(text: Any) -> Metadata | None:
    """Reads metadata that is written as one JSON object."""
    try:
        return _decode(text) if text else None
    except (TypeError, ValueError, RecursionError, msgspec.DecodeError):
        # A length limit may have cut it off. Without its graph node, the calls of several requests would be pooled.
        names = dict(_NAME.findall(text)) if type(text) is str else {}
        return Metadata(**names) if names else None


def metadata_under(prefix: str, span: Record) -> Metadata | None:
    """Reads metadata that is written as one attribute for each field."""
    values = list(map(span.attributes.get, _keys_under(prefix)))
    return Metadata(*[value and parse(value) for value in values]) if any(values) else None


@cache
def _keys_under(prefix: str) -> list[str]:
    return [prefix + name for name in Metadata.__struct_encode_fields__]


def in_graph(fact: Fact | None, span: Record, found: Metadata | None) -> Fact | None:
    """Adds what the metadata says to what the tracer's own attributes did. With no fact, the span is no step."""
    if found is None:
        return fact
    node, step = found.langgraph_node, found.langgraph_step
    if fact is None:
        if not node:
            return None
        return Pause(graph_node=node) if is_pause(span) else Fact(graph_node=node)
    if type(fact) is AgentSpan:
        return replace(fact, graph_node=node)
    agent = found.lc_agent_name or fact.agent
    if not isinstance(fact, Call | Handoff):
        return replace(fact, agent=agent, graph_node=node, graph_step=step)
    fact = replace(fact, agent=agent, graph_node=node, graph_step=step, call_id=fact.call_id or found.lc_tool_call_id)
    return as_handoff(fact) if found.handoff_destination and type(fact) is Call else fact


def is_handoff(result: Any) -> bool:
    """A handoff returns a `Command` to the parent graph. Its name is no guide: `transfer_to_savings` may be a tool."""
    return type(result) is str and result.startswith(_COMMANDS_TO_PARENT)


def as_handoff(call: Call) -> Handoff:
    """The result is dropped because it holds the whole history."""
    note = UNKNOWN if call.args in ("{}", {}, "") else call.args
    return Handoff(call.tool, call.call_id, note, **{name: getattr(call, name) for name in Fact.__struct_fields__})


def with_message(call: Call, message: Any) -> Call:
    """Takes the result out of a `ToolMessage`. Its ids are new each time, and so are those of its content blocks."""
    content = unwrap(message, "content")
    if type(content) is list:
        content = [_without_block_id(block) for block in content]
    return replace(call, result=content, failed=call.failed or unwrap(message, "status") == "error")


def _without_block_id(block: Any) -> Any:
    if type(block) is dict and str(block.get("id")).startswith("lc_"):
        return {key: value for key, value in block.items() if key != "id"}
    return block


def without_hashed_message(call: Call) -> Call:
    """A pipeline may put checksums in place of content. That of a `ToolMessage` covers its ids, so it never repeats."""
    is_hashed = all(type(content) is str and _CHECKSUM.fullmatch(content) for content in (call.args, call.result))
    return replace(call, result=HIDDEN) if is_hashed else call


def opened(call: Call) -> Call | Handoff:
    """This is for tracers that write a result's fields with nothing around them."""
    result = call.result
    if is_handoff(result):
        return as_handoff(call)
    if type(result) is str and result.startswith('{"content":') and '"tool_call_id":' in result:
        return with_message(call, unwrap(result))
    return call
