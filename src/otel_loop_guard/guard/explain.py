"""Puts a finding into words. The only outside text in them is the names of tools, models and agents."""

from otel_loop_guard.guard.content import NOTICE
from otel_loop_guard.guard.decision import Code, Decision, Phase
from otel_loop_guard.guard.findings import Finding, Pattern

_MOST_LISTED = 8

# The words for a person, then those for the model.
_WORDING = {
    Pattern.BUDGET: (
        "The run has used its budget of {count} tool calls",
        "You have used all {count} tool calls for this task. Stop calling tools and answer with what you have.",
    ),
    Pattern.SAME_CALL: (
        "{tool} was asked for {count} times with the same {arguments}",
        "You have asked for {tool} with these arguments {count} times. Use what it already returned, change the "
        "arguments, or try another tool.",
    ),
    Pattern.SAME_RESULT: (
        "{tool} gave {same} result for the same {arguments} {count} times running",
        "{tool} has given this same result {count} times, and will again. Use what you have, change the arguments, or "
        "try another tool.",
    ),
    Pattern.CYCLE: (
        "The cycle {of_agents}{pattern} went round {count} times with nothing new",
        "You have gone round {pattern} {count} times and nothing has changed. Take a different step, or say what is "
        "blocking you.",
    ),
    Pattern.SAME_ERROR: (
        "{tools} failed with the same error in {count} {turn}s",
        "You have had this same error {count} times. Read it and fix its cause before you call {tool} again, or report "
        "it.",
    ),
    Pattern.REWORDING: (
        "{tool} gave much the same result in {count} turns, though its {arguments} changed",
        "You have tried {tool} in {count} ways and got much the same result each time, so rewording is not working. "
        "Use what you have, try something quite different, or say what is blocking you.",
    ),
    Pattern.NOTHING_NEW: (
        "{count} turns running of {tools} brought nothing that the run had not already seen",
        "Your last {count} steps returned only what you had already seen. Act on what you have, or try something quite "
        "different.",
    ),
    Pattern.RECURRENCE: (
        "{tool} gave {same} result for the same {arguments} in {count} {turn}s, with other {call}s in between",
        "{tool} has given this same result {count} times, and what you did in between has not changed it. Try another "
        "approach, or say what is blocking you.",
    ),
    Pattern.ENDLESS_WAIT: (
        "The run has waited through {count} {call}s of {tools} with no change, which is past its limit",
        "You have waited a long time and nothing has changed. Stop waiting: find out whether the work is still "
        "running, or report that it is stuck.",
    ),
    Pattern.STILL_LOOPING: (
        "{tool} brought nothing new, and the loop is now {count} {call}s long",
        "This call brought nothing new either, and you are still in a loop. Try something quite different, or answer "
        "with what you have.",
    ),
    Pattern.ALREADY_STALE: (
        "This {call} of {tool} has already brought nothing new, in a loop of {count} {call}s",
        "You have already made this call to {tool}, and repeating it brought nothing new. Use what you have, change "
        "the arguments, or try another tool.",
    ),
}
_NOUNS = {
    "tool": {"kind": "", "call": "call", "arguments": "arguments", "of_agents": ""},
    "model": {"kind": "model ", "call": "call", "arguments": "request", "of_agents": ""},
    "agent": {"kind": "agent ", "call": "run", "arguments": "task", "of_agents": "of agents "},
    "request": {"kind": "agent ", "call": "request", "arguments": "task", "of_agents": "of agents "},
}


def pattern(finding: Finding) -> str:
    """The tools of a loop: in order for a cycle, else each once."""
    if finding.cycle_length and len(finding.steps) >= finding.cycle_length:
        tools, joint = [step.tool for step in finding.steps[: finding.cycle_length]], " -> "
    else:
        tools, joint = list(dict.fromkeys(step.tool for step in finding.steps)) or [finding.tool], ", "
    return joint.join(tools if len(tools) <= _MOST_LISTED else [*tools[:_MOST_LISTED], "..."])


def decide(
    finding: Finding | None,
    tool: str,
    phase: Phase,
    trace_id: str | None = None,
    span_id: str | None = None,
    agent: str | None = None,
    service: str | None = None,
    conversation_id: str | None = None,
) -> Decision:
    if finding is None:
        return Decision(
            allowed=True,
            code=Code.OK,
            tool=tool,
            phase=phase,
            trace_id=trace_id,
            span_id=span_id,
            agent=agent,
            service=service,
            conversation_id=conversation_id,
        )
    kind, names = _NOUNS[finding.level]["kind"], pattern(finding)
    words = {
        **_NOUNS[finding.level],
        "tool": kind + finding.tool,
        "tools": (kind.replace(" ", "s ") if len({step.tool for step in finding.steps}) > 1 else kind) + names,
        "turn": "request" if finding.level == "request" else "turn",
        "pattern": names,
        "count": finding.count,
        "same": "much the same" if finding.evidence == "similar" else "the same",
    }
    reason, suggestion = (text.format_map(words) for text in _WORDING[finding.pattern])
    if kind and reason.startswith(kind.strip()):
        reason = f"The {reason}"
    return Decision(
        allowed=False,
        code=finding.code,
        tool=finding.tool,
        phase=phase,
        reason=f"{reason}{_which_calls(finding)}.",
        suggested_action="stop" if finding.code is Code.BUDGET_EXHAUSTED else "change_approach",
        suggestion_detail=NOTICE + suggestion,
        stagnant=finding.code is Code.STAGNANT_RESULT,
        cycle_length=finding.cycle_length,
        trace_id=trace_id,
        span_id=span_id,
        agent=agent,
        evidence=finding.evidence,
        level=None if finding.code is Code.BUDGET_EXHAUSTED else finding.level,
        service=service,
        conversation_id=conversation_id,
    )


def _which_calls(finding: Finding) -> str:
    numbers, calls = [step.number for step in finding.steps], _NOUNS[finding.level]["call"] + "s"
    if len(numbers) < 2:
        return ""
    if numbers[-1] - numbers[0] < len(numbers):
        return f" ({calls} {numbers[0]}-{numbers[-1]})"
    shown = numbers if len(numbers) <= _MOST_LISTED else [*numbers[: _MOST_LISTED - 1], "...", numbers[-1]]
    return f" ({calls} {', '.join(map(str, shown))})"
