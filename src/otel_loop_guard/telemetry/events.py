"""Sends events, as log records on the context of a span."""

from typing import TYPE_CHECKING, Any

from opentelemetry import trace
from opentelemetry.context import Context

from otel_loop_guard.dialects.record import UNNAMED
from otel_loop_guard.guard.decision import Decision
from otel_loop_guard.runs.judging.run import Run
from otel_loop_guard.runs.judging.waste import Source
from otel_loop_guard.telemetry import catalog
from otel_loop_guard.telemetry.catalog import DECISION_EVENT, EVALUATION_EVENT, RUN_EVENT, Event
from otel_loop_guard.telemetry.instruments import SCOPE, VERSION

try:
    from opentelemetry.logs import LoggerProvider, SeverityNumber, get_logger
except ImportError:  # before API 1.46
    if not TYPE_CHECKING:
        from opentelemetry._logs import LoggerProvider, SeverityNumber, get_logger

__all__ = ["Events", "LoggerProvider", "context_of", "decision_attributes", "event_attributes"]


class Events:
    def __init__(self, provider: LoggerProvider | None) -> None:
        self._logger = get_logger(SCOPE, VERSION, provider)

    def decision(self, run: Run, decision: Decision, source: Source, pattern: str | None) -> None:
        attributes = event_attributes(run, decision, source, pattern)
        self._emit(DECISION_EVENT, context_of(run, source), decision.reason or "OK", attributes, not decision.allowed)

    def run(self, run: Run) -> None:
        summary, waste = run.detector.summary(), run.waste
        attributes = _of_run(run) | {
            catalog.OUTCOME: run.outcome,
            "loop_guard.loops": run.loops,
            "loop_guard.total_calls": summary.total_calls,
            "loop_guard.unique_call_signatures": summary.unique_call_signatures,
            "loop_guard.budget_remaining": summary.budget_remaining,
            "loop_guard.wasted.calls": waste.calls,
            "loop_guard.wasted.duration": waste.seconds,
            "loop_guard.wasted.tokens": waste.tokens,
            "loop_guard.wasted.model_duration": waste.model_seconds or None,
            "loop_guard.wasted.cost": waste.cost,
        }
        self._emit(RUN_EVENT, context_of(run), _ending(run), attributes, run.outcome != "recovered")

    def evaluation(self, run: Run) -> None:
        explanation = _ending(run) + (f" {run.loop.decision.reason}" if run.loop else "")
        attributes = _of_run(run) | {
            catalog.OUTCOME: run.outcome,
            "gen_ai.evaluation.name": "loop_guard",
            "gen_ai.evaluation.target": run.info.agent or UNNAMED,
        }
        if run.outcome == "unchecked":
            explanation = "The run could not be judged, since the arguments of its calls were not recorded."
            attributes["error.type"] = "unchecked"
        else:
            attributes["gen_ai.evaluation.score.value"] = 1.0 if run.outcome == "clean" else 0.0
            attributes["gen_ai.evaluation.score.label"] = "pass" if run.outcome == "clean" else "fail"
        attributes["gen_ai.evaluation.explanation"] = explanation
        self._emit(EVALUATION_EVENT, context_of(run), explanation, attributes, warn=False)

    def _emit(self, event: Event, context: Context, body: str, attributes: dict[str, Any], warn: bool) -> None:
        severity = SeverityNumber.WARN if warn else SeverityNumber.INFO
        self._logger.emit(
            event_name=event.name,
            context=context,
            severity_number=severity,
            severity_text=severity.name,
            body=body,
            attributes=_known(attributes),
        )


def event_attributes(run: Run, decision: Decision, source: Source, pattern: str | None) -> dict[str, Any]:
    attributes = _of_run(run) | decision_attributes(decision) | {"loop_guard.pattern": pattern}
    if source.excerpt:
        attributes["gen_ai.tool.call.arguments"] = source.excerpt.arguments
        attributes["gen_ai.tool.call.result"] = source.excerpt.result
    return _known(attributes)


def decision_attributes(decision: Decision) -> dict[str, Any]:
    return _known(
        {
            catalog.AGENT: decision.agent or UNNAMED,
            catalog.TOOL: decision.tool,
            "loop_guard.level": decision.level,
            "loop_guard.evidence": decision.evidence,
            catalog.CODE: decision.code.value,
            catalog.PHASE: decision.phase,
            "loop_guard.allowed": decision.allowed,
            catalog.REASON: decision.reason,
            "loop_guard.suggested_action": decision.suggested_action,
            "loop_guard.suggestion_detail": decision.suggestion_detail,
            "loop_guard.stagnant": decision.stagnant,
            "loop_guard.cycle_length": decision.cycle_length,
        }
    )


def context_of(run: Run, source: Source | None = None) -> Context:
    """Without it a record or an exemplar would point at whatever span is current."""
    flags = trace.TraceFlags(trace.TraceFlags.SAMPLED if run.info.sampled else trace.TraceFlags.DEFAULT)
    place = source or run.info
    trace_id = place.trace_id or run.info.trace_id
    span = trace.NonRecordingSpan(trace.SpanContext(trace_id, place.span_id, is_remote=False, trace_flags=flags))
    return trace.set_span_in_context(span, Context())


def _ending(run: Run) -> str:
    agent, wasted = run.info.agent or UNNAMED, run.waste.calls
    return f"A run of {agent} ended {run.outcome}; {wasted} of its {run.detector.total} calls were wasted."


def _of_run(run: Run) -> dict[str, Any]:
    info = run.info
    return {
        catalog.SERVICE: info.resource.service,
        catalog.AGENT: info.agent or UNNAMED,
        catalog.VERSION: info.resource.version,
        catalog.ENVIRONMENT: info.resource.environment,
        catalog.MODEL: info.model,
        catalog.CONVERSATION: info.conversation,
        catalog.USER: info.user,
    }


def _known(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}
