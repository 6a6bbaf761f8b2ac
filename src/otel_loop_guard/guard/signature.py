"""Canonical text for Python values: equal values give equal text, in any process."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

from otel_loop_guard.guard.walk import Walk, scalar_text, stored_fields

_MAX_DEPTH = 100
_MOST_REVISITS = 100_000
_SHARED_DEPTH = 3
"""Objects may be shared freely down to this depth. Below it, links can multiply with each level."""


def stable_stringify(value: object) -> str:
    """Text that is the same for equal values, whatever their key order or identity.

    Raises `TypeError`, with the path to it, for a function, generator or handle, for nesting past 100, and for a
    web of shared objects that is too large to write out. The text may change between releases, so do not store it.
    """
    return str(_Writer("value").visit(value))


def call_signature(tool: str, args: object) -> str:
    """Text that is the same for equal arguments to the same tool."""
    check_tool_name(tool)
    return f"{tool!r}({_Writer('args').visit(args)})"


def hash_signature(text: str) -> str:
    """The SHA-256 of a signature, in hex."""
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def check_tool_name(tool: object) -> None:
    if not isinstance(tool, str):
        raise TypeError(f"tool must be a non-empty string, not {type(tool).__name__}")
    if not tool:
        raise ValueError("tool must be a non-empty string")


class _Writer(Walk):
    def __init__(self, name: str) -> None:
        super().__init__()
        self._path = [name]
        self._seen: dict[int, object] = {}
        self._revisits = 0

    def of_compound(self, value: Any, kind: Any) -> Any:
        if (depth := len(self.ancestors)) > _MAX_DEPTH:
            raise self._refusal(f"is nested more than {_MAX_DEPTH} levels deep")
        self._revisits += depth > _SHARED_DEPTH and id(value) in self._seen
        if self._revisits > _MOST_REVISITS:
            raise self._refusal("is linked to from too many places")
        self._seen[id(value)] = value
        return super().of_compound(value, kind)

    def will_read(self, size: int) -> None:
        """A signature has no bound on size."""

    def of_scalar(self, value: Any) -> str:
        return scalar_text(value)

    def of_pairs(self, pairs: Iterable[tuple[Any, Any]], count: int) -> str:
        keyed = ((self._at("<key>", key), item) for key, item in pairs)
        return "{" + ",".join(sorted([f"{key}:{self._at(f'[{key}]', item)}" for key, item in keyed])) + "}"

    def of_items(self, container: type, items: Iterable[Any], count: int) -> str:
        written = [self._at(f"[{index}]", item) for index, item in enumerate(items)]
        if container in (set, frozenset):
            return f"set({','.join(sorted(written))})"
        return f"({','.join(written)})" if container is tuple else f"[{','.join(written)}]"

    def of_buffer(self, digest: str) -> str:
        return digest

    def of_object(self, value: Any) -> str:
        if issubclass(kind := type(value), Mapping):  # A mapping of any class is known by its items.
            return self.of_pairs(value.items(), len(value))
        if (fields := stored_fields(value)) is None:
            raise self._refusal(f"is a {kind.__name__}, which has no content to compare")
        written = sorted([f"{name}={self._at(f'.{name}', item)}" for name, item in fields.items()])
        return f"{kind.__module__}.{kind.__qualname__}({','.join(written)})"

    def _at(self, step: str, value: object) -> Any:
        self._path.append(step)
        text = self.visit(value)
        self._path.pop()
        return text

    def _refusal(self, problem: str) -> TypeError:
        return TypeError(f"{''.join(self._path)} {problem}; pass `signature` to say how such calls compare")
