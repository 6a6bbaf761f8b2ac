"""The three modes, and what the guard does to a call or a run under them.

- `warn` does nothing.
- `block` refuses a call that the rules refuse, and adds the suggestion to a call that runs in a loop and brings nothing
  new. A turn with either is a strike, and one strike more than `max_blocks` halts. A loop's end wipes its strikes.
- `halt` halts a loop of exact repeats at once. A loop of calls that are only similar halts at its first strike.

Under `block` and `halt`, a call past the budget halts.
"""

from typing import Literal, NamedTuple

from otel_loop_guard.guard.content import NOTICE
from otel_loop_guard.guard.decision import Decision

Mode = Literal["warn", "block", "halt"]


class Intervention(NamedTuple):
    """Before a call, it means that the call is not made. After one, `block` means that the text is added to it."""

    action: Mode
    decision: Decision

    @property
    def text(self) -> str:
        """This is for the model or, as a run's last message, for its user."""
        if self.action == "halt":
            return f"{NOTICE}this run was stopped before it finished. {self.decision.reason}"
        return self.decision.suggestion_detail or NOTICE


class LoopDetected(Exception):
    """The run was halted. `decision` says why."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision)
        self.decision = decision

    def __str__(self) -> str:
        return f"{self.decision.code}: {self.decision.reason}"


def unless_halted(intervention: Intervention | None) -> Intervention | None:
    if intervention is not None and intervention.action == "halt":
        raise LoopDetected(intervention.decision)
    return intervention


def suggestion(intervention: Intervention | None) -> str | None:
    """Gives the text to add to the result of a call that was made, if there is any."""
    return intervention.text if intervention is not None and intervention.action == "block" else None
