"""Reduces arguments and results to small sketches, from which `likeness` can tell how alike they were.

This runs on every call, so it works on bytes and leaves the loops to built-in functions.
"""

import re
import string
from array import array
from collections.abc import Iterable
from itertools import filterfalse, islice
from struct import Struct
from typing import Any

from xxhash import xxh3_64_intdigest as digest
from xxhash import xxh32_intdigest as small_digest

from otel_loop_guard.guard import signs
from otel_loop_guard.guard.content import canonical
from otel_loop_guard.guard.steps import Attempt, Outcome
from otel_loop_guard.guard.tuning import (
    BRIEF,
    CLOSE_LOOK_BYTES,
    FEW_WORDS,
    LONGEST_PHRASE,
    MARGIN_BYTES,
    MOST_FIGURES,
    MOST_PHRASES,
    MOST_WORDS,
    SENTENCE,
)

Figures = dict[int, float]
"""A result's numbers, each under a digest of the word before it."""

LENGTH_BITS = 0xFF
"""A sampled phrase is a digest whose last byte holds the phrase's length."""


def _word_byte(byte: int) -> int:
    """Scripts without spaces, such as Chinese, get a word for each character: its first byte becomes the space."""
    if byte > 127:
        return ord(" " if 0xE3 <= byte <= 0xE9 else string.ascii_letters[byte % 52])
    return ord(chr(byte).lower() if chr(byte).isalnum() or chr(byte) in "#*" else " ")


_WORDS = bytes(map(_word_byte, range(256)))
_SPACED = bytes.maketrans(bytes(range(0xE3, 0xEA)), b" " * 7)
_PHRASES = bytes.maketrans(b',;.:{}()<>|"', b"\n" * 12)
_BACKSLASH, _SPACE, _QUOTE, _HYPHEN, _MARK = b'\\ "-\0'
"""To look for one byte by its number is several times faster than by a string."""
_DIGITS = string.digits.encode()
_HEX_TO_ZERO = bytes.maketrans(string.hexdigits.encode(), b"0" * len(string.hexdigits))
_CHECKSUM = b"0" * 40
"""So many hex digits stand for content, such as a screenshot or a commit. They are no id."""

_FIGURE = Struct("<Id")
_NUMBER = re.compile(rb"([0-9][0-9]{0,17}+(?:,[0-9]{3}(?![0-9])){0,6}+(?:\.[0-9]+)?+)")
"""The first digit is written apart, since `re` then skips to the next digit and does not try every position."""
_ALL_BUT_LETTERS = bytes(byte for byte in range(128) if not chr(byte).isalpha())
_CODE = re.compile(rb"[/=(_<>|;$*{]| -")
_PAGED = re.compile(rb'(?:page|offset|skip|limit)\w*"?[:= ]+"?\d')
_LIMIT = re.compile(rb'limit"?[:= ]+"?\d+')
_UUID = re.compile(rb"-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}")
_OWN_KEY = re.compile(rb'(?:key|token|nonce|request.?id|ref\w*)\\?"?[:= ]+\\?"?([0-9a-f]{8}(%b))' % _UUID.pattern, re.I)
_STAMP = re.compile(
    rb"""
    [0-9] (?:
        \d?:\d\d(?::\d\d)?(?:\.\d+|,\d{3}(?=[ \]:]))?                 # a time of day
      | [\d.]*+[ ]?(?:[mun]?s|secs?|seconds?)\b(?![ ](?:left|remain))  # a duration, unless it counts down
      | (?=\d*+[a-z])[a-z0-9]{4,}+ | (?<=[a-f].)\d{3}[a-z0-9]*+       # the rest of an id, from its first digit
    )
    """,
    re.VERBOSE,
)
_START_OF_A_STAMP = re.compile(rb"\0[a-z0-9]*")
"""This is for reversed text. A search that starts at a digit or a mark is many times faster than one from a letter."""


