"""Finds the run that a span belongs to, by walking up its ancestors.

A run is known by the span that owns it: the nearest ancestor that is an agent or a different tool call, else the top of
the trace. Where the line of ancestors breaks off, the first missing one stands for the run.
"""

import msgspec

from otel_loop_guard.dialects.reading import Kind
from otel_loop_guard.runs.facts import Facts

SpanKey = tuple[int, int]
"""Trace id and span id."""

_TOOL, _AGENT, _MODEL = Kind.TOOL, Kind.AGENT, Kind.MODEL
MOST_ANCESTORS = 200  # A damaged file can make a span its own ancestor.


class Node(msgspec.Struct, eq=False):
    """A span in its trace's tree. Times are in nanoseconds."""

    key: SpanKey
    parent_id: int
    remote: bool
    """Its parent is in another process."""
    name: str
    service: str
    start: int
    end: int
    facts: Facts
    parent: "Node | None" = None
    inner: Facts | None = None
    """A span within this one that records the same call."""
    owns: bool = False
    """It stood for a run while it was missing, and goes on doing so."""

    def look(self) -> Facts:
        """What can be told of the span by now."""
        return self.facts


class Place(msgspec.Struct, gc=False):
    run: SpanKey
    agent: str | None
    model_start: int | None = None
    """When a model call began that is still going on around this span."""


def locate(node: Node) -> Place | Node:
    """The span's place; or, if an enclosing span records the same tool call, that span."""
    facts = node.look()
    agent, model_start, below = facts.agent, None, node
    for _ in range(MOST_ANCESTORS):
        if (above := below.parent) is None:
            break
        seen = above.look()
        if facts.graph_node and above.name in (facts.graph_node, f"execute_task {facts.graph_node}"):
            if (graph := above.parent) is None:
                return Place(_top(above), agent)
            return Place(graph.key, agent or graph.look().agent or graph.name)
        if seen.kind is _TOOL and facts.kind is _TOOL and _same_call(facts, seen):
            return above
        if seen.kind is _AGENT:
            return Place(above.key, agent or seen.agent, model_start)
        if seen.kind is _TOOL or above.owns or _may_be_a_tool(facts, above):
            return Place(above.key, agent, model_start)
        if seen.kind is _MODEL and model_start is None:
            model_start = above.start
        below = above
    # A request from another process is a run of its own; bare calls that share a caller are one.
    return Place(below.key if below.remote and below is not node else _top(below), agent, model_start)


def _top(node: Node) -> SpanKey:
    return (node.key[0], node.parent_id) if node.parent_id else node.key


def _same_call(inner: Facts, outer: Facts) -> bool:
    if inner.mcp and (outer.tool is None or outer.tool.endswith(inner.tool or "")):  # clients prefix the server's name
        return True
    if inner.tool != outer.tool:
        return False
    if inner.call_id is not None and outer.call_id is not None:
        return inner.call_id == outer.call_id
    return inner.source != outer.source


def _may_be_a_tool(facts: Facts, above: Node) -> bool:
    return facts.hidden_tools and facts.graph_node is not None and not above.name.startswith("Runnable")
