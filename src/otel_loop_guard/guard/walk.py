"""The one way through a Python value. No property, iterator or `__repr__` of the value is run.

`signature` makes exact text of a value, and refuses what it cannot read. `snapshots` makes a bounded copy, and puts a
name in place of what it cannot read. Each says only what to make of the parts that the walk finds.
"""

import array
import datetime
import decimal
import enum
import functools
import gc
import hashlib
import inspect
import math
import pathlib
import re
import types
import uuid
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, MappingView, Sequence
from contextlib import suppress
from typing import Any

CONTAINERS: tuple[Any, ...] = (list, tuple, deque, set, frozenset)
_NOT_ROWS = (str, bytes, bytearray, memoryview, array.array, range)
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
_SCALARS = (enum.Enum, str, float, int, re.Pattern, *_SHOWN_BY_STR)


class Walk(ABC):
    def __init__(self) -> None:
        self.ancestors: dict[int, int] = {}
        """These are the ids of the values that the walk is within, each with its depth."""

    def visit(self, value: Any) -> Any:
        kind = type(value)  # `isinstance` would run a `__class__` property.
        if kind is str or kind is int or kind is float or kind is bool or value is None:
            return self.of_scalar(value)
        depth = len(self.ancestors)
        if id(value) in self.ancestors:
            return f"<up {depth - self.ancestors[id(value)]}>"
        self.ancestors[id(value)] = depth
        try:
            return self.of_compound(value, kind)
        finally:
            del self.ancestors[id(value)]

    def of_compound(self, value: Any, kind: Any) -> Any:
        if issubclass(kind, dict):
            return self.of_pairs(dict.items(value), dict.__len__(value))
        if (base := _container_of(kind)) is not None:
            return self.of_items(base, base.__iter__(value), base.__len__(value))
        if kind is types.MappingProxyType:
            return self.visit(gc.get_referents(value)[0])  # This is the mapping behind it.
        if issubclass(kind, _SCALARS):
            return self.of_scalar(value)
        if (text := _buffer_text(value, self.will_read)) is not None:
            return self.of_buffer(text)
        return self.of_object(value)

    @abstractmethod
    def will_read(self, size: int) -> None:
        """Is given the size of a buffer before that is read, and may raise."""

    @abstractmethod
    def of_scalar(self, value: Any) -> Any: ...

    @abstractmethod
    def of_pairs(self, pairs: Iterable[tuple[Any, Any]], count: int) -> Any: ...

    @abstractmethod
    def of_items(self, container: type, items: Iterable[Any], count: int) -> Any: ...

    @abstractmethod
    def of_buffer(self, digest: str) -> Any: ...

    @abstractmethod
    def of_object(self, value: Any) -> Any: ...


def scalar_text(value: Any) -> str:
    kind = type(value)
    if kind is str or kind is bool or value is None:
        return repr(value)
    if issubclass(kind, enum.Enum):
        return f"{kind.__module__}.{kind.__qualname__}.{value._name_ or value._value_}"
    if issubclass(kind, str):
        return str.__repr__(value)
    if issubclass(kind, float):
        negative_zero = value == 0 and math.copysign(1, value) < 0
        return scalar_text(int(value)) if value.is_integer() and not negative_zero else float.__repr__(value)
    if issubclass(kind, int):
        return int.__repr__(value) if value.bit_length() < 1024 else hex(value)  # repr refuses huge integers
    if kind is re.Pattern:
        return f"pattern({value.pattern!r},{value.flags})"
    return next(f"{base.__name__}({str(value)!r})" for base in _SHOWN_BY_STR if issubclass(kind, base))


def _buffer_text(value: Any, check_size: Callable[[int], object]) -> str | None:
    try:
        view = memoryview(value)
    except (TypeError, ValueError, BufferError):
        return None
    with view:
        if "O" in re.sub(":[^:]*:", "", view.format):  # An array of objects holds their addresses, which are reused.
            return None
        check_size(view.nbytes)
        return f"buffer({view.format},{view.shape},{hashlib.sha256(view.tobytes()).hexdigest()})"


def stored_fields(value: Any) -> dict[str, object] | None:
    """An instance's fields, read without running its code; `None` if it has state beyond them."""
    kind: Any = type(value)
    fields: dict[str, object] = {}
    if issubclass(kind, BaseException):
        fields["args"] = value.args
    elif kind is not types.SimpleNamespace and not _is_plain(kind) and not defines(kind, "__struct_fields__"):
        return None
    for name, member in _storage(kind):
        with suppress(AttributeError):  # A slot may never have been set.
            fields.update(member.__get__(value) if name == "__dict__" else {name: member.__get__(value)})
    return fields


def own_attributes(value: Any) -> dict[str, object]:
    """Gives what an instance of a subclass of `str`, `list` or the like holds besides its content."""
    kind: type = type(value)
    return next((member.__get__(value) for name, member in _storage(kind) if name == "__dict__"), {})


@functools.lru_cache(maxsize=1024)
def defines(kind: type, *names: str) -> bool:
    """Says whether the class has one of these attributes. Unlike `hasattr`, it runs no code of a metaclass."""
    return any(name in vars(base) for base in kind.__mro__[:-1] for name in names)


@functools.lru_cache(maxsize=256)
def _storage(kind: type) -> list[tuple[str, Any]]:
    """Gives the descriptors of a class's `__dict__` and slots."""
    return [
        (name, member)
        for base in kind.__mro__[:-1]
        for name, member in vars(base).items()
        if (name == "__dict__" and not isinstance(member, property))
        or (isinstance(member, types.MemberDescriptorType) and name != "__pydantic_fields_set__")
    ]


def _is_plain(kind: type) -> bool:
    return kind is not object and not any(
        base.__flags__ & _IMMUTABLE_TYPE or isinstance(vars(base).get("__new__"), types.BuiltinFunctionType)
        for base in kind.__mro__[:-1]
    )


@functools.lru_cache(maxsize=256)
def _container_of(kind: type) -> Any:
    """Gives the class through which a container's items can be read without running Python code, if there is one."""
    if (base := next((base for base in CONTAINERS if issubclass(kind, base)), None)) is not None:
        return base
    if issubclass(kind, _NOT_ROWS) or not issubclass(kind, Sequence | MappingView):
        return None
    methods = (inspect.getattr_static(kind, name, None) for name in ("__len__", "__iter__"))
    return kind if all(type(method) is types.WrapperDescriptorType for method in methods) else None
