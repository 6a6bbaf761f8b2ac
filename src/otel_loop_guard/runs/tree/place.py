"""What the span tree says of where a record belongs.

The owner of a record is its nearest ancestor that is an agent, a graph or a tool call, else the top of the trace. Where
the line of ancestors breaks off, the first missing span is the owner. It may not have arrived yet, or may have ended
long ago. Either way it is treated as a plain span, and not as an agent's.
"""

from enum import Enum, auto
from typing import Any

import msgspec

from otel_loop_guard.dialects.facts import AgentSpan, Call, Fact, ModelReply
from otel_loop_guard.runs.tree.node import MOST_ANCESTORS, Key, Node

_ROUNDING = 10**6
"""JavaScript rounds a span's start down to a millisecond, so spans that follow each other may seem to overlap."""


class Owner(Enum):
    AGENT = auto()
    """An agent, a team, a workflow or a graph."""
    TOOL = auto()
    TOP = auto()
    MISSING = auto()


AGENT, TOOL, TOP, MISSING = Owner


class Place(msgspec.Struct, frozen=True, gc=False):
    key: Key
    """This is the key of the owner's span."""
    owner: Owner
    node: Node | None
    """This is the owner's node, if that is known."""
    agent: Any = None
    model_start: int | None = None
    """A model call that is still going on around the record began at this time."""
    graph_node: Key | None = None
    """The record lies within this span, which is one execution of one node of the graph that owns it."""

    @property
    def is_by_hand(self) -> bool:
        """No span says that it is an agent, so any loop here is written by hand."""
        return self.owner is TOP or self.owner is MISSING


def place_of(node: Node) -> Place:
    fact = node.look()
    agent, graph_node, model_start, below = fact.agent, fact.graph_node, None, node
    for _ in range(MOST_ANCESTORS):
        if (above := below.parent) is None:
            break
        if graph_node and above.name in (graph_node, f"execute_task {graph_node}"):
            if (graph := above.parent) is not None:
                agent = agent or graph.look().agent or graph.safe_name or graph.name
            return Place(above.parent_key if above.parent_id else above.key, AGENT, graph, agent, None, above.key)
        seen = above.look()
        if type(seen) is AgentSpan:
            return Place(above.key, AGENT, above, agent or seen.agent, model_start)
        if type(seen) is Call or (graph_node and _may_be_a_tool(fact, above)):
            return Place(above.key, TOOL, above, agent, model_start)
        if type(seen) is ModelReply and model_start is None:
            model_start = above.start
        below = above
    # A request from another process is a run of its own, while bare calls that share a caller are one run.
    if not below.parent_id or (below.remote and below is not node):
        return Place(below.key, TOP, below, agent, model_start)
    return Place(below.parent_key, TOP if below.remote else MISSING, None, agent, model_start)


def _may_be_a_tool(fact: Fact, above: Node) -> bool:
    return type(fact) is Call and fact.hidden_tools and not above.name.startswith("Runnable")


def side_by_side(earlier: Node, later: Node) -> bool:
    """Says whether two records lie in branches of the tree that were open at once, as the items of a batch do."""
    if earlier.parent_id == later.parent_id:
        return False
    branches = {node.parent_id: node for node in earlier.line()}
    for own in later.line():
        if (other := branches.get(own.parent_id)) is not None:
            if other is earlier or own is later or other is own:
                return False
            return not other.end or other.end > min(later.end, own.start + _ROUNDING)
    return False


def is_nested(one: Node, other: Node) -> bool:
    """Says whether either span lies within the other."""
    return any(node.parent_key == other.key for node in one.line()) or any(
        node.parent_key == one.key for node in other.line()
    )
