"""Blanks out what changes on every call though nothing happened: clock times, durations, process ids and fresh ids.

Other numbers are left alone, since one of them may be the only sign of progress.

This runs on every result, so it is built for speed. The patterns search a copy of the text in which every digit is `0`
and every letter is lower case. That lets them begin with a literal, which the regex engine skips to at once. Every
repetition in them is bounded, so no text costs more than linear time.
"""

import re
import string

_FLATTEN = bytes.maketrans(
    (string.digits + string.ascii_uppercase).encode(), ("0" * 10 + string.ascii_lowercase).encode()
)
_WORD = (string.ascii_lowercase + "0_-").encode()
_LONGEST_WORD = 80
_MOST_IDS = 4  # More are a listing of ids, which is data.
_TAIL = 200

# These start at the last digit of a number; `mask` takes in what comes before it.
_TIME = rb"""
    (?P<time>:00(?::00)?(?:[.,]0{1,9})?(?!0)
      | (?<=0000)-00-00[t ]00:00(?::00)?(?:[.,]0{1,9})?
      | (?:[hm]0{1,2}){0,2}(?:\.0{1,9})?[ ]?(?:[mun]?s|secs?|(?:milli)?seconds?)(?![a-z0])
    )(?![ ](?:left|remaining|to[ ]go))"""
_AFTER_A_DIGIT = re.compile(rb"0(?=[-: a-z])(?:%b | [a-z-][a-z0-]{0,80}+(?<=[a-z0_-]{8}))" % _TIME, re.VERBOSE)
_LIKE_A_TIME = re.compile(rb"0(?::00|[ ]?(?:[mun]?s(?![a-z0])|sec|milli))")
_COUNTDOWN = re.compile(rb"(?:\beta|remaining|left|(?:ready|done) in)\W{1,4}$")
_RANDOM = re.compile(rb"(?=[a-f0]{8})(?:0{1,7}[a-f]|[a-f]{1,7}0{1,7}[a-f])|(?=[a-z0]{14})[a-z]{0,12}0[a-z]{1,12}0")
_ID_VALUE = rb"""["']?[ :=#]{1,3}["']?(?P<id>[a-z_-]{0,12}0[a-z0_-]{2,80}+)"""
_AFTER_ID = re.compile(b"id" + _ID_VALUE)
_ID_LABELS = b"receipt|reference|confirmation|nonce"
_TIME_LABELS = b'attempt|retry|duration|elapsed|latency|took|time|stamp|_ms|_at|"ts'
_AFTER_A_LABEL = re.compile(
    rb"""(?:%b)%b|(?:%b)(?:_?m?s|_sec(?:ond)?s)?["']?[ :=#]{1,3}["']?(?P<time>0{1,19}(?:\.0{1,17})?)"""
    % (_ID_LABELS, _ID_VALUE, _TIME_LABELS)
)
# That pattern has no leading literal. Read backwards it has one, and then says five times sooner whether to look.
_LABEL_BACKWARDS = re.compile(
    rb"""0(?!0)[a-z_-]{0,12}+["']?[ :=#]{1,3}["']?[a-z_]{0,8}?(?:%b)""" % (_ID_LABELS + b"|" + _TIME_LABELS)[::-1]
)


def mask(text: bytes) -> tuple[bytes, int, int]:
    """The masked text, how many times (process ids among them) were blanked, and how many ids."""
    flat = text.translate(_FLATTEN)
    if (first_digit := flat.find(b"0")) < 0:
        return text, 0, 0
    times: dict[int, int] = {}  # end -> start, so that what two patterns find counts once
    ids: dict[int, int] = {}
    for found in _AFTER_A_DIGIT.finditer(flat, first_digit):
        start, end = found.span()
        if found.lastgroup:
            start = _back(flat, start, b"0.")
            if not _COUNTDOWN.search(flat, start - 14, start):
                times[end] = start
        elif _RANDOM.search(flat[(start := _back(flat, start, _WORD)) : end].replace(b"-", b"")):
            ids[end] = start
    for found in _AFTER_ID.finditer(flat):
        label = found.start()
        word = flat[_back(flat, label, _WORD[:26]) : label]
        if word in (b"p", b"pp"):
            times[found.end()] = found.start("id")
        elif not word or text.startswith(b"I", label):  # "user_id" and "userId", but not "paid"
            ids[found.end()] = found.start("id")
    # Receipts are in short answers, and in a JSON object's own fields, which come last.
    if (len(flat) <= _TAIL or flat.endswith(b"}")) and _LABEL_BACKWARDS.search(flat[: -_TAIL - 1 : -1]):
        for found in _AFTER_A_LABEL.finditer(flat, len(flat) - _TAIL):
            (times if found.lastgroup == "time" else ids)[found.end()] = found.start(found.lastgroup or 0)
    if len(ids) > _MOST_IDS:
        ids = {}
    if not times and not ids:
        return text, 0, 0
    kept, position = [], 0
    for start, end in sorted([(start, end) for end, start in (times | ids).items()]):
        if start >= position:
            kept.append(text[position:start])
        position = max(position, end)
    kept.append(text[position:])
    return b"#".join(kept), len(times), len(ids)


def may_have_times(text: bytes) -> bool:
    """For a long text, a quicker test than `mask`. It errs toward yes."""
    flat = text.translate(_FLATTEN)
    return flat.endswith(b"}") or flat.find(b"pid") >= 0 or _LIKE_A_TIME.search(flat) is not None


def _back(flat: bytes, position: int, characters: bytes) -> int:
    """Where the stretch of these characters that ends at `position` begins."""
    first = position - _LONGEST_WORD if position > _LONGEST_WORD else 0
    return first + len(flat[first:position].rstrip(characters))
