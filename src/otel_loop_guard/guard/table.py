"""What a likeness between two steps counts for. The first row that applies decides, and `--explain` prints its name.

`benchmarks/ablation.py` switches each row off in turn, to show which runs need it.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from otel_loop_guard.guard.entries import Kind
from otel_loop_guard.guard.evidence import Asked, Between, Evidence, Got, Movement
from otel_loop_guard.guard.tuning import (
    CEILING,
    CERTAIN,
    DOUBTFUL,
    LIKELY,
    LONGEST_RETRY_SECONDS,
    PATIENT,
    PLAUSIBLE,
    SCHEDULE_SECONDS,
    UNLIKELY,
)


class Case(Enum):
    SAME_ATTEMPT = auto()
    ANOTHER_FAILURE = auto()
    ANOTHER_SUCCESS = auto()
    SAME_REQUEST = auto()


class Row(NamedTuple):
    name: str
    example: str
    applies: Callable[[Evidence], bool]
    kind: Kind
    doubt: float | None = None
    """So many of these count as much as one exact repeat. With `None`, they add nothing to the score."""


TABLE = {
    Case.SAME_ATTEMPT: (
        Row(
            "progress",
            "A poll says 10%, 25% and then 40%, or a log grows.",
            lambda e: e.movement is Movement.PROGRESS,
            Kind.NEWS,
        ),
        Row(
            "effect",
            "A test fails differently after an edit, or a page changes after a click.",
            lambda e: not e.is_same_answer and (e.has_cause or e.is_unknown),
            Kind.NEWS,
        ),
        Row(
            "script",
            "One turn places the same order dozens of times.",
            lambda e: e.is_same_turn,
            Kind.REPEAT,
            PATIENT,
        ),
        Row(
            "waited",
            "A status is checked again after a sleep, a backoff or a long poll.",
            lambda e: e.has_waited,
            Kind.WAIT,
        ),
        Row(
            "unmoved failure",
            "A test fails in the same way after each new patch.",
            lambda e: e.between >= Between.NEWS and (e.failed or e.is_refusal) and not e.is_unknown,
            Kind.REPEAT,
            CEILING,
        ),
        Row(
            "check",
            "The tests pass after each edit.",
            lambda e: e.between >= Between.NEWS,
            Kind.REPEAT,
        ),
        Row(
            "unknown result",
            "One call is made again, and its result was not recorded.",
            lambda e: e.is_unknown,
            Kind.REPEAT,
            CERTAIN,
        ),
        Row(
            "count",
            "A poll says that 3 files are copied, and then 4.",
            lambda e: e.movement is Movement.COUNT,
            Kind.WAIT,
        ),
        Row(
            "unfinished",
            'A job is polled with no pause, and says "running".',
            lambda e: e.is_polling,
            Kind.WAIT,
            PATIENT,
        ),
        Row(
            "plateau",
            "A poll that has moved stays at 99% for a while.",
            lambda e: e.has_moved and e.is_same_answer,
            Kind.WAIT,
            PATIENT,
        ),
        Row(
            "passing fault",
            "A call is retried after a 503.",
            lambda e: e.is_passing_fault,
            Kind.REPEAT,
            DOUBTFUL,
        ),
        Row(
            "identical",
            "One search gives the very same result.",
            lambda e: e.got is Got.IDENTICAL,
            Kind.REPEAT,
            CERTAIN,
        ),
        Row(
            "noise",
            "One note is stored again under a new id, or a build fails again in another temporary folder.",
            lambda e: e.got is Got.SAME or (e.failed and not e.is_brief),
            Kind.REPEAT,
            LIKELY,
        ),
        Row(
            "small change",
            "One word of a status changes, or a number deep in a large result.",
            lambda e: not e.failed and e.movement is Movement.NONE and (e.is_brief or e.got is Got.RENUMBERED),
            Kind.WAIT,
            PATIENT,
        ),
        Row(
            "ceiling",
            "One page is fetched again, and only a banner or a score differs.",
            lambda e: True,
            Kind.REPEAT,
            CEILING,
        ),
    ),
    Case.ANOTHER_FAILURE: (
        Row(
            "retried after a sleep",
            "A server that is starting up is tried in another way after each sleep.",
            lambda e: e.has_waited,
            Kind.WAIT,
        ),
        Row(
            "failure survives work",
            "A command is varied after each fix, and fails with the same error.",
            lambda e: e.between is Between.WORK and e.says_why and e.asked in (Asked.REWORDED, Asked.VARIED),
            Kind.REPEAT,
            CEILING,
        ),
        Row(
            "failure elsewhere",
            "Now and then, between other work, a search finds nothing.",
            lambda e: e.between is Between.WORK,
            Kind.NEWS,
        ),
        Row(
            "reworded failure",
            "A command gains flags, or a note is shortened, and it is rejected as before.",
            lambda e: not e.is_passing_fault and _is_reworded_failure(e),
            Kind.REPEAT,
            LIKELY,
        ),
        Row(
            "nothing found",
            "Searches for different things exit with 1.",
            lambda e: not e.says_why or (e.got in (Got.NEAR, Got.KNOWN) and not e.is_document),
            Kind.NEWS,
        ),
        Row(
            "failing items",
            "Many letters of a mailing bounce, and others go through.",
            lambda e: e.is_in_batch and not e.is_past_the_end,
            Kind.WAIT,
            PATIENT,
        ),
        Row(
            "quoted items",
            "Each item of a batch gets an error that names it.",
            lambda e: e.is_bare_item and e.got is not Got.IDENTICAL and not e.is_past_the_end,
            Kind.REPEAT,
            UNLIKELY,
        ),
        Row(
            "one cause",
            "Different calls all say that the token has expired.",
            lambda e: True,
            Kind.REPEAT,
            DOUBTFUL,
        ),
    ),
    Case.ANOTHER_SUCCESS: (
        Row(
            "another sleep",
            "The agent sleeps for 30 seconds, and later for 45.",
            lambda e: e.has_waited and e.is_same_answer,
            Kind.WAIT,
        ),
        Row(
            "past the end",
            "Pages 4, 5 and 6 of a list of three pages are empty.",
            lambda e: e.is_past_the_end and e.got is not Got.NEAR,
            Kind.REPEAT,
            CEILING,
        ),
        Row(
            "shrinking list",
            "Each removal gives back the list with one item fewer.",
            lambda e: e.is_shrinking,
            Kind.WORK,
        ),
        Row(
            "reworded after work",
            "One file is saved again with another comment, after each look at something else.",
            lambda e: e.between is Between.WORK and _is_reworded_success(e),
            Kind.REPEAT,
            CEILING,
        ),
        Row(
            "after work",
            "An edit gets the usual receipt, after a test was run.",
            lambda e: e.between is Between.WORK,
            Kind.WORK,
        ),
        Row(
            "redraft",
            "One file is written again with trivial changes.",
            lambda e: e.asked is Asked.REWORDED and e.is_document,
            Kind.REPEAT,
            PLAUSIBLE,
        ),
        Row(
            "reworded",
            "A command gains flags, and prints the same.",
            lambda e: e.asked is Asked.REWORDED and (e.is_same_answer or not e.is_brief),
            Kind.REPEAT,
            LIKELY,
        ),
        Row(
            "refused",
            'One wish is put in other words, and each gets "You cannot do that".',
            lambda e: e.is_phrase and e.is_refusal and e.is_same_answer,
            Kind.REPEAT,
            PLAUSIBLE,
        ),
        Row(
            "rephrased",
            "One question is asked in other words, and gets the same hits in another order.",
            lambda e: e.is_rephrased and e.is_answer,
            Kind.REPEAT,
            PLAUSIBLE,
        ),
        Row(
            "same answer",
            "Different clicks give one page, or slices of a file are read that were read before.",
            lambda e: _is_old_answer(e) and not (e.asked is Asked.NEXT_ITEM and e.got is Got.SAME),
            Kind.REPEAT,
            DOUBTFUL,
        ),
        Row(
            "next item",
            "Another file is written and gets the same receipt, or another page comes in the same frame.",
            lambda e: True,
            Kind.WORK,
        ),
    ),
    Case.SAME_REQUEST: (
        Row(
            "at once",
            "One task is started five times side by side.",
            lambda e: e.is_at_once,
            Kind.WAIT,
        ),
        Row(
            "schedule",
            "An inbox is checked each minute and is empty, or a nightly job fails again.",
            lambda e: e.pause >= (LONGEST_RETRY_SECONDS if e.failed else SCHEDULE_SECONDS),
            Kind.WORK,
        ),
        Row(
            "asked again later",
            'A user says "thanks" after each new answer.',
            lambda e: e.between is Between.WORK,
            Kind.REPEAT,
        ),
        Row(
            "retried job",
            "A queue runs a job again, and it fails as before.",
            lambda e: e.failed,
            Kind.REPEAT,
            PLAUSIBLE,
        ),
        Row(
            "echo",
            "Two bots thank each other in turn.",
            lambda e: e.between is Between.REPEATS,
            Kind.REPEAT,
            PLAUSIBLE,
        ),
        Row(
            "woken again",
            "An agent wakes itself every few seconds, and does and says the same.",
            lambda e: True,
            Kind.REPEAT,
            PATIENT,
        ),
    ),
}


def row_for(evidence: Evidence) -> Row:
    if evidence.is_request:
        case = Case.SAME_REQUEST
    elif evidence.asked is Asked.SAME:
        case = Case.SAME_ATTEMPT
    else:
        case = Case.ANOTHER_FAILURE if evidence.failed else Case.ANOTHER_SUCCESS
    return next(row for row in TABLE[case] if row.applies(evidence))


def _is_reworded_failure(e: Evidence) -> bool:
    """The further the attempts are apart, the more it takes to show that they have one cause."""
    if e.asked is Asked.REWORDED:
        return True
    is_related = e.asked is Asked.VARIED or (e.is_phrase and not e.is_in_batch) or not e.may_be_item
    return e.says_why and (e.is_rephrased or (is_related and e.got is Got.IDENTICAL))


def _is_reworded_success(e: Evidence) -> bool:
    return (e.asked is Asked.REWORDED and e.is_same_answer) or (e.is_rephrased and _is_old_answer(e))


def _is_old_answer(e: Evidence) -> bool:
    """The reply to a document is a receipt, however much of the document it shows."""
    return e.is_answer and not e.is_document and (e.is_same_answer or e.got is Got.KNOWN)
