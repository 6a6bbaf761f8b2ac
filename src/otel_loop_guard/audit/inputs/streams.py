"""Bytes that can be looked at before they are read, and their decompression."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

from otel_loop_guard.audit.inputs import limits

CHUNK = 256 * 1024
ZSTD = b"\x28\xb5\x2f\xfd"

_MAGIC = {"gzip": (b"\x1f\x8b",), "zstd": (ZSTD, b"\x50\x2a\x4d\x18")}  # pzstd opens with a skippable frame
_MOST_LAYERS = 2
_PIECE = 512  # A decompressor gives all that it can at once, and zstd can make 16 MiB of this much.


class Damaged(ValueError):
    """Compressed data could not be read to its end."""


class Stream:
    """If its source turns out to be damaged, it ends there, and `damage` says why."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._buffer = bytearray()
        self.damage: str | None = None

    def peek(self, size: int) -> bytes:
        try:
            while len(self._buffer) < size and (chunk := next(self._chunks, None)) is not None:
                self._buffer += chunk
        except Damaged as error:
            self.damage = str(error)
        return bytes(memoryview(self._buffer)[:size])

    def read(self, size: int) -> bytes:
        data = self.peek(size)
        del self._buffer[:size]
        return data


class Unpacker:
    """Decompresses one file, and holds all that comes out of it to a multiple of what went in."""

    def __init__(self, file: BinaryIO, on_read: Callable[[int], None]) -> None:
        self._file = file
        self._on_read = on_read
        self._packed = self._unpacked = 0

    def open(self) -> Stream:
        stream = Stream(self._chunks())
        for _ in range(_MOST_LAYERS):
            method = next((name for name, magic in _MAGIC.items() if stream.peek(4).startswith(magic)), None)
            if method is not None:
                stream = Stream(self.expand(stream, method))
        return stream

    def expand(self, packed: Stream, method: str) -> Iterator[bytes]:
        """Every member of a gzip stream, or every frame of a zstd one."""
        begin, error_type = _decompressor(method)
        member = None
        while piece := packed.read(_PIECE):
            while piece:
                member = member or begin()
                try:
                    data = member.decompress(piece)
                except error_type:
                    raise Damaged(f"the {method} data is damaged, and nothing after this could be read") from None
                self._count(len(data), method)
                yield data
                piece, member = (member.unused_data, None) if member.eof else (b"", member)
        if member is not None or packed.damage:
            raise Damaged(packed.damage or f"the {method} data is cut off")

    def _chunks(self) -> Iterator[bytes]:
        while chunk := self._file.read(CHUNK):
            self._packed += len(chunk)
            self._on_read(len(chunk))
            yield chunk

    def _count(self, size: int, method: str) -> None:
        self._unpacked += size
        factor = limits.EXPANSION[method]
        if self._unpacked > max(limits.FREE_EXPANSION, factor * self._packed):
            raise limits.Refused(
                f"decompression makes it more than {factor:,} times larger, which is the limit for {method}; "
                "if you trust the file, decompress it first"
            )


def _decompressor(method: str) -> tuple[Callable[[], Any], type[Exception]]:
    if method == "gzip":
        return lambda: zlib.decompressobj(16 + zlib.MAX_WBITS), zlib.error
    import zstandard

    return zstandard.ZstdDecompressor().decompressobj, zstandard.ZstdError
