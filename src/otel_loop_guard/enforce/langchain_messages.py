"""Reads a run's calls and results out of LangChain's messages."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from otel_loop_guard.enforce.calls import Request
from otel_loop_guard.enforce.run import EnforcedRun
from otel_loop_guard.guard.content import NOTICE, without


def requests(message: AIMessage) -> list[Request]:
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    return [(call["id"], call["name"], call["args"]) for call in calls]


def used_hosted_tool(message: AIMessage) -> bool:
    if isinstance(message.content, str):
        return False
    return any(block["type"] == "server_tool_call" for block in message.content_blocks)


def goes_on(run: EnforcedRun, messages: Sequence[BaseMessage]) -> bool:
    """Says whether the messages end with the run's last turn. A user's message ends a run that is not halted."""
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            return run.requested == {call_id for call_id, _, _ in requests(message)}
        if run.requested and run.halt is None and isinstance(message, HumanMessage):
            return False
    return not run.requested


def result(message: ToolMessage) -> Any:
    """Content blocks have fresh ids, and the last may be a suggestion of ours."""
    content = message.content
    if isinstance(content, str) or all(isinstance(block, dict) and block.get("type") == "text" for block in content):
        return str.__str__(message.text)[:]
    blocks = [b for b in content if not (isinstance(b, dict) and str(b.get("text")).startswith(f"\n\n{NOTICE}"))]
    return [without(block, ["id"]) if isinstance(block, dict) and "type" in block else block for block in blocks]


def with_text(message: ToolMessage, text: str) -> ToolMessage:
    content = message.content
    longer = content + text if isinstance(content, str) else [*content, {"type": "text", "text": text}]
    return message.model_copy(update={"content": longer})


def add_newest_results(run: EnforcedRun, messages: Sequence[BaseMessage]) -> None:
    """Tells the run of results that did not come through the middleware, such as errors that another has handled."""
    newest = list(takewhile(lambda message: not isinstance(message, AIMessage), reversed(messages)))
    for message in reversed(newest if run.requested else ()):
        if isinstance(message, ToolMessage) and run.awaits(message.tool_call_id):
            run.after(message.tool_call_id, result(message), message.status == "error")


def catch_up(run: EnforcedRun, messages: Sequence[BaseMessage], is_nested: bool) -> None:
    """Takes a new run through the calls that its agent has already made. They were reported when they were made.

    The newest results may not have been, if they are errors such as a person's refusal. Those are left for
    `add_newest_results`.
    """
    turns = _own_turns(messages, run.agent, is_nested)
    with run.unreported():
        for asking, answers in turns:
            run.end_turn()
            run.expect(requests(asking))
            if used_hosted_tool(asking):
                run.used_hosted_tool()
            is_newest = bool(answers) and answers[-1] is messages[-1]
            for answer in answers:
                failed = answer.status == "error"
                if not is_newest or not failed or answer.text.startswith(NOTICE):
                    run.after(answer.tool_call_id, result(answer), failed)


def _own_turns(
    messages: Sequence[BaseMessage], agent: str | None, is_nested: bool
) -> list[tuple[AIMessage, list[ToolMessage]]]:
    """Gives the turns since the last message that is neither this agent's nor the answer to one of its calls.

    Agents within a graph share its messages, so there an agent's own final answer also ends a run.
    """
    turns: list[tuple[AIMessage, list[ToolMessage]]] = []
    answers: list[ToolMessage] = []
    for message in reversed(messages):
        if isinstance(message, ToolMessage):
            answers.append(message)
            continue
        if not isinstance(message, AIMessage) or message.name not in (None, agent):
            break
        ids = {call_id for call_id, _, _ in requests(message)}
        is_final = not ids and (is_nested or not turns)
        if is_final or any(answer.tool_call_id not in ids for answer in answers):
            break
        turns.append((message, answers[::-1]))
        answers = []
    return turns[::-1]
