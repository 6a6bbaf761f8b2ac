"""Qwen Code. Its logs are Gemini CLI's, with ids. Its spans follow the GenAI conventions, and hold no error's text."""

import re

from msgspec.structs import replace

from otel_loop_guard.dialects.coding import gemini_logs
from otel_loop_guard.dialects.coding.fields import without_envelope
from otel_loop_guard.dialects.facts import Call, Dialect, Fact, Ignored, ModelReply, ProgramHint
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.dialects.values import usage

_PROGRAM = "qwen-code"
# Of long output the model gets both ends, and the name of a file that is new each time.
_SAVED_OUTPUT = re.compile(r"\ATool output was too large.*?\nTruncated part of the output:\n", re.DOTALL)
_SHELL_HEAD = re.compile(r"\ACommand: .*?\nDirectory: [^\n]*\nOutput: (?:\(empty\))?", re.DOTALL)
# A command may print such lines itself, so only the last count.
_SHELL_TAIL = re.compile(
    r"(?:\nError: \(none\))?\nExit Code: (?P<code>\S+)\nSignal: .*(?:\nBackground PIDs: .*)?\nProcess Group PGID: "
    r"(?s:(?!\nProcess Group PGID: ).)*\Z"
)


def read(record: Record) -> Fact | None:
    if record.is_log:
        return gemini_logs.read(record, _PROGRAM, _unwrap)
    get = record.attributes.get
    if record.name == "qwen-code.tool":
        call = gemini_logs.call(get("gen_ai.tool.name"), get("gen_ai.tool.call.arguments"), get("gen_ai.tool.call.id"))
        call = replace(call, failed=record.error is not None)
        fact: Fact = gemini_logs.answered(call, get("gen_ai.tool.call.result"), _unwrap)
    elif record.name == "qwen-code.llm_request":
        names = ("input_tokens", "output_tokens", "cache_read.input_tokens")
        used = usage(record.attributes, *(f"gen_ai.usage.{name}" for name in names))
        fact = ModelReply(get("gen_ai.request.model"), used, response_id=get("gen_ai.response.id"))
    else:
        return Ignored()
    session, run = get("session.id"), record.parent_id  # The parent is the span of the prompt or of the sub-agent.
    return replace(fact, session=session, conversation=session, run=run, agent=get("gen_ai.agent.name"))


def _unwrap(call: Call) -> Call:
    if call.tool == gemini_logs.SHELL:
        return without_envelope(call, _SAVED_OUTPUT, _SHELL_HEAD, _SHELL_TAIL)
    return without_envelope(call, _SAVED_OUTPUT)


DIALECT = Dialect(
    "qwen_code",
    read,
    (),
    ProgramHint('set "logPrompts": true under "telemetry" in Qwen Code\'s settings.json, and send the guard its logs'),
    scopes=(_PROGRAM,),
    events=tuple(f"{_PROGRAM}.{name}" for name in gemini_logs.EVENTS),
)
