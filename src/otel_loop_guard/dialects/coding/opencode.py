"""opencode. Each call has a span of its own and, with content on, one of the Vercel AI SDK. A prompt is one trace."""

import re

from msgspec.structs import replace

from otel_loop_guard.dialects.coding.fields import arguments, fields, seconds, text, user_id
from otel_loop_guard.dialects.facts import Call, Dialect, Fact, Ignored, ModelReply
from otel_loop_guard.dialects.record import Attributes, Record
from otel_loop_guard.dialects.values import event, usage

_PROGRAM = "opencode"
_NARRATED = ("bash", "task")
_TASK_ID = re.compile(r'\A<task id="[^"]*"')


def read(span: Record) -> Fact | None:
    if span.scope != _PROGRAM:
        return None
    get = span.attributes.get
    operation = get("ai.operationId")
    if span.name == "Tool.execute":
        fact: Fact = Call(get("tool.name"), call_id=get("tool.call_id"), turn=get("message.id"))
    elif operation == "ai.toolCall":
        fact = _call(span.attributes)
    elif operation == "ai.streamText.doStream":
        fact = _response(span.attributes)
    else:  # `ai.streamText` is no agent here: it wraps a single model call.
        return Ignored() if operation else None
    if type(fact) is Call:
        fact = replace(fact, partial=True, agent=_PROGRAM)
        if span.error is not None:
            error = event(span, "exception").get("exception.message") or span.error or None
            fact = replace(fact, failed=True, result=text(error))
    session = get("session.id")  # A sub-agent has a session of its own.
    return replace(fact, session=session, conversation=session, run=span.trace_id)


def _call(attributes: Attributes) -> Call:
    get = attributes.get
    tool, envelope = get("ai.toolCall.name"), fields(get("ai.toolCall.result"))
    args = arguments(get("ai.toolCall.args"), "description" if tool in _NARRATED else None)
    metadata, result = fields(envelope.get("metadata")), text(envelope.get("output", get("ai.toolCall.result")))
    if type(result) is str:
        # A sub-agent's session, and the file that holds a long output, have a new name each time.
        result = _TASK_ID.sub("<task", result).replace(str(metadata.get("outputPath", "")), "")
    failed = bool(metadata.get("exit")) or tool == "invalid"  # That tool stands in for any that does not exist.
    return Call(tool, args, result, get("ai.toolCall.id"), failed=failed)


def _response(attributes: Attributes) -> ModelReply:
    get = attributes.get
    used = usage(attributes, "ai.usage.inputTokens", "ai.usage.outputTokens", "ai.usage.cachedInputTokens")
    return ModelReply(
        agent="opencode-subagent" if get("ai.request.headers.x-parent-session-id") else _PROGRAM,
        model=get("gen_ai.request.model"),
        usage=used,
        user=user_id(get("ai.telemetry.metadata.userId")),
        seconds=seconds(get("ai.response.msToFirstChunk")),  # The span itself lasts until the tools have finished.
    )


DIALECT = Dialect(
    _PROGRAM,
    read,
    ("tool.call_id",),
    'set "experimental": {"openTelemetry": true} in opencode.json',
    scopes=(_PROGRAM,),
)
