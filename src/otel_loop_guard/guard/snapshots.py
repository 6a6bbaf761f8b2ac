"""Copies any Python value into plain data, with a bounded amount of work.

A tool may take or return anything: a connection, an ORM row, a node of a document that links to all the others. The
rules see only the copy, so nothing after this module has to be careful. No property, iterator or `__repr__` is run.
"""

import enum
import math
import types
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from typing import Any

from xxhash import xxh3_64_hexdigest

from otel_loop_guard.guard.content import canonical
from otel_loop_guard.guard.walk import CONTAINERS, Walk, defines, own_attributes, scalar_text, stored_fields

_MOST_VALUES = 200_000
_VALUES_IN_A_COMPOUND = 10
"""Anything but a string or a number costs about as much as this many of those."""
_MOST_CHARACTERS = 32_000_000
_MOST_OBJECTS = 2000
_DEEPEST = 48
_PHRASES_OF_A_BUFFER = 12
_MOST_IDENTITIES = 256
_MARKS_OF_A_RECORD = ("__dataclass_fields__", "__pydantic_fields__", "__struct_fields__", "__attrs_attrs__")
_MARKS_OF_A_HANDLE = ("close", "aclose", "__enter__", "__aenter__")
_MARKS_OF_CONTENT = ("__iter__", "__aiter__", "__getitem__", "__await__")
_DIGITS_TO_LETTERS = str.maketrans("0123456789", "ghijklmnop")


class _TooLarge(Exception):
    pass


class Snapshots:
    """Takes the snapshots of one run. An object with no content to compare stands for itself.

    A value that is too large to look at is unlike any other, since it may hold progress. So is a result whose content
    only its own code can give, such as a cursor or a lazy proxy, unless `trusts_identity` is set.
    """

    def __init__(self, trusts_identity: bool = False) -> None:
        self.trusts_identity = trusts_identity
        self.unseen = 0
        """This many values could not be looked at."""
        self._known: dict[int, tuple[Callable[[], object], str]] = {}
        self._names = 0

    def of_arguments(self, args: object) -> Any:
        """A handle among the arguments stands for itself, and so does an object that is too large to look at."""
        return self._take(args, _Copier(self, handles=True))

    def of_result(self, result: object) -> Any:
        if type(result) is str and len(result) <= _MOST_CHARACTERS:
            return result
        return self._take(result, _Copier(self, handles=False))

    def of_error(self, error: BaseException) -> str:
        """Gives the error's type and message, or its fields if it has no message."""
        with suppress(Exception):
            _Copier(self, handles=False).visit(error.args)  # The message is made of these, so they must be small.
            if message := str(error):
                return f"{type(error).__name__}: {message}"
        fields = {name: value for name, value in (stored_fields(error) or {}).items() if name != "__notes__"}
        return f"{type(error).__name__}: {self.of_result(fields)}"

    def digest(self, value: object) -> str:
        """Gives a word that changes with any change in the value."""
        return spelt(xxh3_64_hexdigest(canonical(self.of_arguments(value))))

    def is_known(self, value: object) -> bool:
        entry = self._known.get(id(value))
        return entry is not None and entry[0]() is value

    def identity(self, value: object) -> str:
        """Gives a name that holds only while the object lives, since `id()` alone is reused."""
        if self.is_known(value):
            entry = self._known.pop(id(value))
        else:
            try:
                entry = weakref.ref(value), self._new_name()
            except TypeError:
                entry = (lambda: value), self._new_name()
        self._known[id(value)] = entry
        if len(self._known) > _MOST_IDENTITIES:
            del self._known[next(iter(self._known))]
        return entry[1]

    def unlike_any(self) -> str:
        self.unseen += 1
        return self._new_name()

    def _take(self, value: object, copier: "_Copier") -> Any:
        try:
            return copier.visit(value)
        except Exception:  # It may be too large, another thread may be changing it, or the stack may be nearly full.
            return self.unlike_any()

    def _new_name(self) -> str:
        self._names += 1
        return spelt(xxh3_64_hexdigest(b"%d %d" % (id(self), self._names)))


def spelt(hex_digest: str) -> str:
    """Writes a digest as a word, since a number that changes can be taken for noise."""
    return hex_digest.translate(_DIGITS_TO_LETTERS)


def _is_record(kind: type) -> bool:
    return kind is types.SimpleNamespace or defines(kind, *_MARKS_OF_A_RECORD)


def _may_have_content(kind: Any) -> bool:
    """This is for a class whose state cannot be read. A function, a lock or a connection holds no data; a file does."""
    if kind is object or kind is types.ModuleType or defines(kind, "__call__"):
        return False
    return defines(kind, *_MARKS_OF_CONTENT) or not defines(kind, *_MARKS_OF_A_HANDLE)


