"""MLflow Tracing, in which every attribute is JSON text."""

from otel_loop_guard.dialects.reading import Dialect, Kind, Reading, SpanView, tokens
from otel_loop_guard.guard.content import UNKNOWN, parse


def read(span: SpanView) -> Reading | None:
    get = span.attributes.get
    kind = parse(get("mlflow.spanType"))
    if kind == "TOOL":
        return Reading(Kind.TOOL, span.name, get("mlflow.spanInputs", UNKNOWN), get("mlflow.spanOutputs", UNKNOWN))
    if kind == "AGENT":
        return Reading(Kind.AGENT, agent=span.name)
    if kind in ("CHAT_MODEL", "LLM"):
        return Reading(Kind.MODEL, tokens=tokens(get("mlflow.chat.tokenUsage"), "input_tokens", "output_tokens"))
    return None


DIALECT = Dialect("mlflow", read, ("mlflow.spanType",), "leave tool spans out of your MLflow masking hook")
