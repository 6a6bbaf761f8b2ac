"""The files in which Claude Code and Codex save their sessions."""

import json
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.traces import lines

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)
PRICES = "{m = {input = 10, cached_input = 1, cache_write = 20, output = 100}}"
NOT_FOUND = "cat: notes.txt: No such file or directory"


class Claude:
    def __init__(self, session="s1", minute=0, **common):
        self.lines, self.minute = [], minute
        self.common = {"sessionId": session, "version": "2.1.0", "isSidechain": False, **common}

    def add(self, kind, content, more=(), **message):
        time = NOON + timedelta(minutes=self.minute, seconds=len(self.lines))
        ids = {"parentUuid": self.lines[-1]["uuid"] if self.lines else None, "uuid": str(uuid.uuid4())}
        line = {"type": kind, "timestamp": time.isoformat(), "message": {"role": kind, "content": content, **message}}
        self.lines.append({**self.common, **ids, **line, **dict(more)})
        return self

    def prompt(self):
        return self.add("user", "Read my notes.")

    def turn(self, *results, tool="Bash", failed=False):
        """One response, with a call for each result. Only its last line has all the output tokens."""
        used = {"input_tokens": 10, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 70}
        reply, ids = {"id": str(uuid.uuid4()), "model": "m"}, [str(uuid.uuid4()) for _ in results]
        self.add("assistant", [{"type": "text", "text": "Looking."}], usage={**used, "output_tokens": 1}, **reply)
        for call_id in ids:
            args = {"command": "cat notes.txt", "description": call_id} if tool == "Bash" else {}
            use = {"type": "tool_use", "id": call_id, "name": tool, "input": args}
            self.add("assistant", [use], usage={**used, "output_tokens": 20}, **reply)
        for call_id, result in zip(ids, results, strict=True):
            self.add("user", [{"type": "tool_result", "tool_use_id": call_id, "content": result, "is_error": failed}])
        return self

    def repeat(self, times):
        for _ in range(times):
            self.turn(f"Exit code 1\n{NOT_FOUND}", failed=True)
        return self


class Codex:
    def __init__(self, session="s1", minute=0, **about):
        self.lines, self.minute, self.total = [], minute, 0
        self.add("session_meta", id=session, cli_version="0.1.0", **about).add("turn_context", model="m")

    def add(self, kind, **payload):
        time = NOON + timedelta(minutes=self.minute, seconds=len(self.lines))
        self.lines.append({"timestamp": time.isoformat(), "type": kind, "payload": payload})
        return self

    def prompt(self):
        return self.add("event_msg", type="user_message", message="Read my notes.")

    def turn(self, *outputs, counts_first=True, **call):
        call = call or {"type": "function_call", "name": "exec_command", "arguments": '{"cmd":"cat notes.txt"}'}
        ids = [str(uuid.uuid4()) for _ in outputs]
        for call_id in ids:
            self.add("response_item", call_id=call_id, **call)
        self.total += 1000
        used = {"input_tokens": 980, "cached_input_tokens": 900, "output_tokens": 20}
        counts = {"total_token_usage": {"total_tokens": self.total}, "last_token_usage": used}
        if counts_first:
            self.add("event_msg", type="token_count", info=counts)
        for call_id, output in zip(ids, outputs, strict=True):
            self.add("response_item", type=f"{call['type']}_output", call_id=call_id, output=output)
        return self.add("event_msg", type="token_count", info=counts)

    def repeat(self, times, **options):
        for _ in range(times):
            header = f"Chunk ID: {uuid.uuid4().hex[:6]}\nWall time: 0.1 seconds\nProcess exited with code 1\nOutput:\n"
            self.turn(header + NOT_FOUND, **options)
        return self

    def fork(self, session, **about):
        child = Codex(session, self.minute + 10, forked_from_id=self.lines[0]["payload"]["id"], **about)
        for line in self.lines:
            child.add(line["type"], **line["payload"])
        child.total = self.total
        return child


@pytest.fixture
def report(cli, tmp_path):
    def audited(*sessions):
        for number, session in enumerate(sessions):
            (tmp_path / f"{number}.jsonl").write_text(lines(session.lines))
        return cli(".", "--format", "json", "--all-runs", "--prices", PRICES).json

    return audited


def runs(report):
    return sorted((run["agent"], run["tool_calls"], len(run["loops"])) for run in report["runs"])


@pytest.mark.parametrize(
    ("session", "dollars"),
    [
        (Claude().prompt().repeat(5), 0.0044),
        (Codex().prompt().repeat(5), 0.0037),
        (Codex().prompt().repeat(5, counts_first=False), 0.0037),
    ],
)
def test_a_loop_has_its_tokens_and_money(report, session, dollars):
    found = report(session)
    [run] = found["runs"]
    [loop] = run["loops"]
    assert (run["conversation_id"], run["model"], found["warnings"]) == ("s1", "m", [])
    assert (loop["code"], loop["evidence"], loop["wasted_calls"]) == ("ERROR_LOOP", "exact", 4)
    assert (loop["wasted_tokens"], loop["wasted_cost"]) == (4000, pytest.approx(4 * dollars))


