"""How one step is like an earlier one. `compare` finds this out, and `table` says what it counts for."""

from enum import Enum, IntEnum, auto

import msgspec


class Asked(Enum):
    """How an attempt stands to the earlier one."""

    SAME = auto()
    REWORDED = auto()
    """It acts on the same thing, and says next to nothing that has not been tried."""
    VARIED = auto()
    """It acts on the same thing, and has half of the same words."""
    NEXT_ITEM = auto()
    """It is the same form, filled in with another name or number."""
    OTHER = auto()


class Got(Enum):
    """How an answer stands to the earlier one."""

    IDENTICAL = auto()
    SAME = auto()
    """Only noise differs: times, ids, meters, and echoes of the arguments."""
    RENUMBERED = auto()
    """Other numbers differ too, or the order of a long result does."""
    KNOWN = auto()
    """All of it was in recent results, and much of it in the earlier one."""
    NEAR = auto()
    """Most of it is the same."""
    OTHER = auto()


class Between(IntEnum):
    """The most that happened between the two steps. A greater value is a better reason to try again."""

    NOTHING = 0
    REPEATS = 1
    """There were only calls that failed or brought nothing new."""
    NEWS = 2
    """A call that had been made before gave a new answer."""
    WORK = 3
    """A new call succeeded."""


class Movement(IntEnum):
    """How one call's result has changed by itself. A greater value is a better sign of progress."""

    NONE = 0
    JITTER = 1
    """A number goes up and down, or has not changed often enough to tell."""
    SERIAL = 2
    """A number is a new receipt's, such as that of the next ticket."""
    COUNT = 3
    """A low number rises by one with each call, and toward no total. It may count work, or only the calls."""
    PROGRESS = 4


class Evidence(msgspec.Struct, frozen=True, gc=False, kw_only=True):
    asked: Asked
    got: Got
    between: Between
    failed: bool
    is_brief: bool
    """The result is a status or a receipt."""
    is_refusal: bool
    is_passing_fault: bool
    has_waited: bool
    """The agent slept, backed off or stood idle, or the call itself blocked."""

    # These are known only of the same attempt.
    is_unknown: bool = False
    """The result is unknown, so `got` describes only what can be seen of it."""
    is_same_turn: bool = False
    is_polling: bool = False
    """This call, or one that came between, says that a job is unfinished."""
    movement: Movement = Movement.NONE
    has_moved: bool = False
    """The call's result has changed by itself before, as that of a poll does."""
    has_cause: bool = False
    """A change in the result is no noise: it follows an action, a wait or a standstill."""

    is_request: bool = False
    """The steps are whole requests of one conversation."""
    pause: float = 0.0
    """The seconds from the start of the last try to the start of this one."""
    is_at_once: bool = False
    """The last try was not half over when this one began."""

    # These are known only of another attempt.
    is_document: bool = False
    """The arguments hand in a long text."""
    is_answer: bool = False
    """The result says something about what was asked. Otherwise it is a receipt, such as any call might get."""
    is_phrase: bool = False
    """Both attempts are a few words of plain language, about the same thing."""
    is_rephrased: bool = False
    """The attempts that got this answer are phrasings of one question."""
    is_past_the_end: bool = False
    """It asks for another page, and an earlier page had more in it."""
    is_shrinking: bool = False
    """The result is the tool's last one less a little, and not because a limit was lowered."""
    is_in_batch: bool = False
    """It failed, but the tool has lately worked for another item."""
    may_be_item: bool = False
    """The tool is the same and the arguments are known, so both calls may belong to one batch."""
    is_bare_item: bool = False
    """The arguments are little more than the name of another item."""
    says_why: bool = False
    """It failed with more than a word or an exit code, which is all that a search gives when it finds nothing."""

    @property
    def is_same_answer(self) -> bool:
        return self.got in (Got.IDENTICAL, Got.SAME)