def sketch_attempt(text: bytes, args: Any, seed: int) -> tuple[Attempt, set[bytes]]:
    """The sketch of arguments whose canonical form is `text`, and their words. `seed` stands for the tool."""
    size, letters = len(text), text.translate(None, _DIGITS)
    has_digits = len(letters) < size
    values = canonical([*args.values()]) if type(args) is dict else text
    own_key = without_key = 0
    if has_digits and _UUID.search(text) and (found := _OWN_KEY.search(text)):
        # A UUID that is all there is to a call names what the call acts on.
        has_more = len(values.replace(found[1], b"").translate(_WORDS).split()) > 1
        own_key, without_key = small_digest(found[2]) if has_more else 0, digest(text.replace(found[1], b""), seed)
    if size > 2 * CLOSE_LOOK_BYTES:
        text, values = _ends(text, CLOSE_LOOK_BYTES), _ends(values, CLOSE_LOOK_BYTES)
    if _BACKSLASH in text:
        text, values = text.replace(b'\\"', b" "), values.replace(b"\\n", b" ")
    words = set(values.translate(_WORDS).split())
    if _SPACE in (names := text.translate(_SPACED)):
        names = b'"'.join([part for part in names.split(b'"') if _SPACE not in part])
    is_paged = has_digits and size <= BRIEF and _PAGED.search(text) is not None
    attempt = Attempt(
        words=array("I", sorted(map(small_digest, words))[:MOST_WORDS]).tobytes(),
        target=small_digest(names),
        wording=small_digest(letters),
        size=size,
        is_prose=len(words) > 1 and _CODE.search(values) is None,
        has_sentence=values.translate(_SPACED).count(_SPACE) >= FEW_WORDS,
        is_paged=is_paged,
        without_limit=small_digest(_LIMIT.sub(b"", text)) if is_paged else 0,
        own_key=own_key,
        without_key=without_key,
    )
    return attempt, words


def sketch_outcome(text: bytes, args: Any, asked: set[bytes], failed: bool) -> Outcome:
    """The sketch of a result. `asked` are the words of the arguments, which it may echo."""
    size = len(text)
    is_short = size <= 2 * MARGIN_BYTES
    own = _without_echoes(text.replace(b"\\n", b"\n") if _BACKSLASH in text else text, args).lower()
    margins = own if is_short else _ends(own, MARGIN_BYTES)
    checksum, figures, uuids = 0, b"", b""
    if digits := len(own) - len(own.translate(None, _DIGITS)):
        if digits > MOST_FIGURES:
            checksum = _checksums(own)
            uuids = array("I", map(small_digest, _UUID.findall(own)[:MOST_FIGURES])).tobytes()
        own, figures = _without_noise(own)

    phrases = _phrases(own if is_short else _ends(own, CLOSE_LOOK_BYTES))
    marks = sorted([small_digest(phrase) & ~LENGTH_BITS | len(phrase) for phrase in phrases])
    opening = own if is_short else own[:SENTENCE]
    words = opening.translate(_WORDS).split()
    if size <= BRIEF:
        said = b" ".join(sorted(filterfalse(asked.__contains__, words)))
        gist = digest(said, checksum)
        wording = digest(b" ".join(said.translate(None, _DIGITS).split()), checksum) if digits else gist
    else:
        middle = own[CLOSE_LOOK_BYTES:-CLOSE_LOOK_BYTES].translate(None, _DIGITS)
        gist, wording = digest(own, checksum), digest(middle, sum(marks) + checksum)

    has_signs = not signs.WORDS.isdisjoint(words)
    is_failure = failed or ((has_signs or not is_short) and signs.says_failure(margins))
    is_unfinished = has_signs and is_short and signs.says_unfinished(margins, words)
    return Outcome(
        gist=gist,
        wording=wording,
        phrases=array("I", marks[:MOST_PHRASES]).tobytes(),
        figures=figures,
        size=size,
        uuids=uuids,
        is_unfinished=is_unfinished,
        is_passing_fault=is_failure and signs.says_passing_fault(margins),
        is_failure=is_failure,
        is_refusal=has_signs and signs.says_no(opening if size <= BRIEF else opening[:SENTENCE], words),
        is_receipt=has_signs and size <= BRIEF and not is_unfinished and signs.says_taken(words),
        has_id=is_unfinished and b"id" in words,
        is_on_topic=SENTENCE < size <= BRIEF and max(map(len, asked.intersection(words)), default=0) > FEW_WORDS,
        has_checksum=checksum != 0,
    )


