"""Finds calls that two instrumentations record side by side, each in its own tree of the same trace."""

from otel_loop_guard.guard.call import Call
from otel_loop_guard.runs.facts import Facts

_RECENT = 16
_MOST_MUTED = 256


class Twins:
    """The recent calls of one trace."""

    __slots__ = ("_muted", "_recent", "_source")

    def __init__(self, source: int) -> None:
        self._source: int | None = source
        """`None` once a second instrumentation has been seen."""
        self._recent: list[tuple[int, str, int, int, int | None, int | None]] = []
        self._muted: tuple[tuple[int, str], ...] = ()

    def is_second(self, facts: Facts, call: Call, start: int, end: int) -> bool:
        """Whether the call has been, or will be, counted from another span.

        After the first pair, one instrumentation speaks for that tool, so that its calls stay in one run whichever
        span ends first. That is the one with the arguments.
        """
        if facts.source != self._source:
            self._source = None
            if (facts.source, call.tool) in self._muted:
                return True
            for source, tool, began, ended, call_id, key in reversed(self._recent):
                if source == facts.source or tool != call.tool or start >= ended or end <= began:
                    continue
                if call_id is not None and facts.call_id is not None:
                    if call_id != facts.call_id:
                        continue
                elif key is not None and call.key is not None and key != call.key:
                    continue
                quiet = source if key is None and call.key is not None else facts.source
                self._muted = (*self._muted[-_MOST_MUTED:], (quiet, tool))
                return True
        self._recent.append((facts.source, call.tool, start, end, facts.call_id, call.key))
        if len(self._recent) > _RECENT:
            del self._recent[0]
        return False
