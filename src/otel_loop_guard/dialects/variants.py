"""Frameworks that follow the GenAI conventions but for a few names, and their own switch for content."""

from typing import NamedTuple

from msgspec.structs import replace

from otel_loop_guard.dialects import genai
from otel_loop_guard.dialects.facts import AgentSpan, Call, Dialect, Fact
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.guard.content import UNKNOWN


class Variant(NamedTuple):
    name: str
    hint: str
    scopes: tuple[str, ...] = ()
    markers: tuple[str, ...] = ()
    """Outside its scopes, a span with one of these attributes is read only if it is a call of a tool or the model."""
    arguments: str = ""
    """This attribute, like `result`, is read where that of the conventions is missing."""
    result: str = ""
    agent: str = ""
    """A span that has this attribute and no operation is one run of the agent that it names."""
    model_operation: str = ""
    paused_by: tuple[str, str] | None = None
    """An agent has stopped for a human if its span has this attribute, and the value begins with this text."""

    def read(self, span: Record) -> Fact | None:
        get = span.attributes.get
        operation = get("gen_ai.operation.name")
        if operation is None and get("gen_ai.tool.name"):  # Early releases write no operation.
            fact: Fact | None = genai.tool_call(span)
        elif operation is None and self.agent in span.attributes:
            return AgentSpan(agent=get(self.agent))
        elif operation == self.model_operation:
            return genai.model_call(span)
        else:
            fact = genai.read(span)
        if type(fact) is AgentSpan and self.paused_by:
            attribute, opening = self.paused_by
            fact = replace(fact, paused=str(get(attribute)).startswith(opening))
        if type(fact) is not Call:
            return fact if span.scope in self.scopes else None
        if fact.args is UNKNOWN:
            fact = replace(fact, args=get(self.arguments, UNKNOWN))
        if fact.result is UNKNOWN:
            fact = replace(fact, result=get(self.result, UNKNOWN))
        return fact


_VARIANTS = (
    Variant(
        "pydantic_ai",
        "pass InstrumentationSettings(include_content=True)",
        scopes=("pydantic-ai",),
        arguments="tool_arguments",
        result="tool_response",
        agent="agent_name",
        paused_by=("final_result", '{"calls":'),
    ),
    Variant("agent_framework", "set ENABLE_SENSITIVE_DATA=true", scopes=("agent_framework",)),
    Variant("vercel_genai", "set recordInputs and recordOutputs to true", scopes=("gen_ai",)),
    Variant(
        "semantic_kernel",
        "set SEMANTICKERNEL_EXPERIMENTAL_GENAI_ENABLE_OTEL_DIAGNOSTICS_SENSITIVE=true",
        scopes=(
            "semantic_kernel.functions.kernel_function",
            "semantic_kernel.utils.telemetry.model_diagnostics.decorators",
        ),
    ),
    Variant(
        "koog",
        "call setVerbose(true) where you install Koog's OpenTelemetry feature",
        scopes=("ai.koog",),
        markers=("input.value", "koog.event.id"),
        arguments="input.value",
        result="output.value",
    ),
    Variant(
        "any-agent",
        "keep any-agent's default callbacks, which record content",
        markers=("gen_ai.tool.args", "gen_ai.output"),
        arguments="gen_ai.tool.args",
        result="gen_ai.output",
        model_operation="call_llm",
    ),
)

DIALECTS = tuple(Dialect(each.name, each.read, each.markers, each.hint, each.scopes) for each in _VARIANTS)
