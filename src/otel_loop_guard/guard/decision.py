"""What the guard answers."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from otel_loop_guard.guard.steps import Level

Phase = Literal["before", "after"]
Evidence = Literal["exact", "similar", "arguments_only"]


class Code(StrEnum):
    """Why a call was or was not refused. A loop takes the first of the five loop codes that holds."""

    OK = "OK"
    ERROR_LOOP = "ERROR_LOOP"
    STAGNANT_RESULT = "STAGNANT_RESULT"
    CYCLE_DETECTED = "CYCLE_DETECTED"
    REPEATED_CALL = "REPEATED_CALL"
    NO_PROGRESS = "NO_PROGRESS"
    BUDGET_EXHAUSTED = "BUDGET_EXHAUSTED"


LOOP_CODES = tuple(code for code in Code if code not in (Code.OK, Code.BUDGET_EXHAUSTED))


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    """The guard's answer about one call. It names tools, and never quotes arguments or results."""

    allowed: bool
    code: Code
    tool: str
    phase: Phase
    reason: str | None = None
    """For a person: which rule, which calls, how many times."""
    suggested_action: Literal["change_approach", "stop"] | None = None
    suggestion_detail: str | None = None
    """Worded for the model."""
    stagnant: bool = False
    cycle_length: int | None = None
    trace_id: str | None = None
    span_id: str | None = None
    agent: str | None = None
    evidence: Evidence | None = None
    """How sure a loop is: its steps were identical, were alike, or had identical arguments and unknown results."""
    level: Level | None = None
    """What repeats. Above `tool`, the field `tool` holds the name of the model or the agent."""
    service: str | None = None
    conversation_id: str | None = None
    """The conversation, session or thread. For a loop of requests that have none, it is the queue's message id."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary:
    """What a guard has recorded so far. `budget_remaining` is `None` without a budget."""

    total_calls: int
    unique_call_signatures: int
    budget_remaining: int | None
