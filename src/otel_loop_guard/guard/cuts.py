"""Infers the length at which a run's results are silently cut, where no one has said."""

from msgspec.structs import replace

from otel_loop_guard.guard.steps import ToolCall

SHORTEST_LIMIT = 255


def is_usual_limit(length: int) -> bool:
    return length % 500 == 0 or length % 1024 == 0 or length.bit_count() == 1 or (length + 1).bit_count() == 1


class CutFinder:
    """A cut leaves no mark but its length, which is the longest in the run, and comes again and again.

    A length that people choose as a limit is believed the second time. Any other is believed once three different
    calls have had different results of just that length.
    """

    __slots__ = ("_calls", "_longest")

    def __init__(self) -> None:
        self._longest = 0
        self._calls: tuple[tuple[int | None, int], ...] = ()

    def checked(self, step: ToolCall) -> ToolCall:
        """The step, with its result unknown if that was probably cut."""
        length, shape = step.cut_length, hash(step.outcome.phrases) if step.outcome else step.result or 0
        if step.result is None or length < self._longest:
            return step
        if length > self._longest:
            self._longest, self._calls = length, ((step.key, shape),)
            return step
        is_round = is_usual_limit(length)
        if not is_round and step.outcome is not None and step.outcome.has_checksum:
            return step  # A tool that shortens its own result may put a checksum in place of the rest.
        if not is_round and len(self._calls) < 3:
            if all(step.key != key and shape != other for key, other in self._calls):
                self._calls += ((step.key, shape),)
            return step
        return replace(step, result=None, unknown="cut")
