"""BeeAI, whose OpenInference instrumentation gives the span of each event the kind of the agent or tool it is about.

Its early releases write nothing but such spans, with the event's path in `target`: `tool.search.success` is then
the call. Later ones write ordinary spans, with those of the events as their children.
"""

from otel_loop_guard.dialects.facts import AgentSpan, Call, Dialect, Fact, Ignored, ModelReply
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.dialects.values import usage
from otel_loop_guard.guard.content import UNKNOWN

_FINAL_ANSWER = "final_answer"


def read(span: Record) -> Fact | None:
    get = span.attributes.get
    kind = get("openinference.span.kind")
    if kind is None:
        return None
    if get("beeai.version"):
        return AgentSpan(agent=get("source") or span.name)
    if type(target := get("target")) is str and get("traceId"):
        return _event(span, target)
    if get("metadata.path") and get("metadata.id"):
        return Fact()
    return Ignored() if get("metadata.class_name") and get("tool.name") == _FINAL_ANSWER else None


def _event(span: Record, target: str) -> Fact:
    get = span.attributes.get
    owner, _, event = target.rpartition(".")
    if owner.startswith("tool.") and event in ("success", "error"):
        tool = owner.rpartition(".")[2]
        if tool == _FINAL_ANSWER:
            return Ignored()
        result = get("output.value" if event == "success" else "exception.message", UNKNOWN)
        # All of these spans end with the trace, so their times say nothing of duration or of parallel calls.
        args = get("tool.parameters", UNKNOWN)
        return Call(tool, args, result, failed=event == "error", turn=span.span_id, seconds=0.0)
    if get("openinference.span.kind") == "LLM" and event == "success":
        tokens = usage(span.attributes, "llm.token_count.prompt", "llm.token_count.completion")
        return ModelReply(get("llm.model_name"), tokens, seconds=0.0)
    return Fact()


DIALECT = Dialect(
    "beeai",
    read,
    ("beeai.version", "target", "metadata.path", "metadata.class_name"),
    "unset OPENINFERENCE_HIDE_INPUTS and OPENINFERENCE_HIDE_OUTPUTS",
)
