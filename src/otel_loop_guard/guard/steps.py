"""A step of a run, reduced to digests. The rules never see arguments or results."""

from typing import Literal

import msgspec

Level = Literal["tool", "model", "agent", "request"]
Cause = Literal["absent", "hidden", "cut", "binary"]


class Attempt(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What the arguments of a call are like."""

    words: bytes = b""
    """A sample of their words."""
    target: int = 0
    """A digest of the values that have no space in them, such as paths and ids. They say what is acted on."""
    wording: int = 0
    """A digest of the arguments without their digits."""
    size: int = 0
    is_prose: bool = False
    """They are plain language, with none of the punctuation of commands and code."""
    has_sentence: bool = False
    """They have several words with spaces between, so they do more than name something."""
    is_paged: bool = False
    """They have a page number, an offset or a limit."""
    without_limit: int = 0
    """If they are paged, a digest of them without the limit on how much is shown."""
    own_key: int = 0
    """A digest of a UUID that the model may have made up, such as an idempotency key. It is 0 if there is none."""
    without_key: int = 0
    """A digest of the call without that UUID."""


NO_ATTEMPT = Attempt()


class Outcome(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What the result of a call is like."""

    gist: int = 0
    """A digest of it without times, ids and echoes of the arguments."""
    wording: int = 0
    """A digest that also leaves out its numbers and the order of its phrases."""
    phrases: bytes = b""
    """A sample of its phrases, each with its length."""
    figures: bytes = b""
    """Its first and last few numbers, each with a digest of the words around it."""
    size: int = 0
    uuids: bytes = b""
    """Digests of the first UUIDs in it."""
    is_unfinished: bool = False
    """It says that a job is still running."""
    is_passing_fault: bool = False
    """It is a failure of a kind that goes away by itself."""
    is_failure: bool = False
    """It says that the call failed, whether or not the call is marked so."""
    is_refusal: bool = False
    """It says in plain words that something cannot be done."""
    is_receipt: bool = False
    """It is brief, and says that something was created or sent."""
    has_id: bool = False
    """It is unfinished and has an id, as the receipt for a job that has just been queued does."""
    is_on_topic: bool = False
    """It is brief, and has a word of the arguments other than where it quotes them whole."""
    has_checksum: bool = False


NO_OUTCOME = Outcome()


class ToolCall(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A tool call, a model's answer, an agent's run or a request. Its digests hold only within one process."""

    tool: str
    key: int | None
    """A digest of the tool and its arguments. `None` stands for unknown content, which equals nothing."""
    result: int | None = None
    failed: bool = False
    unknown: Cause | None = None
    """Why `key` or `result` is `None`."""
    level: Level = "tool"
    waits: bool = False
    attempt: Attempt = NO_ATTEMPT
    outcome: Outcome | None = None
    """Of a result that is cut off or partly hidden, this describes the part that can be seen."""
    cut_length: int = 0
    """The limit at which the result was cut, if it was cut silently. It is 0 for a result that is surely whole."""

    def without_sketches(self) -> "ToolCall":
        return msgspec.structs.replace(self, attempt=NO_ATTEMPT, outcome=None)
