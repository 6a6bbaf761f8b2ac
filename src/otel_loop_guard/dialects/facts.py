"""What a dialect makes of a record: one frozen fact.

A dialect passes attribute values on as it finds them, so names and content may be of any type. `runs/reader.py` digests
the content, and names are cleaned where they are used.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from otel_loop_guard.dialects.record import Record
from otel_loop_guard.guard.content import UNKNOWN


class ProgramHint(str):
    """A hint that also applies to truncated content, since the program has length limits of its own."""

    __slots__ = ()


class Usage(msgspec.Struct, frozen=True, gc=False):
    """What one model call used. A figure that was not recorded is `None`."""

    input: int | None = None
    """This counts all input tokens, the cached ones too."""
    cached: int | None = None
    output: int | None = None
    cost: float | None = None
    """This is the cost in US dollars, where the telemetry reports one."""
    cache_write: int | None = None
    """This many of the input tokens were written to a cache."""
    cache_write_1h: int | None = None
    """This many of those are kept for an hour, which costs more."""
    provider: str | None = None
    response_model: str | None = None
    """The model that answered. On Azure, the name that was asked for is that of a deployment, and has no price."""

    @property
    def tokens(self) -> int:
        return (self.input or 0) + (self.output or 0)


class Fact(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """Where a record belongs. A plain `Fact` is a record that is no step, such as the span of a graph's node."""

    agent: Any = None
    conversation: Any = None
    user: Any = None
    message_id: Any = None
    """The span handles this message of a queue."""
    graph_node: Any = None
    """The name of the graph node that the record is within. The parent of that node's span is the run's span."""
    graph_step: Any = None
    """The nodes that a graph runs side by side share this value."""
    session: Any = None
    """Records that share a session are judged together, whatever their traces and parents.

    An agent span stays in its trace, and its session stands for the team that it is in.
    """
    run: Any = None
    """This tells the runs of a session apart, such as those of its prompts and sub-agents."""
    seconds: float | None = None
    """The work that a log record reports took this long, and ended when the record was written.

    A span that has this was done with its own work so long after it began.
    """
    hint: str = ""
    """This says how to turn content on, where the dialect's usual way does not apply."""

    def without_content(self) -> "Fact":
        return self


class Call(Fact, frozen=True):
    """A tool call."""

    tool: Any = None
    args: Any = UNKNOWN
    result: Any = UNKNOWN
    call_id: Any = None
    failed: bool = False
    """The call failed, whatever the span's status says."""
    turn: Any = None
    """The calls that one model response asked for share this value."""
    waits: bool = False
    mcp: bool = False
    partial: bool = False
    """Another record with the same `call_id`, or the model's next input, may hold the rest of the call."""
    hidden_tools: bool = False
    """A span between this one and its graph node may be a tool call that does not say so until it ends."""
    own_trace: bool = False
    """The tracer keeps traces of its own, so the framework may record the same call in another trace."""

    def without_content(self) -> "Call":
        return replace(self, args=UNKNOWN, result=UNKNOWN)


class ModelInput(msgspec.Struct, frozen=True, gc=False):
    """The end of a model's input, which is all that is new in it."""

    calls: Sequence[Call] = ()
    """If the input ends with tool results, these are the calls that they answer."""
    ending: int | None = None
    """This is a digest of those calls or, if there are none, of the user's last message."""
    earlier_ending: int | None = None
    """This is the `ending` of the history before the model last spoke, and so names the input that this one follows."""
    size: int = 0
    """This grows with the history, and stays the same if one input is sent again."""
    message: int | None = None
    """If the input ends with a message in the user's role, this is a digest of it and the system prompt."""
    task: int = 0
    """This is a digest of the input's end in whatever role, by which rounds with different tasks are told apart."""
    follows_answer: bool = False
    """The user's message comes straight after an answer of the model."""
    unread: bool = False
    """The end of the input was not recorded."""
    is_hidden: bool = False
    """A placeholder or a cut stands where it should be, so it may have been anything."""
    hint: str = ""
    """This says how to record it, where the dialect's usual way does not apply."""

    @property
    def has_messages(self) -> bool:
        """The record holds some of the history, though perhaps not its end."""
        return bool(self.size or self.is_hidden or self.hint)


class ModelOutput(msgspec.Struct, frozen=True, gc=False):
    requested: int | None = None
    """The model asked for this many calls. It is `None` if its output was not recorded."""
    asked: Sequence[tuple[Any, Any]] = ()
    """These are the id and the tool of each of those calls, where the record gives them."""
    answer: Any = UNKNOWN
    """This is what the model said, if it asked for no call but a handoff."""


NO_OUTPUT = ModelOutput()
ReadInput = Callable[[Record], ModelInput]


class ModelReply(Fact, frozen=True):
    """One call of a model."""

    model: Any = None
    usage: Usage | None = None
    output: ModelOutput = NO_OUTPUT
    read_input: ReadInput | None = None
    """The input is long and seldom needed, so it is read only on demand."""
    response_id: Any = None
    failed: bool = False
    is_transport: bool = False
    """The span is a client's own, and has no messages. It ends just before a fuller span of the call, if any."""
    ends_run: bool = False

    def without_content(self) -> "ModelReply":
        if self.output.answer is UNKNOWN:
            return self
        return replace(self, output=replace(self.output, answer=UNKNOWN))


class ModelRequest(Fact, frozen=True):
    """A request to a model that is logged on its own. The run's next `ModelReply` is the response to it."""

    read_input: ReadInput | None = None


MODEL_CALLS = (ModelReply, ModelRequest)


class Message(Fact, frozen=True):
    """A log record that holds messages of the model span around it: some of its input, its output, or both."""

    written: str = ""
    """These are messages of the input as JSON, with commas between them."""
    output: ModelOutput = NO_OUTPUT

    def without_content(self) -> "Message":
        return replace(self, output=replace(self.output, answer=UNKNOWN))


class AgentSpan(Fact, frozen=True):
    """One invocation of an agent, a team or a workflow."""

    is_request: bool = False
    """The span covers one whole user message, so it is never compared with its siblings."""
    in_team: bool = False
    """The span's parent is always a team or a workflow, which is thus known before that span has arrived."""
    paused: bool = False
    """The agent stopped to ask a human, and a later invocation will go on from here."""


class Handoff(Fact, frozen=True):
    """An agent passes the request on to another."""

    tool: Any = None
    call_id: Any = None
    note: Any = UNKNOWN
    """This is what it passes on with the request, if anything."""

    def without_content(self) -> "Handoff":
        return replace(self, note=UNKNOWN)


class Prompt(Fact, frozen=True):
    """A user's message begins a new request in the record's session."""


class Ignored(Fact, frozen=True):
    """The record looks like a tool call and is none, such as a final answer."""


class Pause(Fact, frozen=True):
    """A tool or a graph's node stopped its run to ask a human, and will be run again."""


class Dialect(NamedTuple):
    name: str
    read: Callable[[Record], Fact | None]
    """It gives `None` to leave the record to the next dialect."""
    markers: tuple[str, ...]
    """The dialect is asked about spans that have any of these attributes."""
    content_hint: str
    """This says how to turn content on."""
    scopes: tuple[str, ...] = ()
    """It is also asked about every span of these instrumentation scopes, whose spans may be blank while open."""
    events: tuple[str, ...] = ()
    """It is asked about log records of these names."""
