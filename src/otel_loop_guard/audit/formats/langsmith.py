"""LangSmith's runs, from its API or its SDK, as the spans that OpenInference would have written for them."""

from typing import Any

from otel_loop_guard.audit.formats.fields import add_record, first, iso_time, mapping, present, text, text_id
from otel_loop_guard.dialects.openinference import LANGSMITH
from otel_loop_guard.dialects.record import Record, resource_of
from otel_loop_guard.otlp.batch import Batch
from otel_loop_guard.otlp.from_json import BadField


def is_run(item: dict[str, Any]) -> bool:
    return type(item.get("id")) is str and ("run_type" in item or "dotted_order" in item)


class Runs:
    """The SDK may write a run's start and its end apart, so a run is held until both are there."""

    def __init__(self) -> None:
        self._held: dict[str, dict[str, Any]] = {}
        self._traces_with_inputs: set[str] = set()

    def add(self, batch: Batch, part: dict[str, Any]) -> None:
        run = self._held.pop(part["id"], {}) | present(part)
        if run.get("inputs"):
            self._traces_with_inputs.add(str(run.get("trace_id")))
        if run.get("run_type") and run.get("end_time") and self._shows_inputs(run):
            add_record(batch, _span, run, True)
        else:
            self._held[run["id"]] = run
        for child in children if type(children := part.get("child_runs")) is list else ():
            if type(child) is dict and is_run(child):
                self.add(batch, child)

    def finish(self, batch: Batch) -> None:
        for run in self._held.values():
            add_record(batch, _span, run, self._shows_inputs(run))
        self._held.clear()

    def _shows_inputs(self, run: dict[str, Any]) -> bool:
        """`{}` means hidden inputs or a tool without arguments. Inputs are hidden if no run of the trace has any."""
        return str(run.get("trace_id")) in self._traces_with_inputs


def _span(run: dict[str, Any], shows_inputs: bool) -> Record:
    kind, name, extra = run["run_type"].upper(), str(run.get("name") or ""), mapping(run.get("extra"))
    metadata = mapping(extra.get("metadata")) | mapping(run.get("metadata"))
    attributes = {
        "openinference.span.kind": kind,
        "metadata": text(metadata),
        "session.id": first(metadata, "thread_id", "session_id", "conversation_id") or run.get("thread_id"),
        "user.id": metadata.get("user_id"),
    }
    parent = run.get("parent_run_id") or (run.get("parent_run_ids") or [None])[-1]
    if kind == "TOOL" and not parent and run["id"] != run["trace_id"]:
        raise BadField("a tool's run names no parent; export `parent_run_id` or `parent_run_ids` too")
    if kind == "TOOL":
        args = text(run.get("inputs") or {}) if shows_inputs else "[hidden]"
        attributes |= {"tool.name": name, "tool.id": extra.get("tool_call_id"), "input.value": args}
        attributes["output.value"] = _result(run.get("outputs"))
    elif kind == "LLM":
        attributes |= _model_call(run, metadata)
    project = run.get("session_name") or first(metadata, "LANGSMITH_PROJECT", "LANGCHAIN_PROJECT")
    return Record(
        text_id(run["trace_id"], 16),
        text_id(run["id"], 8),
        text_id(parent, 8),
        name,
        iso_time(run["start_time"], "start_time"),
        iso_time(first(run, "end_time", "start_time"), "end_time"),
        present(attributes),
        resource_of({"service.name": project, "service.version": metadata.get("revision_id")}),
        LANGSMITH,
        str(run["error"]) if run.get("error") else None,
    )


def _result(outputs: Any) -> str | None:
    """LangChain's tools give a `ToolMessage`, which is written as its fields or as a call of its constructor."""
    output = mapping(outputs).get("output", outputs or None)
    message = output.get("kwargs", output) if type(output) is dict else None
    return text({"type": "tool", "data": message} if "tool_call_id" in mapping(message) else output)


def _model_call(run: dict[str, Any], metadata: dict[str, Any]) -> dict[str, Any]:
    """The server adds up the tokens. What the SDK writes has them only in the model's answer."""
    outputs = mapping(run.get("outputs"))
    match outputs:
        case {"generations": [[{"message": {"kwargs": {"usage_metadata": dict(used)}}}, *_], *_]}:
            pass
        case _:
            used = mapping(outputs.get("usage_metadata") or metadata.get("usage_metadata"))
    details = mapping(used.get("input_token_details") or run.get("prompt_token_details"))
    details = mapping(details.get("raw")) or details
    return {
        "input.value": text(run.get("inputs") or None),
        "output.value": text(outputs or None),
        "llm.model_name": metadata.get("ls_model_name"),
        "llm.provider": metadata.get("ls_provider"),
        "llm.token_count.prompt": run.get("prompt_tokens") or used.get("input_tokens"),
        "llm.token_count.completion": run.get("completion_tokens") or used.get("output_tokens"),
        "llm.token_count.prompt_details.cache_read": details.get("cache_read"),
        "llm.token_count.prompt_details.cache_write": details.get("cache_creation"),
        "llm.cost.total": run.get("total_cost"),
    }
