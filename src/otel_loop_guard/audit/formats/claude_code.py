"""Claude Code's session files, under `~/.claude/projects`, as the log records that its dialect reads.

Each line names the line before it. A resumed or forked session begins with a copy of earlier lines, ids included.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from otel_loop_guard.audit.formats.fields import first, iso_time, mapping
from otel_loop_guard.dialects.coding.claude import FILE_CALL, FILE_SCOPE
from otel_loop_guard.dialects.record import Record, resource_of

_OWNERS = ("sessionId", "leafUuid", "isSnapshotUpdate")


def is_line(item: dict[str, Any]) -> bool:
    """Besides messages there are lines for titles, summaries, snapshots of files and much else."""
    is_note = "message" not in item and not item.keys().isdisjoint(_OWNERS)
    return "type" in item and (is_note or "parentUuid" in item)


@dataclass(slots=True, eq=False)
class _Run:
    """The work of one agent for one prompt."""

    attributes: dict[str, Any]
    asked_at: int
    """The model was last given a prompt or a result at this time."""
    unanswered: dict[str, tuple[dict[str, Any], Any, int]] = field(default_factory=dict)
    """Each call that has no result yet is listed by its id, with the id of its response and its time."""


class Sessions:
    def __init__(self) -> None:
        self._run_of_line: dict[int, _Run] = {}
        """This has every line of every file so far, by a hash of its id."""
        self._latest: dict[Any, _Run] = {}
        self._responses: dict[tuple[_Run, Any], Record] = {}
        """Each block of a response is a line, and only the last has all its tokens. So they wait for the file's end."""

    def read(self, line: dict[str, Any]) -> Iterator[Record]:
        if "uuid" not in line:
            return
        agent = line.get("sessionId"), line.get("isSidechain"), line.get("agentId")
        original = mapping(line.get("forkedFrom")).get("messageUuid") or line["uuid"]
        if run := self._run_of_line.get(hash(line["uuid"])) or self._run_of_line.get(hash(original)):
            self._run_of_line[hash(line["uuid"])] = self._latest[agent] = run
            return
        time = iso_time(line.get("timestamp"), "timestamp")
        run = self._run_of_line.get(hash(first(line, "parentUuid", "logicalParentUuid"))) or self._latest.get(agent)
        is_prompt = _is_prompt(line)
        if is_prompt or run is None or bool(line.get("isSidechain")) != ("agent_id" in run.attributes):
            run = _Run(_whose(line), time)
        self._run_of_line[hash(line["uuid"])] = self._run_of_line[hash(original)] = self._latest[agent] = run
        if is_prompt and not line.get("isSidechain"):
            yield _event("user_prompt", line, run, time, time, {})
        elif line["type"] == "assistant":
            self._add_response(line, run, time)
        elif line["type"] == "user":
            yield from _calls(line, run, time)

    def end_file(self) -> list[Record]:
        responses, self._responses = self._responses, {}
        self._latest.clear()
        return list(responses.values())

    def _add_response(self, line: dict[str, Any], run: _Run, time: int) -> None:
        message = line["message"]
        response_id = line.get("requestId") or message.get("id") or line["uuid"]
        for use in _blocks(line, "tool_use"):
            run.unanswered[use["id"]] = use, response_id, time
        if message.get("model") == "<synthetic>":  # The program wrote this itself, to show an error.
            return
        used, earlier = mapping(message.get("usage")), self._responses.get((run, response_id))
        figures = {
            "model": message.get("model"),
            "request_id": response_id,
            "input_tokens": used.get("input_tokens"),
            "output_tokens": used.get("output_tokens"),
            "cache_read_tokens": used.get("cache_read_input_tokens"),
            "cache_creation_tokens": used.get("cache_creation_input_tokens"),
            "cache_creation_1h_tokens": mapping(used.get("cache_creation")).get("ephemeral_1h_input_tokens"),
        }
        start = earlier.start if earlier else run.asked_at
        self._responses[run, response_id] = _event("api_request", line, run, start, time, figures)


def _is_prompt(line: dict[str, Any]) -> bool:
    """The program also writes in the user's role: results, reminders, and the summary of a long conversation."""
    return line["type"] == "user" and not (first(line, "isMeta", "isCompactSummary") or _blocks(line, "tool_result"))


def _whose(line: dict[str, Any]) -> dict[str, Any]:
    attributes = {"session.id": line.get("sessionId"), "prompt.id": line["uuid"]}
    if line.get("isSidechain"):
        attributes |= {"agent_id": line.get("agentId") or line["uuid"], "agent.name": "claude-code-subagent"}
    return attributes


def _blocks(line: dict[str, Any], kind: str) -> list[dict[str, Any]]:
    content = line["message"].get("content")
    return [block for block in content if block.get("type") == kind] if type(content) is list else []


def _calls(line: dict[str, Any], run: _Run, time: int) -> Iterator[Record]:
    for result in _blocks(line, "tool_result"):
        use, response_id, start = run.unanswered.pop(result["tool_use_id"], (None, None, 0))
        run.asked_at = time
        if use is not None:
            call = {"name": use["name"], "id": use["id"], "input": use["input"]}
            yield _event(FILE_CALL, line, run, start, time, {"use": call, "result": result, "request_id": response_id})


def _event(name: str, line: dict[str, Any], run: _Run, start: int, end: int, attributes: dict[str, Any]) -> Record:
    resource = resource_of({"service.name": "claude-code", "service.version": line.get("version")})
    return Record(0, 0, 0, name, min(start, end), end, run.attributes | attributes, resource, FILE_SCOPE, is_log=True)
