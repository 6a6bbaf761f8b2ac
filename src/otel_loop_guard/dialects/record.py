"""A span or a log record, in one form for every way in."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from xxhash import xxh32_hexdigest

Attributes = Mapping[str, Any]

UNNAMED = "unknown"
UNKNOWN_SERVICE = "unknown_service"
_LONGEST_NAME = 128
_UNSEEN = "\u00a0\u200c\u200d\u3000"
"""Python does not call these spaces and joiners printable, but several languages spell their words with them."""


class Resource(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The service that wrote a record."""

    service: str = UNKNOWN_SERVICE
    version: str | None = None
    environment: str | None = None


class Record(msgspec.Struct, gc=False):
    """Times are in nanoseconds, and an id that is missing is 0. Attributes may be of any type."""

    trace_id: int
    span_id: int
    """A log record has the id of the span within which it was written."""
    parent_id: int
    name: str
    """A log record is named for its event."""
    start: int
    end: int
    """A span that is still open ends at 0. A log record starts and ends at the time when it was written."""
    attributes: Attributes
    resource: Resource = Resource()
    scope: str = ""
    error: str | None = None
    """This is the status message if the status is an error, and otherwise `None`."""
    events: Sequence[tuple[str, Attributes]] = ()
    remote: bool = False
    """The span's parent is in another process."""
    dropped_attributes: int = 0
    """The sender's limit on the number of attributes removed this many."""
    is_log: bool = False
    body: Any = None
    cut_at: int | None = None
    """The sender silently cuts strings to this length, if that is known."""


def resource_of(attributes: Attributes) -> Resource:
    get = attributes.get
    return Resource(
        clean_name(get("service.name")) or UNKNOWN_SERVICE,
        clean_name(get("service.version")),
        clean_name(get("deployment.environment.name") or get("deployment.environment")),
    )


def clean_name(name: Any) -> str | None:
    """Makes a name fit for a metric attribute, a log line and a terminal."""
    if type(name) is str and len(name) <= _LONGEST_NAME and name.isprintable():
        return name or None
    if not isinstance(name, str) or not name:
        return None
    if len(name) > _LONGEST_NAME:  # Two long ids may differ only at their ends, and must stay apart.
        ending = f"...{xxh32_hexdigest(name.encode('utf-8', 'replace'))}"
        name = name[: _LONGEST_NAME - len(ending)] + ending
    return "".join(letter if letter.isprintable() or letter in _UNSEEN else "\ufffd" for letter in name)