def figures_of(outcome: Outcome) -> Figures:
    return dict(_FIGURE.iter_unpack(outcome.figures))


def joined_figures(outcomes: Iterable[Outcome]) -> bytes:
    """The last figures of several results, labelled by their place."""
    values = [value for outcome in outcomes for value in figures_of(outcome).values()]
    return b"".join(_FIGURE.pack(*figure) for figure in enumerate(values[-MOST_FIGURES:]))


def _without_echoes(text: bytes, args: Any) -> bytes:
    """Takes out the arguments that a result quotes whole, as in "No results for 'red shoes'"."""
    for value in islice(args.values(), MOST_FIGURES) if type(args) is dict else (args,):
        if type(value) is str and FEW_WORDS < len(value) < len(text) and (" " in value or not value.isascii()):
            text = text.replace(canonical(value), b"")
    return text


def _without_noise(text: bytes) -> tuple[bytes, bytes]:
    """The text without the times and ids near its ends, and the numbers that are left there."""
    figures: Figures = {}
    if len(text) > 2 * MARGIN_BYTES:
        head, middle, tail = text[:MARGIN_BYTES], text[MARGIN_BYTES:-MARGIN_BYTES], text[-MARGIN_BYTES:]
        text = (
            _read_numbers(head, figures, MOST_FIGURES // 2) + middle + _read_numbers(tail, figures, MOST_FIGURES // 2)
        )
    else:
        text = _read_numbers(text, figures, MOST_FIGURES)
    return text, b"".join(map(_FIGURE.pack, figures, figures.values()))


def _read_numbers(text: bytes, figures: Figures, most: int) -> bytes:
    """Adds the first and last few numbers of a text to `figures`, and gives the text without its noise."""
    if _SPACE in text or _QUOTE in text:  # A bare id is the content itself.
        text = _STAMP.sub(b"\0", _UUID.sub(b"\0", text) if _HYPHEN in text else text)
        if _MARK in text:
            text = _START_OF_A_STAMP.sub(b"", text[::-1])[::-1]
    # A percentage is read as a figure that is followed by its total.
    pieces = _NUMBER.split(text.replace(b"%", b" of 100"))
    places = [*range(1, len(pieces), 2)]
    del places[most // 2 : -most // 2]
    for place in places:
        before, number, after = pieces[place - 1 : place + 2]
        if signs.labels_noise(before) and not after.startswith((b"/", b" of ")):
            pieces[place] = b""
            continue
        label = small_digest(before.rstrip(_ALL_BUT_LETTERS).rpartition(b" ")[2]) // 2
        while label in figures:
            label += 1
        figures[label] = float(number.replace(b",", b""))
    return b"".join(pieces).replace(b" of 100", b"%")


def _phrases(text: bytes) -> set[bytes]:
    """A text's phrases. They keep their digits only if those are what tells them apart, as in a table of numbers."""
    has_lines = BRIEF < len(text) < LONGEST_PHRASE * text.count(b"\n")
    text = text.translate(None if has_lines else _PHRASES, b" \t\\")
    phrases = set(text.translate(None, _DIGITS).split())
    if len(text) > BRIEF and len(numbered := set(text.split())) > FEW_WORDS * len(phrases):
        phrases = numbered
    if len(text) <= LONGEST_PHRASE or max(map(len, phrases), default=0) <= LONGEST_PHRASE:
        return phrases
    return {phrase[at : at + LONGEST_PHRASE] for phrase in phrases for at in range(0, len(phrase), LONGEST_PHRASE)}


def _checksums(text: bytes) -> int:
    """A digest of the first and last checksums in a text. It is 0 if there are none."""
    flat = text.translate(_HEX_TO_ZERO)
    if (first := flat.find(_CHECKSUM)) < 0:
        return 0
    last = flat.rfind(_CHECKSUM)
    return small_digest(text[first : first + len(_CHECKSUM)] + text[last : last + len(_CHECKSUM)])


def _ends(text: bytes, size: int) -> bytes:
    return text if len(text) <= 2 * size else text[:size] + b" " + text[-size:]
