"""What could not be seen, and how to let it be. The log, the reports and `expect_no_loops` all use these words."""

from typing import Literal, NamedTuple

from otel_loop_guard.dialects.facts import ProgramHint
from otel_loop_guard.guard.steps import Cause, ToolCall

_STATES: dict[Cause, str] = {
    "absent": "not recorded",
    "hidden": "hidden behind a placeholder",
    "cut": "cut off",
    "binary": "images or bytes, of which only a placeholder was recorded",
}
_RAISE_LIMIT = (
    "raise OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT or OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT, "
    "or the limit of the instrumentation or backend that cut them"
)
_GIVE_A_DIGEST = "have the tool give a digest of the bytes beside them"
_ANY_SWITCH = "turn on your instrumentation's capture of content"
_WHERE_IT_GOES = (
    " Recorded content goes to every exporter, and so to your backend, unless you take it off with "
    "OTEL_LOOP_GUARD_STRIP_CONTENT=true in Python or with private.yaml in the Collector: see docs/privacy.md."
)


class BlindSpot(NamedTuple):
    what: Literal["arguments", "results", "calls", "answers", "owner"]
    """These are a call's arguments or result, whole calls, the answers of a team's agents, or the span of a run."""
    cause: Cause = "absent"
    hint: str = ""
    """This says how to record it, as the rest of a sentence."""

    def remedy(self) -> str:
        scrubber = "; or if a scrubber hides them, let the guard see spans before it does"
        remedy = f"To record them, {self.hint or _ANY_SWITCH}{scrubber if self.cause == 'hidden' else ''}."
        return remedy if self.cause == "binary" else remedy + _WHERE_IT_GOES

    def message(self, where: str, number: int | None = None) -> str:
        """`where` names one or more services, or a tool. `number` says how often it happened, if that was counted."""
        remedy = self.remedy()
        match self.what:
            case "arguments" | "results":
                risk = "a loop there can go unseen" + (", or polling look like one" if self.what == "results" else "")
                calls = _counted(number, "tool call")
                return f"The {self.what} of {calls} in {where} are {_STATES[self.cause]}, so {risk}. {remedy}"
            case "calls":
                times = "" if number is None else f" {_counted(number, 'time')}"
                return f"Models in {where} asked{times} for tool calls that nothing records. {remedy}"
            case "answers":
                subject = f"The answers of agents in {_counted(number, 'request')} of {where} are absent or cut off"
                return f"{subject}, so a loop between agents or across requests can go unseen. {remedy}"
            case "owner":
                return (
                    f"The spans around {_counted(number, 'run')} in {where} came too late to show which calls belong "
                    "together, so a loop there can go unseen. Record the models' messages, which show that at once, "
                    f"or add the guard to the application's process.{_WHERE_IT_GOES}"
                )


def of_call(call: ToolCall, cause: Cause, hint: str) -> BlindSpot:
    """`hint` is the dialect's switch for content, which is no remedy for content that is cut off or binary."""
    if cause == "binary":
        hint = _GIVE_A_DIGEST
    elif cause == "cut" and not isinstance(hint, ProgramHint):
        hint = _RAISE_LIMIT
    return BlindSpot("arguments" if call.key is None else "results", cause, hint)


def _counted(number: int | None, noun: str) -> str:
    return f"{noun}s" if number is None else f"{number:,} {noun}{'' if number == 1 else 's'}"
