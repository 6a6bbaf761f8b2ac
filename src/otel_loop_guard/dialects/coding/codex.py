"""Codex CLI. Its logs hold everything; its spans show only that a call was made."""

import re
from typing import Any

from msgspec.structs import replace

from otel_loop_guard.dialects.coding.fields import fields, is_false, seconds, text, user_id, without_envelope
from otel_loop_guard.dialects.facts import (
    Call,
    Dialect,
    Fact,
    Ignored,
    ModelReply,
    ModelRequest,
    ProgramHint,
    Prompt,
    Usage,
)
from otel_loop_guard.dialects.record import Attributes, Record, clean_name
from otel_loop_guard.dialects.tokens import count
from otel_loop_guard.guard.content import CUT

FILE_SCOPE = "codex.files"
"""`audit` gives this scope to the log records that it makes of session files."""

# A request is logged before any call that it leads to, and so begins a turn. Its tokens come in a later event.
_REQUESTS = ("codex.api_request", "codex.websocket_request")
_HEADER = re.compile(
    r"\A(?:(?:Chunk ID: \w+|Wall time:? .*|Process running with .*|Original token count: \d+|Total output lines: \d+"
    r"|Script (?:completed|failed|running.*)"
    r"|(?:Process exited with code|Exit code:) (?P<code>-?\d+))\n)+Output:\n?"
)
# A script prints the result of each command as JSON, which begins with an id and a time that are new each time.
_SCRIPTED_HEADER = re.compile(r'"chunk_id":"\w+","wall_time_seconds":[^,]*,')
_SCRIPTED_TOOL = re.compile(r"\btools\.(\w+)")
_WAITS = ("wait", "wait_agent")
_FILES_HINT = ProgramHint("audit the files unedited, and have tools print less, since Codex shortens long output")
_LOGS_HINT = "set `exporter` under [otel] in Codex's config.toml, since only its logs hold content"
_LENGTH_HINT = ProgramHint("set `tool_result = { max_bytes = 65536 }`, or more, under [otel] in Codex's config.toml")


def read(record: Record) -> Fact | None:
    get = record.attributes.get
    if not record.is_log or record.name == "codex.tool_result":
        fact = _call(record)
    elif record.name == "codex.user_prompt":
        fact = Prompt()
    elif record.name in _REQUESTS:
        fact = ModelRequest(seconds=seconds(get("duration_ms")))
    elif (prompt := count(get("input_token_count"))) is not None:
        used = Usage(prompt, count(get("cached_token_count")), count(get("output_token_count")))
        fact = ModelReply(get("model"), replace(used, provider=clean_name(get("provider_name"))))
    else:
        return None
    conversation = get("conversation.id")  # A sub-agent has a conversation of its own.
    return replace(fact, session=conversation, conversation=conversation, user=user_id(get("user.account_id")))


def _call(record: Record) -> Fact:
    get = record.attributes.get
    tool, args = get("tool_name"), text(get("arguments"))
    is_from_file = record.scope == FILE_SCOPE  # A file has the script, and not the calls that it made.
    if tool == "exec" and not is_from_file and _wraps_other_calls(record.attributes):
        return Ignored()
    if not record.is_log:
        return Call(_full_name(record.attributes), call_id=get("call_id"), partial=True, hint=_LOGS_HINT)
    call = Call(
        _full_name(record.attributes),
        args,
        text(get("output")),
        get("call_id"),
        is_false(get("success")),
        waits=_waits(tool, args),
        partial=True,
        # Sub-agents have random nicknames, or names that the model made up, and neither is fit for a metric.
        agent="codex" if get("agent_name", "/root") == "/root" else "codex-subagent",
        seconds=seconds(get("duration_ms")),
        hint=_FILES_HINT if is_from_file else "",
    )
    call = without_envelope(call, _HEADER)
    if tool == "exec" and type(call.result) is str:
        call = replace(call, result=_SCRIPTED_HEADER.sub("", call.result))
    return replace(call, result=CUT) if get("output_truncated") in (True, "true") else call


def _full_name(attributes: Attributes) -> Any:
    """Several MCP servers may each have a tool of one name. Codex's own tools are in the namespace `functions`."""
    tool, server = attributes.get("tool_name"), attributes.get("mcp_server")
    namespace = str(attributes.get("tool_namespace") or (f"mcp__{server}" if server else "")).removesuffix("__")
    if namespace in ("", "functions") or str(tool).startswith(f"{namespace}__"):
        return tool
    return f"{namespace}__{tool}"


def _wraps_other_calls(attributes: Attributes) -> bool:
    """In code mode the model writes a script, and each tool that the script calls is logged on its own."""
    script = attributes.get("arguments")
    return not attributes.get("mcp_server") and (type(script) is not str or "tools" in script)


def _waits(tool: Any, args: Any) -> bool:
    if tool == "exec" and (called := set(_SCRIPTED_TOOL.findall(str(args)))):
        return called <= {"write_stdin", *_WAITS}
    return not fields(args).get("chars") if tool == "write_stdin" else tool in _WAITS


DIALECT = Dialect(
    "codex",
    read,
    ("codex.tool.phase",),
    _LENGTH_HINT,
    events=("codex.user_prompt", "codex.tool_result", "codex.sse_event", *_REQUESTS),
)
