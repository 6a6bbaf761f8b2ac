"""Strands Agents: GenAI attributes, with content in span events unless the latest conventions are opted into."""

from msgspec.structs import replace

from otel_loop_guard.dialects import genai
from otel_loop_guard.dialects.facts import AgentSpan, Call, Dialect, Fact, Handoff, ModelInput, ModelReply
from otel_loop_guard.dialects.messages import outputs
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.dialects.values import event, unwrap
from otel_loop_guard.guard.content import UNKNOWN


def read(span: Record) -> Fact | None:
    if span.attributes.get("gen_ai.operation.name") in ("invoke_swarm", "invoke_graph"):
        return AgentSpan(agent=span.name.removeprefix("invoke_"))
    fact = genai.read(span)
    if type(fact) is ModelReply:
        return _model(fact, span)
    return _tool(fact, span) if type(fact) is Call else fact


def _tool(call: Call, span: Record) -> Call | Handoff:
    args = event(span, "gen_ai.tool.message").get("content", UNKNOWN) if call.args is UNKNOWN else call.args
    result = event(span, "gen_ai.choice").get("message", UNKNOWN) if call.result is UNKNOWN else call.result
    failed = call.failed or span.attributes.get("gen_ai.tool.status") == "error"
    if call.tool == "handoff_to_agent" and not failed:
        return Handoff(call.tool, call.call_id, args, agent=call.agent)
    blocks = unwrap(result)
    if type(blocks) is list and len(blocks) == 1:
        result = unwrap(blocks[0], "text")
    return replace(call, args=args, result=result, failed=failed)


def _model(reply: ModelReply, span: Record) -> ModelReply:
    output = reply.output
    if not output.requested and (blocks := event(span, "gen_ai.choice").get("message")):
        output = outputs.from_response([{"role": "assistant", "content": unwrap(blocks)}], otherwise=output)
    read_input = reply.read_input if "gen_ai.input.messages" in span.attributes else _task
    return replace(reply, output=output, read_input=read_input)


def _task(span: Record) -> ModelInput:
    """A swarm writes its growing list of turns into each prompt, so there the handoff's message is the task."""
    asked = event(span, "gen_ai.user.message").get("content")
    is_task = type(asked) is str and "swarm coordination tools" not in asked
    return ModelInput(task=hash(asked) if is_task else 0)


DIALECT = Dialect(
    "strands",
    read,
    ("gen_ai.event.start_time", "gen_ai.tool.status"),
    "remove gen_ai_unredacted_attributes= from OTEL_SEMCONV_STABILITY_OPT_IN",
)
