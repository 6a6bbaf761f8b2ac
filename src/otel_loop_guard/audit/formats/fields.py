"""Ids, times and nested JSON, as the formats other than OTLP write them."""

import json
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from xxhash import xxh3_128_digest

from otel_loop_guard.dialects.record import Record
from otel_loop_guard.otlp.batch import Batch
from otel_loop_guard.otlp.from_json import BAD_SHAPE, BadField, read_id, read_time, why_rejected

_HEX = re.compile(r"(?:0x)?([0-9a-f]+)", re.IGNORECASE)
_PARENT_FIELD = re.compile(r"parent(?:[a-z_. ]{0,20}id|_?span)?", re.IGNORECASE)
_NANOSECONDS = re.compile(r"\.\d{6}(\d{3})")
_EPOCH = datetime.fromtimestamp(0, UTC)


def add_record(batch: Batch, read: Callable[..., Record], *source: Any) -> None:
    """A record that cannot be read is rejected alone."""
    try:
        record = read(*source)
        if not record.is_log and not (record.trace_id and record.span_id):
            raise BadField("a span has no trace id or no span id")
    except BAD_SHAPE as error:
        batch.rejected.append(why_rejected(error))
    else:
        batch.records.append(record)


def check_parent(item: Mapping[str, Any], parent_id: int) -> None:
    """Raises if the parent's id is in a field that we do not read. Each call would otherwise be a clean run of one."""
    for key, value in () if parent_id else item.items():
        if _PARENT_FIELD.fullmatch(key) and type(value) in (str, int) and str(value).strip("0x"):
            raise BadField(f"a span names its parent in `{key}`, so its format only resembles one that is read")


def first(holder: Mapping[str, Any], *keys: str) -> Any:
    """The value of the first of a field's spellings that is not empty."""
    return next(filter(None, map(holder.get, keys)), None)


def hex_id(value: Any, size: int, field: str) -> int:
    """An id as in OTLP, or as a number, or as hex that starts with `0x` or lacks its leading zeros."""
    if type(value) is int and 0 <= value < 256**size:
        return value
    if type(value) is str and (digits := _HEX.fullmatch(value)):
        value = digits[1].zfill(2 * size)
    return read_id(value, size, field)


def text_id(text: str | None, size: int) -> int:
    """An id that may be any text. One that is not hex or a UUID of the right size is replaced by a digest of it."""
    if not text:
        return 0
    digits = text.replace("-", "")
    if len(digits) == 2 * size and _HEX.fullmatch(digits):
        return int(digits, 16)
    return int.from_bytes(xxh3_128_digest(text.encode(errors="surrogatepass"))[-size:])


def iso_time(text: Any, field: str) -> int:
    """The time in nanoseconds. A time without a zone is in UTC, and a missing one is 0."""
    if not text:
        return 0
    try:
        time = datetime.fromisoformat(text.removesuffix(" UTC"))
    except (AttributeError, TypeError, ValueError):
        raise BadField(f"{field} is not an ISO 8601 time") from None
    microseconds = (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)
    finer = _NANOSECONDS.search(text)  # `datetime` drops these digits.
    return read_time(microseconds * 1000 + (int(finer[1]) if finer else 0))


def decoded(value: Any) -> Any:
    """The value that JSON text stands for. Anything else comes back as it is."""
    try:
        return json.loads(value) if type(value) is str else value
    except (ValueError, RecursionError):
        return value


def mapping(value: Any) -> dict[str, Any]:
    """An object, which may be written as JSON text. Anything else is taken as empty."""
    return value if type(value := decoded(value)) is dict else {}


def flattened(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Gives attributes their dotted names again, where a backend has made objects and lists of objects of them."""
    attributes: dict[str, Any] = {}
    for key, value in nested.items():
        if type(value) is list and value and all(type(item) is dict for item in value):
            value = dict(enumerate(value))
        attributes |= flattened(value, f"{prefix}{key}.") if type(value) is dict else {f"{prefix}{key}": value}
    return attributes


def text(content: Any) -> str | None:
    """Content as an attribute holds it."""
    return content if content is None or type(content) is str else json.dumps(content, ensure_ascii=False)


def present(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if value is not None}