@pytest.mark.parametrize(("program", "agent"), [(Claude, "claude-code"), (Codex, "codex")])
def test_each_prompt_is_a_run_and_a_batch_one_turn(report, program, agent):
    session = program().prompt().repeat(2).prompt().repeat(2).prompt().turn(*["Nothing yet."] * 4)
    assert runs(report(session)) == [(agent, 2, 0), (agent, 2, 0), (agent, 4, 0)]


@pytest.mark.parametrize("flag", ["isMeta", "isCompactSummary"])
def test_what_claude_code_writes_in_the_users_role_is_no_prompt(report, flag):
    session = Claude().prompt().repeat(2).add("user", "Go on.", {flag: True}).repeat(2)
    assert runs(report(session)) == [("claude-code", 4, 1)]


def test_claude_codes_sub_agents_are_apart_in_files_of_their_own_or_in_one(report):
    main, subagents = Claude().prompt().repeat(2), [Claude(isSidechain=True).prompt().repeat(2) for _ in range(2)]
    main.lines += [line for pair in zip(*(each.lines for each in subagents), strict=True) for line in pair]
    own_file = Claude(isSidechain=True, agentId="a1").prompt().repeat(4)
    apart = [("claude-code", 2, 0), *[("claude-code-subagent", 2, 0)] * 2, ("claude-code-subagent", 4, 1)]
    assert runs(report(main, own_file)) == apart


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("new_ids", [False, True])
def test_a_fork_of_claude_code_counts_once_even_from_the_middle_of_a_run(report, order, new_ids):
    original, fork = Claude().prompt().repeat(5), Claude("s2", minute=10)
    for line in original.lines[:7]:
        copied = {"uuid": f"new-{line['uuid']}", "forkedFrom": {"messageUuid": line["uuid"]}} if new_ids else {}
        fork.lines.append(line | copied | {"sessionId": "s2"})
    found = report(*[original, fork.prompt().repeat(1)][::order])
    assert runs(found) == [("claude-code", 1, 0), ("claude-code", 5, 1)]
    assert found["summary"]["wasted_tokens"] == 4000


def test_a_fork_and_a_sub_agent_of_codex_count_once(report):
    original = Codex().prompt().repeat(5)
    fork = original.fork("s2").prompt().repeat(1)
    subagent = fork.fork("s3", source={"subagent": {"thread_spawn": {}}}).prompt().repeat(2)
    backwards = report(subagent, fork, original)["summary"]
    assert (backwards["tool_calls"], backwards["loops"]) == (8, 1)
    found = report(original, fork, subagent)
    assert runs(found) == [("codex", 1, 0), ("codex", 5, 1), ("codex-subagent", 2, 0)]
    assert found["summary"]["wasted_tokens"] == 4000


@pytest.mark.parametrize(("pictures", "loops"), [("abcde", 0), ("aaaaa", 1)])
def test_screenshots_are_compared(report, pictures, loops):
    session = Claude().prompt()
    for picture in pictures:
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": picture * 400}}
        session.turn([{"type": "text", "text": "Took a screenshot."}, image], tool="mcp__browser__screenshot")
    assert runs(report(session)) == [("claude-code", 5, loops)]


@pytest.mark.parametrize(("tool", "evidence"), [("exec_command", ["exact"]), ("write_stdin", [])])
def test_a_script_of_codex_is_a_call_or_a_wait(report, tool, evidence):
    session = Codex().prompt()
    for number in range(6):
        printed = json.dumps({"chunk_id": f"{number}a", "wall_time_seconds": number, "output": ""}, separators=",:")
        parts = [
            {"type": "input_text", "text": text}
            for text in ("Script completed\nWall time 1.0 seconds\nOutput:\n", printed)
        ]
        session.turn(parts, type="custom_tool_call", name="exec", input=f"text(await tools.{tool}({{}}))")
    [run] = report(session)["runs"]
    assert (run["tool_calls"], [loop["evidence"] for loop in run["loops"]]) == (6, evidence)


def test_other_files_are_passed_over_in_one_line(cli, tmp_path):
    notes = [{"type": "summary", "leafUuid": "a"}, {"type": "custom-title", "sessionId": "s1"}]
    (tmp_path / "session.jsonl").write_text(lines([*notes, *Claude().prompt().repeat(1).lines]))
    others = {
        "a.md": "# Notes",
        "b.json": '{"agentType": "Plan"}',
        "c.txt": '{\n  "name": "cut',
        "d.jsonl": lines(notes),
    }
    for name, content in others.items():
        (tmp_path / name).write_text(content)
    printed = cli(".").out
    assert printed.startswith("No loops found")
    assert printed.count("Warning") == 1
    assert "Skipped 4 files in which there is no session and no span, such as a.md." in printed


@pytest.mark.parametrize("program", [Claude, Codex])
def test_a_damaged_line_is_named_and_the_rest_is_read(audit, program):
    session = program().prompt().repeat(5)
    session.lines[-1]["timestamp"] = "yesterday"
    found = audit(lines(session.lines)).json
    assert [(warning["kind"], warning["line"]) for warning in found["warnings"]] == [
        ("skipped_record", len(session.lines))
    ]
    assert found["summary"]["loops"] == 1
