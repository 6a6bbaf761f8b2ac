"""The `strict` and `repeats` presets: exact repeats among consecutive calls, with no regard to turns or time."""

from collections import deque
from collections.abc import Sequence
from itertools import islice

from otel_loop_guard.guard.decision import Code, Evidence
from otel_loop_guard.guard.entries import Entry
from otel_loop_guard.guard.findings import Finding, Pattern
from otel_loop_guard.guard.options import Policy
from otel_loop_guard.guard.steps import ToolCall

_MOST_EVIDENCE = 2000


class Strict:
    __slots__ = ("_matches", "_pairs", "_policy", "_same_calls", "_same_results", "entries", "looping")

    def __init__(self, policy: Policy) -> None:
        evidence = max(policy.highest_threshold, policy.max_cycle_length * policy.cycle_threshold, 1)
        self.entries: deque[Entry] = deque(maxlen=min(evidence, _MOST_EVIDENCE))
        self.looping = False
        self._policy = policy
        self._same_calls = 0
        self._same_results = 0
        self._pairs: deque[object] = deque(maxlen=policy.max_cycle_length)
        self._matches: list[int] = []
        """`_matches[n - 1]`: how many calls running have equalled the call `n` places before them."""

    def before(self, call: ToolCall, at: float | None) -> Finding | None:
        threshold = self._policy.for_tool(call.tool).repeat_threshold
        if threshold and self._repeats_last(call) and self._same_calls + 1 >= threshold:
            return _found(Code.REPEATED_CALL, Pattern.SAME_CALL, call, self._same_calls + 1)
        return None

    def after(self, entry: Entry) -> Finding | None:
        call = entry.step
        options = self._policy.for_tool(call.tool)
        same_call = self._repeats_last(call)
        same_result = same_call and call.result is not None and call.result == self.entries[-1].step.result
        self._same_calls = self._same_calls + 1 if same_call else 1
        self._same_results = self._same_results + 1 if same_result else 1
        self.entries.append(entry)
        cycle = self._cycle_length(call) if self._policy.max_cycle_length else 0

        finding = None
        if options.stagnation_threshold and self._same_results >= options.stagnation_threshold:
            steps = self._blame(self._same_results, first_lap=1)
            finding = _found(Code.STAGNANT_RESULT, Pattern.SAME_RESULT, call, self._same_results, steps)
        elif cycle:
            laps = self._matches[cycle - 1] // cycle + 1
            finding = _found(Code.CYCLE_DETECTED, Pattern.CYCLE, call, laps, self._blame(laps * cycle, cycle), cycle)
        elif options.repeat_threshold and self._same_calls >= options.repeat_threshold:
            steps = self._blame(self._same_calls, first_lap=1)
            finding = _found(Code.REPEATED_CALL, Pattern.SAME_CALL, call, self._same_calls, steps)
        self.looping = finding is not None
        return finding

    def close_turn(self) -> None:
        """Turns play no part in these presets."""

    def conclude(self) -> None:
        """A loop of these presets ends with the first call that differs."""

    def weight(self) -> int:
        return 130 * len(self._pairs)

    def _repeats_last(self, call: ToolCall) -> bool:
        return call.key is not None and bool(self.entries) and call.key == self.entries[-1].step.key

    def _cycle_length(self, call: ToolCall) -> int:
        """The shortest block, not all alike, that fills the end of the history often enough; else 0."""
        pair = object() if call.key is None or call.result is None else (call.key, call.result)
        self._matches = [
            matches + 1 if earlier == pair else 0
            for matches, earlier in zip([*self._matches, 0], reversed(self._pairs), strict=False)
        ]
        self._pairs.append(pair)
        later_laps = self._policy.cycle_threshold - 1
        for length, matches in enumerate(self._matches, 1):
            if matches >= length * later_laps and length > self._same_results:
                return length
        return 0

    def _blame(self, calls: int, first_lap: int) -> list[Entry]:
        """The last `calls` steps. All but the first lap brought nothing new."""
        steps = list(islice(reversed(self.entries), calls))
        for step in steps[: calls - first_lap]:
            step.stale = True
        return steps[::-1]


def _found(
    code: Code, pattern: Pattern, call: ToolCall, count: int, steps: Sequence[Entry] = (), cycle: int | None = None
) -> Finding:
    evidence: Evidence = "arguments_only" if code is Code.REPEATED_CALL else "exact"
    return Finding(code, pattern, call.tool, count, steps, cycle, evidence, call.level)
