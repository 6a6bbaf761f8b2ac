"""Tells which settled steps should go on waiting for an ancestor that is still open.

A tool span arrives, and its parent has not. The parent may be the agent's span, or only the span of one slow turn.
Treating a turn's span as a run would split the agent's run into single turns. So the steps wait until the parent
arrives, or until a second turn under it shows that it holds a run. One turn is never a loop, so no verdict is delayed.
"""

from collections import defaultdict
from collections.abc import Container, Hashable

from otel_loop_guard.dialects.facts import ModelReply
from otel_loop_guard.runs.tracker import STEPS
from otel_loop_guard.runs.tree.node import Key, Node
from otel_loop_guard.runs.tree.place import MISSING, place_of

_MOST_HELD = 256
_MOST_FOLLOWERS = 32


def lone_turns(nodes: list[Node], owners: Container[Hashable]) -> list[Node]:
    """Gives those of one trace's nodes that should wait. `owners` are the spans that have runs already."""
    under: defaultdict[Key, list[Node]] = defaultdict(list)
    for node in nodes:
        if type(node.fact) in STEPS and not node.fact.session and (place := place_of(node)).owner is MISSING:
            under[place.key].append(node)
    held = [step for key, steps in under.items() if key not in owners and _is_one_turn(steps) for step in steps]
    others = [step for steps in under.values() if steps[0] not in held for step in steps]
    if (models := _models(held)) and not _models(others) and len(others) < _MOST_FOLLOWERS:
        # A model's outer span may stay open beside the calls that it asked for, and they must not overtake it.
        held += [step for step in others if step.start >= min(model.start for model in models)]
    return held


def _is_one_turn(steps: list[Node]) -> bool:
    """One model call, with whatever follows it, is one turn. So are calls that all overlap."""
    deciding = _models(steps) or steps
    overlap = max(node.start for node in deciding) < min(node.end for node in deciding)
    return (overlap or len(deciding) == 1) and len(steps) < _MOST_HELD


def _models(nodes: list[Node]) -> list[Node]:
    return [node for node in nodes if type(node.fact) is ModelReply]
