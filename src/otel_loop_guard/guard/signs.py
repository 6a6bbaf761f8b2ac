"""The few English words that `balanced` knows. docs/rule-reference.md lists them. Results are in lower case."""

import re

from otel_loop_guard.guard.tuning import BRIEF

_ID_LABELS = (b" id", b'"id', b"_id", b"pid", b"#", b"number", b"attempt", b"retry")
_TIME_LABELS = (b"time", b"stamp", b"elapsed", b"took", b"duration", b"seconds", b"_at", b"_ms", b"_s")
_NOISE_LABELS = _ID_LABELS + _TIME_LABELS
_COUNTDOWN = re.compile(rb"(?:remain|left|eta)\w*$")
_SLEEP_WORD = re.compile(rb"sleep|wait")
_SLEEP = re.compile(rb'\bsleep[ (]+\.?\d|"(?:wait|sleep)"[,}]')
_STATES = frozenset(
    b"running pending queued waiting processing starting provisioning progress inprogress ready eta".split()
)
_UNFINISHED = re.compile(
    rb"""
    (?: ^\W* | (?:status|state|phase)\W{1,8} | \b(?:is|are|still|process|job)[ ] | :[ ] )  # It is given as a state,
    (?: running|pending|queued|waiting|processing|starting|provisioning|in.?progress|not.?ready )
    \b (?!\\*":)                                                                           # and names no field.
    | \beta\b
    """,
    re.VERBOSE,
)
_RECEIPTS = frozenset(b"created added saved stored sent placed inserted submitted posted booked".split())
_PASSING_FAULT = re.compile(
    rb"\b(?:429|50[234]|529)\b|timed? ?out|rate.?limit|too many requests|temporar|unavailable|overloaded"
)
_FAILURE = re.compile(
    rb"""
      "(?:ok|success)\\*":[ ]?false
    | "is_?error\\*":[ ]?true
    | ^\{"error":[ ]?(?:"[^"]|\{")
    | ^(?:error|fatal):
    | (?:error|exception):[ ][^\n]*+\s*+\Z(?<![}\]])  # The last line of a traceback
    """,
    re.VERBOSE,
)
_REFUSAL_WORDS = frozenset(b"can cannot could couldn unable allowed sorry error".split())
_REFUSAL = re.compile(rb"""can't|cannot|could not|couldn't|unable to|not allowed|sorry|(?<!no )\berror\b(?!\W*")""")
_NOTHING_FOUND = re.compile(rb"find|found|result|match")

WORDS = _STATES | _RECEIPTS | _REFUSAL_WORDS | {b"false", b"fatal", b"iserror", b"traceback", b"exception"}
"""A short result with none of these words has no sign in it."""


def asks_to_sleep(args: bytes) -> bool:
    """Longer arguments are a program that happens to hold a sleep."""
    if len(args) > BRIEF or _SLEEP_WORD.search(args) is None:
        return False
    return _SLEEP.search(args.replace(b"'", b'"').replace(b"\\n", b" ")) is not None


def labels_noise(before: bytes) -> bool:
    """Whether the text before a number calls it an id or a time. A time that counts down shows progress."""
    label = (b" " + before).rstrip(b' :="\\')
    return label.endswith(_NOISE_LABELS) and _COUNTDOWN.search(label.rpartition(b" ")[2]) is None


def says_unfinished(text: bytes, words: list[bytes]) -> bool:
    """Here and below, a quick look for a word spares most results the slower search."""
    return not _STATES.isdisjoint(words) and _UNFINISHED.search(text) is not None


def says_taken(words: list[bytes]) -> bool:
    return not _RECEIPTS.isdisjoint(words)


def says_passing_fault(text: bytes) -> bool:
    return _PASSING_FAULT.search(text) is not None


def says_failure(text: bytes) -> bool:
    may_have_failed = b"error" in text or b"false" in text or b"fatal" in text or b"exception" in text
    return may_have_failed and _FAILURE.search(text) is not None


def says_no(text: bytes, words: list[bytes]) -> bool:
    """A search that "could not find" anything has been answered, and not refused."""
    if _REFUSAL_WORDS.isdisjoint(words):
        return False
    return _REFUSAL.search(text) is not None and _NOTHING_FOUND.search(text) is None