def _is_handle(value: Any) -> bool:
    """A session or a client changes as it is used, which would hide every repeat. So does an object that holds one."""
    if _is_record(type(value)):
        return False
    held = islice((stored_fields(value) or {}).values(), _MOST_OBJECTS)
    kinds: list[type] = [type(item) for item in (value, *held)]
    return any(defines(kind, *_MARKS_OF_A_HANDLE) for kind in kinds)


class _Copier(Walk):
    def __init__(self, snapshots: Snapshots, handles: bool) -> None:
        super().__init__()
        self._snapshots, self._handles = snapshots, handles
        self._trusts_identity = handles or snapshots.trusts_identity
        self._values, self._characters, self._objects_left = _MOST_VALUES, _MOST_CHARACTERS, _MOST_OBJECTS
        self._objects: dict[int, int] = {}
        """Each object is copied once, however many others link to it."""

    def of_scalar(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            return self._text(value)
        if value is None or kind is bool or (kind is int and value.bit_length() < 64):
            return value
        if kind is float and math.isfinite(value):
            return value
        is_text = issubclass(kind, str) and not issubclass(kind, enum.Enum)
        return self._text(str.__str__(value) if is_text else scalar_text(value))

    def of_compound(self, value: Any, kind: Any) -> Any:
        if len(self.ancestors) > _DEEPEST + 1:
            raise _TooLarge
        self._count(_VALUES_IN_A_COMPOUND)
        copy = super().of_compound(value, kind)
        if kind is dict or not issubclass(kind, (str, dict, *CONTAINERS)) or issubclass(kind, enum.Enum):
            return copy
        return [copy, self.visit(more)] if (more := own_attributes(value)) else copy

    def of_pairs(self, pairs: Iterable[tuple[Any, Any]], count: int) -> dict[str, Any]:
        self._count(count)
        return {self._key(key): self.visit(item) for key, item in pairs}

    def of_items(self, container: type, items: Iterable[Any], count: int) -> list[Any]:
        self._count(count)
        copies = [self.visit(item) for item in items]
        return sorted(copies, key=self._written) if container in (set, frozenset) else copies

    def of_buffer(self, digest: str) -> str:
        """An image must outweigh the few fields around it, or two images would look much the same."""
        return ", ".join(spelt(xxh3_64_hexdigest(digest.encode(), seed)) for seed in range(_PHRASES_OF_A_BUFFER))

    def of_object(self, value: Any) -> Any:
        return self._handle(value) if self._handles else self._object(value)

    def _handle(self, value: Any) -> Any:
        if not (self._snapshots.is_known(value) or _is_handle(value)):
            self._handles, values, characters, objects = False, self._values, self._characters, len(self._objects)
            try:
                return self._object(value)
            except _TooLarge:  # The other arguments get at least half of what was left.
                self._values, self._characters = max(self._values, values // 2), max(self._characters, characters // 2)
                while len(self._objects) > objects:
                    self._objects.popitem()
            finally:
                self._handles = True
        return self._snapshots.identity(value)

    def _object(self, value: Any) -> Any:
        """Only a record is compared by likeness. Any two objects of another class are alike in their inner workings."""
        if id(value) in self._objects:
            return f"<object {self._objects[id(value)]}>"
        kind: type = type(value)
        fields = stored_fields(value)
        hides_content = _may_have_content(kind) if fields is None else defines(kind, "__class__")  # A proxy has that.
        if hides_content and not self._trusts_identity:
            return self._snapshots.unlike_any()
        if fields is None:
            return self._snapshots.identity(value)
        self._objects[id(value)] = len(self._objects)
        self._objects_left -= 1
        if self._objects_left < 0:
            raise _TooLarge
        fields = {name: item for name, item in fields.items() if item is not None or not str(name).startswith("__")}
        copy = {kind.__qualname__: self.of_pairs(fields.items(), len(fields))}
        return copy if _is_record(kind) else spelt(xxh3_64_hexdigest(canonical(copy)))

    def _key(self, key: object) -> str:
        return self._text(key) if type(key) is str else "=" + self._written(self.visit(key))

    def _written(self, copy: Any) -> str:
        return self._text(repr(copy))

    def _text(self, text: str) -> str:
        self.will_read(len(text))
        return text

    def will_read(self, size: int) -> None:
        self._characters -= size
        if self._characters < 0:
            raise _TooLarge

    def _count(self, values: int) -> None:
        self._values -= values
        if self._values < 0:
            raise _TooLarge
