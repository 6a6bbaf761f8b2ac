"""Rounds are the steps above tool calls: a run as its request sees it, or a model's answer within a run.

A round is what was done and said since the one before, and the same rules judge it as they do a call. If any of that is
unknown it may have been progress, so the rounds before it are forgotten.
"""

from functools import lru_cache
from typing import Any

import msgspec

from otel_loop_guard.guard.digests import delegation, joined_gist, recorded_call
from otel_loop_guard.guard.options import Policy
from otel_loop_guard.guard.steps import NO_OUTCOME, ToolCall
from otel_loop_guard.runs.judging.waste import ModelCall, Source, summed

_MOST_PARTS = 8
_MODEL_CALLS_APART = 8
_MOST_MODELS = 64
_DIGITS_TO_LETTERS = str.maketrans("0123456789-", "ghijklmnopq")


class Work:
    """What a run has done and said in some stretch of time."""

    __slots__ = ("calls", "digest", "is_known", "model_calls", "parts", "seconds")

    def __init__(self) -> None:
        self.parts: list[ToolCall] | None = []
        """Long work is kept only as its `digest`, and so is compared exactly."""
        self.digest = 0
        self.is_known = True
        self.calls = 0
        self.seconds = 0.0
        self.model_calls: list[ModelCall] = []

    def add(self, part: ToolCall | None, calls: int = 0, seconds: float = 0.0) -> None:
        self.calls += calls
        self.seconds += seconds
        if part is None or part.key is None or part.result is None:
            self.is_known, self.parts = False, None
            return
        self.digest += hash((part.key, part.result))
        if (parts := self.parts) is not None:
            parts.append(part)
            if len(parts) > _MOST_PARTS:
                self.parts = None

    def add_model_call(self, model_call: ModelCall) -> None:
        """Earlier calls are summed from time to time, so that a long run takes no more memory than a short one."""
        if len(self.model_calls) >= _MODEL_CALLS_APART:
            self.model_calls = summed(self.model_calls)[:_MOST_MODELS]
        self.model_calls.append(model_call)

    def gist(self) -> int:
        """Gives a digest that leaves out the times and ids in results, unless the work is too long for that."""
        if not self.parts or not all(part.outcome for part in self.parts):
            return self.digest
        return joined_gist(self.parts)

    def as_step(self, policy: Policy, agent: str, task: int | None) -> ToolCall | None:
        """`task` is a digest of what the agent was asked, if that is known."""
        if not self.is_known or policy.for_tool(agent).ignore:
            return None
        if not policy.balanced:  # These presets go by the attempt alone, and a task is too little to tell runs apart.
            task = hash((task, self.digest))
        parts = self.parts if self.parts is not None else [words_step(policy, agent, "{}", _spelt(self.digest))]
        return delegation(agent, None if task is None else words_step(policy, agent, _spelt(task), ""), parts)


class Delegation(msgspec.Struct):
    """A run that has ended."""

    agent: str
    task: int | None
    work: Work
    source: Source
    handed_off: bool
    content_hint: str = ""
    """If the run's answer is unknown, this says how to record it."""
    as_request: Source | None = None
    """It is set if the run was taken for a whole request, since no span around it had come."""


def words_step(policy: Policy, name: str, asked: str, said: Any, cut_at: int | None = None) -> ToolCall:
    """Digests what an agent or a model said. The user's options and functions for tools are not meant for that."""
    plain = _plain_policy(policy.balanced, policy.attribute_length_limit)
    return recorded_call(plain, plain.for_tool(name), asked, said, False, cut_at=cut_at, level="model")


def gist_of(error: Any) -> int:
    plain = _plain_policy(True, None)
    return (recorded_call(plain, plain.for_tool("_"), "{}", error, True).outcome or NO_OUTCOME).gist


@lru_cache(maxsize=16)
def _plain_policy(balanced: bool, limit: int | None) -> Policy:
    return Policy({"preset": "balanced" if balanced else "strict", "attribute_length_limit": limit})


def _spelt(digest: int) -> str:
    """A digest is written in letters, since numbers that change can be taken for noise."""
    return f"{digest:x}".translate(_DIGITS_TO_LETTERS)
