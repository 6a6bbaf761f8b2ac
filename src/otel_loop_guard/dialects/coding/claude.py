"""Claude Code. A call's log has its arguments and its span the result; a failed command's output is in neither."""

import json
import re
from typing import Any

from msgspec.structs import replace

from otel_loop_guard.dialects.coding.fields import (
    arguments,
    fields,
    is_false,
    seconds,
    text,
    text_and_media,
    user_id,
    with_media,
)
from otel_loop_guard.dialects.facts import (
    Call,
    Dialect,
    Fact,
    Ignored,
    ModelInput,
    ModelReply,
    ModelRequest,
    ProgramHint,
    Prompt,
    Usage,
)
from otel_loop_guard.dialects.record import Attributes, Record
from otel_loop_guard.dialects.tokens import count, number
from otel_loop_guard.dialects.values import event
from otel_loop_guard.guard.content import CUT, UNKNOWN

_SCOPE = "com.anthropic.claude_code"
FILE_SCOPE, FILE_CALL = f"{_SCOPE}.files", "claude_code.file.call"
"""`audit` makes log records of session files. That of a call holds its `tool_use` and `tool_result` blocks."""
_NARRATED = ("Bash", "PowerShell", "Agent", "Task")
_WAITS = ("BashOutput", "TaskOutput")
_ANY_SHELL_ERROR = "Shell command failed"
_ANY_MCP_TOOL = "mcp_tool"
_LONGEST_OUTPUT = 30_000
"""A command's output is cut here without a mark."""
_CUT_ARGUMENT = re.compile(r'…\[\d+ \w+\]"')
_EXIT_CODE = re.compile(r"\AExit code \d+\n?")

_DETAILS_HINT = "set OTEL_LOG_TOOL_DETAILS=1 and OTEL_LOGS_EXPORTER=otlp"
_RESULTS_HINT = ProgramHint(
    "set CLAUDE_CODE_ENHANCED_TELEMETRY_BETA=1, OTEL_TRACES_EXPORTER=otlp and OTEL_LOG_TOOL_CONTENT=1, "
    "and for what those leave out OTEL_LOG_RAW_API_BODIES=1"
)
_BODIES_HINT = ProgramHint("set OTEL_LOG_RAW_API_BODIES=1, which exports whole prompts")
_FILES_HINT = ProgramHint("audit the files unedited, and have tools print less, since long output is saved elsewhere")


def read(record: Record) -> Fact | None:
    if not record.scope.startswith(_SCOPE):  # The names of its events have no prefix.
        return None
    get = record.attributes.get
    match record.name:
        case "user_prompt":
            fact: Fact = Prompt()
        case "api_request" | "claude_code.llm_request":
            fact = _response(record.attributes)
        case "api_request_body":
            fact = ModelRequest(_read_input)
        case "tool_result":
            fact = _logged_call(record.attributes)
        case "tool_decision" if get("decision") == "reject":
            fact = _logged_call(record.attributes, rejected=True)
        case "claude_code.tool" | "claude_code.tool.execution":
            fact = _traced_call(record)
        case _ if record.name == FILE_CALL and record.scope == FILE_SCOPE:
            call = _answered_call(record.attributes["use"], record.attributes["result"])
            fact = replace(call, turn=get("request_id"), waits=call.tool in _WAITS, partial=True, hint=_FILES_HINT)
        case _:
            return None if record.is_log else Ignored()
    return replace(
        fact,
        # OTEL_METRICS_INCLUDE_SESSION_ID=false takes the id off every record. A trace is then one prompt's.
        session=get("session.id") or record.trace_id or get("prompt.id"),
        conversation=get("session.id"),
        run=f"{get('prompt.id') or record.trace_id}/{get('agent_id')}",
        agent=get("agent.name") if get("agent_id") else "claude-code",
        user=user_id(get("user.id")),
        seconds=seconds(get("duration_ms")) if record.is_log else None,
    )


