"""Remembers many digests in four bytes each."""

from struct import Struct

_pack = Struct("I").pack
_SIZE = 4


def token(digest: int | None) -> bytes:
    return _pack((digest or 0) & 0xFFFFFFFF)


class Memory:
    """The latest tokens, laid end to end. About one token in a million is wrongly taken as known."""

    __slots__ = ("_most", "tokens")

    def __init__(self, most: int) -> None:
        self._most = most
        self.tokens = b""

    @property
    def size(self) -> int:
        return len(self.tokens)

    @property
    def is_full(self) -> bool:
        return len(self.tokens) == _SIZE * self._most

    def add(self, new: bytes) -> bool:
        """Adds a token unless it is known, and says whether it was."""
        if self.tokens.find(new) >= 0:
            return True
        self.tokens = (self.tokens + new)[-_SIZE * self._most :]
        return False

    def extend(self, tokens: bytes) -> None:
        self.tokens = (self.tokens + tokens)[-_SIZE * self._most :]

    def count(self, wanted: bytes) -> int:
        return self.tokens.count(wanted)
