"""Codex's session files, under `~/.codex/sessions`, as the log records that its dialect reads.

A forked session or a sub-agent's file may begin with a copy of its parent's lines, under new times. Whichever file
is read first keeps those lines, and in a folder that is the parent's, since files are named by their dates.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from otel_loop_guard.audit.formats.fields import first, iso_time, mapping, present, text
from otel_loop_guard.dialects.coding.codex import FILE_SCOPE
from otel_loop_guard.dialects.coding.fields import text_and_media, with_media
from otel_loop_guard.dialects.record import Record, Resource, resource_of

_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")
_PROMPTS = ("task_started", "user_message")
_TICK = 1000
"""Times are in milliseconds. This many nanoseconds keep the lines of one millisecond in order."""


@dataclass
class _File:
    family: Any
    """A session shares this id with those that were forked from it."""
    attributes: dict[str, Any]
    resource: Resource
    clock: int = 0
    asked_at: int | None = None
    """The model was given a prompt or a result at this time, and nothing of its response has been recorded."""
    answered_at: int = 0
    unanswered: dict[Any, tuple[dict[str, Any], int]] = field(default_factory=dict)
    call_ids: Counter[Any] = field(default_factory=Counter)

    def event(self, name: str, start: int, end: int, attributes: dict[str, Any]) -> Record:
        attributes = present(self.attributes | attributes)
        return Record(0, 0, 0, f"codex.{name}", start, end, attributes, self.resource, FILE_SCOPE, is_log=True)

    def request(self) -> Iterator[Record]:
        """The file has no line for a request to the model, so the first sign of a response stands for it."""
        if self.asked_at is not None:
            yield self.event("api_request", self.asked_at, self.asked_at, {})
        self.asked_at = None


class Sessions:
    def __init__(self) -> None:
        self._families: dict[Any, Any] = {}
        self._seen: set[int] = set()
        """This has a hash for each call and each count of tokens in every file so far."""
        self._file: _File | None = None

    def owns(self, line: dict[str, Any]) -> bool:
        """Other programs write lines with a type and a payload too, but do not open a file as Codex does."""
        is_line = "timestamp" in line and "type" in line and type(line.get("payload")) is dict
        return is_line and (self._file is not None or line["type"] == "session_meta")

    def read(self, line: dict[str, Any]) -> Iterator[Record]:
        payload, file = line["payload"], self._file
        if file is None:
            self._file = self._opened(payload)
            return
        kind = payload.get("type")
        file.clock = now = max(file.clock + 2 * _TICK, iso_time(line["timestamp"], "timestamp"))
        if line["type"] == "session_meta":  # This is a copy of an ancestor's first line.
            file.family = self._families[file.attributes["conversation.id"]] = self._family_of(payload)
        elif line["type"] == "turn_context":
            file.attributes["model"] = payload.get("model")
        elif kind in _PROMPTS:
            file.asked_at = now + _TICK
            yield file.event("user_prompt", now, now, {})
        elif kind in _CALLS:
            call_id, file.answered_at = payload.get("call_id"), now
            file.call_ids[call_id] += 1  # Some models give many calls one id.
            if self._is_new(file, call_id, file.call_ids[call_id]):
                file.unanswered[call_id] = payload, now
                yield from file.request()
        elif kind in _RESULTS and payload.get("call_id") in file.unanswered:
            call, start = file.unanswered.pop(payload["call_id"])
            file.asked_at = now + _TICK
            yield file.event("tool_result", start, now, _call(call, payload.get("output")))
        elif kind == "reasoning" or payload.get("role") == "assistant":
            file.answered_at = now
        elif kind == "token_count" and (counts := mapping(payload.get("info"))):
            yield from self._response(file, counts)

    def end_file(self) -> None:
        self._file = None

    def _opened(self, session: dict[str, Any]) -> _File:
        attributes = {
            "conversation.id": session["id"],
            "agent_name": "subagent" if "subagent" in mapping(session.get("source")) else None,
            "provider_name": session.get("model_provider"),
        }
        resource = resource_of({"service.name": "codex", "service.version": session.get("cli_version")})
        return _File(self._family_of(session), attributes, resource)

    def _family_of(self, session: dict[str, Any]) -> Any:
        parent = session.get("forked_from_id")
        return self._families.setdefault(session["id"], self._families.get(parent, parent) or session["id"])

    def _response(self, file: _File, counts: dict[str, Any]) -> Iterator[Record]:
        """The counts may come after the results of the response's calls, and come again whenever rate limits do."""
        if not self._is_new(file, text(counts.get("total_token_usage"))):
            return
        if file.asked_at is not None and file.asked_at < file.answered_at:
            yield from file.request()
        used, time = mapping(counts.get("last_token_usage")), file.answered_at or file.clock
        tokens = {
            "input_token_count": used.get("input_tokens"),
            "cached_token_count": used.get("cached_input_tokens"),
            "output_token_count": used.get("output_tokens"),
        }
        yield file.event("sse_event", time, time, tokens)

    def _is_new(self, file: _File, *identity: Any) -> bool:
        key = hash((file.family, *identity))
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new


def _call(call: dict[str, Any], output: Any) -> dict[str, Any]:
    failed = False
    match mapping(output):
        case {"output": inner, "metadata": {"exit_code": code}}:  # `apply_patch` and the older shell answer so.
            output, failed = inner, bool(code)
    return {
        "tool_name": call.get("name") or "local_shell",
        "tool_namespace": call.get("namespace"),
        "call_id": call.get("call_id"),
        "arguments": text(first(call, "arguments", "input", "action") or {}),
        "output": text(with_media(*text_and_media(output))),
        "success": not failed,
    }
