"""Canonical text for Python values: equal values give equal text, in any process."""

import datetime
import decimal
import enum
import hashlib
import math
import pathlib
import re
import types
import uuid
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

_MAX_DEPTH = 100
_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE: written in C, so it may have state that we cannot see
_SHOWN_BY_STR = (
    datetime.date,
    datetime.time,
    datetime.timedelta,
    decimal.Decimal,
    uuid.UUID,
    pathlib.PurePath,
    complex,
    range,
)


def stable_stringify(value: object) -> str:
    """Text that is the same for equal values, whatever their key order or identity.

    Raises `TypeError`, with the path to it, for a function, generator or handle, and for nesting past 100.
    The text may change between releases, so do not store it.
    """
    return _Writer("value").write(value)


def call_signature(tool: str, args: object) -> str:
    """Text that is the same for equal arguments to the same tool."""
    check_tool_name(tool)
    return f"{tool!r}({_Writer('args').write(args)})"


def hash_signature(text: str) -> str:
    """The SHA-256 of a signature, in hex."""
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def check_tool_name(tool: object) -> None:
    if not isinstance(tool, str):
        raise TypeError(f"tool must be a non-empty string, not {type(tool).__name__}")
    if not tool:
        raise ValueError("tool must be a non-empty string")


class Identities:
    """Writes values in which an object with no comparable content stands for itself.

    Such an object gets a serial number, which holds only while it lives: `id()` alone is reused.
    """

    _CAPACITY = 1024

    def __init__(self) -> None:
        self._known: dict[int, tuple[Callable[[], object], int]] = {}
        self._issued = 0

    def stringify(self, value: object) -> str:
        return _Writer("result", self._serial).write(value)

    def _serial(self, value: object) -> str:
        entry = self._known.pop(id(value), None)
        if entry is None or entry[0]() is not value:
            self._issued += 1
            try:
                entry = weakref.ref(value), self._issued
            except TypeError:
                entry = (lambda: value), self._issued
        self._known[id(value)] = entry
        if len(self._known) > self._CAPACITY:
            del self._known[next(iter(self._known))]
        return f"<object {entry[1]}>"


class _Writer:
    def __init__(self, name: str, opaque: Callable[[object], str] | None = None) -> None:
        self._opaque = opaque
        self._path = [name]
        self._ancestors: dict[int, int] = {}

    def write(self, value: Any) -> str:
        if (text := _scalar(value)) is not None:
            return text
        depth = len(self._ancestors)
        if id(value) in self._ancestors:
            return f"<up {depth - self._ancestors[id(value)]}>"
        if depth >= _MAX_DEPTH:
            return self._refuse(value, f"is nested more than {_MAX_DEPTH} levels deep")
        self._ancestors[id(value)] = depth
        text = self._compound(value)
        del self._ancestors[id(value)]
        return text

    def _compound(self, value: Any) -> str:
        kind = type(value)
        if issubclass(kind, Mapping):
            pairs = ((self._at("<key>", key), item) for key, item in value.items())
            return "{" + ",".join(sorted([f"{key}:{self._at(f'[{key}]', item)}" for key, item in pairs])) + "}"
        if issubclass(kind, list | deque):
            return "[" + ",".join(self._items(value)) + "]"
        if issubclass(kind, tuple):
            return "(" + ",".join(self._items(value)) + ")"
        if issubclass(kind, set | frozenset):
            return "set(" + ",".join(sorted(self._items(value))) + ")"
        if (text := _buffer(value)) is not None:
            return text
        if (fields := _stored_fields(value)) is None:
            return self._refuse(value, f"is a {kind.__name__}, which has no content to compare")
        written = sorted([f"{name}={self._at(f'.{name}', item)}" for name, item in fields.items()])
        return f"{kind.__module__}.{kind.__qualname__}({','.join(written)})"

    def _items(self, values: Iterable[object]) -> list[str]:
        return [self._at(f"[{index}]", item) for index, item in enumerate(values)]

    def _at(self, step: str, value: object) -> str:
        self._path.append(step)
        text = self.write(value)
        self._path.pop()
        return text

    def _refuse(self, value: object, problem: str) -> str:
        if self._opaque is None:
            raise TypeError(f"{''.join(self._path)} {problem}; pass `signature` to say how such calls compare")
        return self._opaque(value)


def _scalar(value: Any) -> str | None:
    kind = type(value)  # isinstance would run a `__class__` property
    if kind is str or kind is bool or value is None:
        return repr(value)
    if issubclass(kind, enum.Enum):
        return f"{kind.__module__}.{kind.__qualname__}.{value._name_ or value._value_}"
    if issubclass(kind, str):
        return str.__repr__(value)
    if issubclass(kind, float):
        negative_zero = value == 0 and math.copysign(1, value) < 0
        return _scalar(int(value)) if value.is_integer() and not negative_zero else float.__repr__(value)
    if issubclass(kind, int):
        return int.__repr__(value) if value.bit_length() < 1024 else hex(value)  # repr refuses huge integers
    if kind is re.Pattern:
        return f"pattern({value.pattern!r},{value.flags})"
    return next((f"{base.__name__}({str(value)!r})" for base in _SHOWN_BY_STR if issubclass(kind, base)), None)


def _buffer(value: Any) -> str | None:
    try:
        view = memoryview(value)
    except (TypeError, ValueError, BufferError):
        return None
    with view:
        return f"buffer({view.format},{view.shape},{hashlib.sha256(view.tobytes()).hexdigest()})"


def _stored_fields(value: Any) -> dict[str, object] | None:
    """An instance's fields, read without running its code; `None` if it has state beyond them."""
    kind = type(value)
    fields: dict[str, object] = {}
    if issubclass(kind, BaseException):
        fields["args"] = value.args
    elif kind is not types.SimpleNamespace and not hasattr(kind, "__struct_fields__") and not _is_plain(kind):
        return None
    for base in kind.__mro__[:-1]:
        for name, member in vars(base).items():
            with suppress(AttributeError):  # a slot that was never set
                if name == "__dict__" and not isinstance(member, property):
                    fields.update(member.__get__(value))
                elif isinstance(member, types.MemberDescriptorType) and name != "__pydantic_fields_set__":
                    fields[name] = member.__get__(value)
    return fields


def _is_plain(kind: type) -> bool:
    return kind is not object and not any(
        base.__flags__ & _IMMUTABLE_TYPE or isinstance(vars(base).get("__new__"), types.BuiltinFunctionType)
        for base in kind.__mro__[:-1]
    )