def _response(attributes: Attributes) -> ModelReply:
    get = attributes.get
    prompt, cached, written = (count(get(f"{kind}_tokens")) for kind in ("input", "cache_read", "cache_creation"))
    if prompt is not None:
        prompt += (cached or 0) + (written or 0)
    completion, for_an_hour = count(get("output_tokens")), count(get("cache_creation_1h_tokens"))
    used = Usage(prompt, cached, completion, number(get("cost_usd")), written or None, for_an_hour or None)
    return ModelReply(get("model"), used, response_id=get("request_id"))


def _call(attributes: Attributes) -> Call:
    get = attributes.get
    tool, failed = get("tool_name"), is_false(get("success"))
    if tool == _ANY_MCP_TOOL and (names := fields(get("tool_parameters"))).get("mcp_tool_name"):
        tool = f"mcp__{names.get('mcp_server_name', '')}__{names['mcp_tool_name']}"
    result = text(get("error")) if failed and get("error") != _ANY_SHELL_ERROR else UNKNOWN
    return Call(
        tool, UNKNOWN, result, get("tool_use_id"), failed, get("request_id"), waits=tool in _WAITS, partial=True
    )


def _logged_call(attributes: Attributes, rejected: bool = False) -> Call:
    call = _call(attributes)
    args, hint = _arguments(call.tool, attributes.get("tool_input")), ""
    if type(args) is not str and (command := fields(attributes.get("tool_parameters")).get("full_command")):
        args = arguments({"command": command})
    if args is not UNKNOWN:
        hint = _BODIES_HINT if call.failed or args is CUT else _RESULTS_HINT
    return replace(call, args=args, failed=call.failed or rejected, hint=hint)


def _arguments(tool: Any, content: Any) -> Any:
    if type(content) is str and _CUT_ARGUMENT.search(content):
        return CUT
    return arguments(content, "description" if tool in _NARRATED else None)


def _traced_call(span: Record) -> Call:
    call, output = _call(span.attributes), event(span, "tool.output")
    if (result := next((output[key] for key in ("output", "content", "diff") if key in output), None)) is not None:
        call = replace(call, result=CUT if "output" in output and len(str(result)) >= _LONGEST_OUTPUT else result)
    # A span names only the command or the file, so all edits of a file, and all parts of it, would look alike.
    if command := span.attributes.get("full_command"):
        return replace(call, args=arguments({"command": command}), hint=_RESULTS_HINT)
    if call.tool == "Read" and "content" in output:
        return replace(call, args=arguments({"file_path": output.get("file_path")}))
    return call


def _read_input(record: Record) -> ModelInput:
    """The body is usually cut off, and so is no JSON. Its messages come first, and may still be whole."""
    body = str(record.attributes.get("body"))
    try:
        messages, _ = json.JSONDecoder().raw_decode(body.partition('"messages":')[2].lstrip())
        asked, answered = ([*message["content"]] for message in messages[-2:])
        uses = {block["id"]: block for block in asked if block["type"] == "tool_use"}
        results = [block for block in answered if block["type"] == "tool_result"]
        return ModelInput([_answered_call(uses[block["tool_use_id"]], block) for block in results])
    except (ValueError, TypeError, KeyError, RecursionError):
        return ModelInput()


def _answered_call(use: Attributes, block: Attributes) -> Call:
    (result, media), failed = text_and_media(block.get("content", "")), block.get("is_error") is True
    if type(result) is str:
        # The reminders that follow a result hold a count of tokens, which changes every time.
        while result.endswith("</system-reminder>") and "<system-reminder>" in result:
            result = result.rpartition("<system-reminder>")[0].rstrip()
        result = _EXIT_CODE.sub("", result) if failed else result
        if result.startswith("<persisted-output>"):  # Long output is saved to a file, and only a preview follows.
            result = CUT
    args = arguments(use["input"], "description" if use["name"] in _NARRATED else None)
    return Call(use["name"], args, with_media(result, media), use["id"], failed=failed)


DIALECT = Dialect(
    "claude_code",
    read,
    ("tool_use_id",),
    _DETAILS_HINT,
    scopes=(f"{_SCOPE}.tracing",),
    events=("user_prompt", "api_request", "api_request_body", "tool_result", "tool_decision", FILE_CALL),
)
