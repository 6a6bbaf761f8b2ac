"""What is kept of a record, and its place in a tree."""

from collections.abc import Iterator

import msgspec

from otel_loop_guard.dialects.facts import Fact, ModelInput
from otel_loop_guard.dialects.record import Record, Resource
from otel_loop_guard.guard.steps import ToolCall

Key = tuple[int, int]
"""A key holds a group, which is a trace id or the digest of a session, and an id within that group."""

MOST_ANCESTORS = 200  # A damaged file can make a span its own ancestor.
NOTHING = Fact()


class Moved(Fact, frozen=True):
    """This is left in a trace, for the sake of a span's children, where the span's own fact has gone to its session."""


class Excerpt(msgspec.Struct, eq=False, weakref=True):
    """The start of a call's content. It is made only under `include_content`, and emptied if that is turned off."""

    arguments: str | None
    result: str | None


class Node(msgspec.Struct, eq=False):
    """`runs/reader.py` fills a node in, and each way in links it to its parent. Times are in nanoseconds, or 0."""

    key: Key
    parent_id: int
    remote: bool
    """Its parent is in another process."""
    name: str
    parent: "Node | None" = None
    start: int = 0
    end: int = 0
    resource: Resource = Resource()
    trace_id: int = 0
    """This and `span_id` lead a person to the record, whatever its key."""
    span_id: int = 0
    sampled: bool = True
    is_log: bool = False
    fact: Fact = NOTHING
    recorder: int = 0
    """This is a digest of the scope and the dialect that wrote the record."""
    hint: str = ""
    """This says how to turn the record's content on."""
    step: ToolCall | None = None
    """This is the digested call, handoff or answer. Once it exists, the fact holds no content."""
    excerpt: Excerpt | None = None
    input: ModelInput | Record | None = None
    """A model call keeps the end of its input until it is judged, or the record from which to read that."""
    inner: "Node | None" = None
    """The ledger leaves here a span within this one that records the same call."""

    error: int | None = None
    """This is a digest of the error with which the span ended. A tool call has its error in its step."""
    safe_name: str = ""
    """Under `strip_content` this is reported in place of `name`, which may quote content."""

    def look(self) -> Fact:
        """Gives what can be told of the record by now."""
        return self.fact

    def line(self) -> Iterator["Node"]:
        """Gives this node and then its ancestors, as far as they are known."""
        node: Node | None = self
        for _ in range(MOST_ANCESTORS):
            if node is None:
                return
            yield node
            node = node.parent

    @property
    def parent_key(self) -> Key:
        return self.key[0], self.parent_id
