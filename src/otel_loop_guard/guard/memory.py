"""Remembers many digests in four bytes each."""

from struct import Struct

_pack = Struct("I").pack
_LOW_BITS = 0xFFFFFFFF
DIGEST_BYTES = 4


class Memory:
    """The low bits of the latest digests, laid end to end. About one digest in a million is wrongly taken as known."""

    __slots__ = ("_most_bytes", "_packed")

    def __init__(self, most: int) -> None:
        self._most_bytes = most * DIGEST_BYTES
        self._packed = b""

    def __contains__(self, digest: int | None) -> bool:
        return self._packed.find(_pack((digest or 0) & _LOW_BITS)) >= 0

    @property
    def size(self) -> int:
        return len(self._packed)

    @property
    def is_full(self) -> bool:
        return len(self._packed) == self._most_bytes

    def add(self, digest: int) -> bool:
        """Adds a digest unless it is known, and says whether it was known."""
        if self._packed.find(new := _pack(digest & _LOW_BITS)) >= 0:
            return True
        self._packed = (self._packed + new)[-self._most_bytes :]
        return False

    def extend(self, packed: bytes) -> None:
        self._packed = (self._packed + packed)[-self._most_bytes :]

    def clear(self) -> None:
        self._packed = b""
