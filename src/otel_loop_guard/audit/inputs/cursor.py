"""A position in text that is read as it is needed."""

import codecs
import io
import json
import re

from otel_loop_guard.audit.inputs.streams import CHUNK, Stream

_SIGHT = 4096
"""How far ahead a pattern can see."""


class Cursor:
    """The text may be UTF-8, -16 or -32. Every line ending is read as a line feed."""

    def __init__(self, stream: Stream) -> None:
        encoding = json.detect_encoding(stream.peek(4))
        # Bytes that are not UTF-8 stay distinct, or different results could look like one.
        errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
        self._decode = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), True).decode
        self._stream = stream
        self._text = ""
        self._at = 0
        self._exhausted = False
        self.line = 1
        self.offset = 0

    def peek(self, size: int) -> str:
        self._fill(size)
        return self._text[self._at : self._at + size]

    def peek_line(self, longest: int) -> str | None:
        """The rest of the line without its ending, or `None` if it is longer than that."""
        while (end := self._text.find("\n", self._at, self._at + longest)) < 0:
            held = len(self._text) - self._at
            if held >= longest:
                return None
            if self._exhausted:
                return self._text[self._at :]
            self._fill(2 * held + 1)
        return self._text[self._at : end]

    def advance(self, size: int) -> None:
        """Moves over text that has been seen."""
        end = min(self._at + size, len(self._text))
        self.line += self._text.count("\n", self._at, end)
        self.offset += end - self._at
        self._at = end

    def advance_in_line(self, size: int) -> None:
        """The same, for text that is known to hold no line ending."""
        self.offset += size
        self._at += size

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        self._fill(_SIGHT)
        return pattern.match(self._text, self._at, self._at + _SIGHT)

    def take(self, pattern: re.Pattern[str]) -> str:
        """Moves over what the pattern matches here, if it does."""
        taken = found[0] if (found := self.match(pattern)) else ""
        self.advance(len(taken))
        return taken

    def seek(self, pattern: re.Pattern[str], farthest: float = float("inf")) -> bool:
        """Moves to the next match, or to the end. Says `False`, and gives up, if that is too far."""
        start = self.offset
        while self.offset - start <= farthest:
            self._fill(2 * _SIGHT)
            sure = len(self._text) - (0 if self._exhausted else _SIGHT)
            found = pattern.search(self._text, self._at)
            stop = min(found.start(), sure) if found else sure
            self.advance(stop - self._at)
            if stop < sure or self._exhausted:
                return True
        return False

    def _fill(self, size: int) -> None:
        held = len(self._text) - self._at
        if held >= size or self._exhausted:
            return
        parts = [self._text[self._at :]]
        while held < size and not self._exhausted:
            data = self._stream.read(CHUNK)
            self._exhausted = not data
            parts.append(self._decode(data, self._exhausted))
            held += len(parts[-1])
        self._text, self._at = "".join(parts), 0
