"""Gemini CLI. A call's log has no id, and shares only the span of its batch with the call's own span."""

import re

from msgspec.structs import replace

from otel_loop_guard.dialects.coding import gemini_logs
from otel_loop_guard.dialects.coding.fields import fields, without_envelope
from otel_loop_guard.dialects.facts import AgentSpan, Call, Dialect, Fact, Ignored, ModelReply, ProgramHint, Usage
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.dialects.tokens import count
from otel_loop_guard.guard.content import CUT

_PROGRAM = "gemini-cli"
_AGENT_START = "gemini_cli.agent.start"
# Of long output the model gets both ends, and the name of a file that is new each time.
_SAVED_OUTPUT = re.compile(r"\AOutput too large\..*\n")
_SHELL_HEAD = re.compile(r"\A(?:<untrusted_context>\n)?(?:Output: (?:\(empty\))?)?")
_SHELL_TAIL = re.compile(
    r"(?:\n(?:Exit Code: (?P<code>-?\d+)|Signal: \w+|Background PIDs: .*|Process Group PGID: \d+"
    r"|</untrusted_context>)){1,5}\Z"
)


def read(record: Record) -> Fact | None:
    get = record.attributes.get
    if not record.is_log:
        return _read_span(record)
    if record.name == _AGENT_START:
        return AgentSpan(agent=get("agent_name"), session=get("session.id"), run=get("agent_id"))
    if str(get("role")).startswith("utility"):  # The program asks a model to route, to summarise and to repair edits.
        return None
    fact = gemini_logs.read(record, _PROGRAM, _unwrap)
    if type(fact) is not Call:
        return fact
    metadata = fields(get("metadata"))
    result = metadata.get("submittedOutput", fact.result)  # A sub-agent's last call is followed by no request.
    return replace(
        fact, result=result, failed=fact.failed or bool(metadata.get("exitCode")), turn=record.span_id or None
    )


def _read_span(span: Record) -> Fact:
    get = span.attributes.get
    output = get("gen_ai.output.messages")
    if span.name == "llm_call":
        used = Usage(count(get("gen_ai.usage.input_tokens")), None, count(get("gen_ai.usage.output_tokens")))
        # Without the logs, only an answer shows that a prompt is over: a resumed session keeps its prompt's id.
        is_answer = type(output) is str and output.endswith("]") and '"functionCall"' not in output
        fact: Fact = ModelReply(get("gen_ai.request.model"), used, ends_run=is_answer)
        prompt_id = get("gen_ai.prompt.name")
    elif span.name == "tool_call":
        request, tool = fields(get("gen_ai.input.messages")), get("gen_ai.tool.name")
        call = gemini_logs.call(
            tool, request.get("args"), str(get("gen_ai.tool.call_id", "")).removeprefix(f"{tool}__")
        )
        fact = _with_outcome(replace(call, turn=span.parent_id or None), output)
        prompt_id = request.get("prompt_id")
    else:
        return Ignored()
    fact = gemini_logs.in_session(fact, get("gen_ai.conversation.id"), prompt_id, _PROGRAM)
    # The logs take their calls out of this run, and have model calls of their own.
    return replace(fact, run=("spans", fact.run))


def _with_outcome(call: Call, outcome: object) -> Call:
    if type(outcome) is not str:
        return call
    call = replace(call, failed=outcome.startswith('{"status":"error"'))
    match fields(outcome):
        case {"response": {"responseParts": [{"functionResponse": {"response": response}}, *_] as parts}}:
            return gemini_logs.answered(call, response, _unwrap, parts)
    return replace(call, result=CUT)


def _unwrap(call: Call) -> Call:
    if call.tool == gemini_logs.SHELL:
        return without_envelope(call, _SAVED_OUTPUT, _SHELL_TAIL, _SHELL_HEAD)
    return without_envelope(call, _SAVED_OUTPUT)


DIALECT = Dialect(
    "gemini_cli",
    read,
    (),
    ProgramHint('set "logPrompts": true under "telemetry" in Gemini CLI\'s settings.json, and send the guard its logs'),
    scopes=(_PROGRAM,),
    events=(_AGENT_START, *(f"gemini_cli.{name}" for name in gemini_logs.EVENTS)),
)
