"""Plays scenarios under `opentelemetry-instrument`, and sets what was found live beside what `audit` finds."""

import base64
import json
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from google.protobuf.json_format import MessageToDict

from tests.dialects.recordings import audit
from tests.frameworks.launch import launch
from tests.support.receiver import Receiver, attributes


class Loop(NamedTuple):
    agent: str
    code: str
    tool: str


@dataclass
class Verdict:
    calls: Counter = field(default_factory=Counter)
    """By agent."""
    loops: list = field(default_factory=list)
    wasted_calls: int = 0
    wasted_tokens: int = 0


class Played:
    """`live` and `audited` hold a `Verdict` for each scenario."""

    def __init__(self, program, scenarios, folder, **options):
        with Receiver() as self.receiver:
            process = launch(program, *scenarios, receiver=self.receiver, OTEL_LOOP_GUARD_EVENTS="all", **options)
        self.log = process.stderr
        periods = [json.loads(line) for line in process.stdout.splitlines() if line.startswith('{"scenario"')]
        self._scenario_of = {
            span.trace_id.hex(): period["scenario"]
            for span in self.receiver.spans()
            for period in periods
            if period["began"] <= span.start_time_unix_nano <= period["ended"]
        }
        trace_file = folder / "traces.jsonl"
        trace_file.write_text("".join(_as_json(request) + "\n" for request in self.receiver.requests["traces"]))
        self.report = audit(trace_file)
        self.live = {scenario: Verdict() for scenario in scenarios}
        self.audited = {scenario: Verdict() for scenario in scenarios}
        self._read_events()
        self._read_report()

    def _read_events(self):
        for record in self.receiver.events("loop_guard.decision"):
            verdict, event = self.live[self._scenario_of[record.trace_id.hex()]], attributes(record)
            agent = event["gen_ai.agent.name"]
            verdict.calls[agent] += event["loop_guard.phase"] == "before"
            if "loop_guard.pattern" in event:
                verdict.loops.append(Loop(agent, event["loop_guard.code"], event["gen_ai.tool.name"]))
        for record in self.receiver.events("loop_guard.run"):
            verdict, event = self.live[self._scenario_of[record.trace_id.hex()]], attributes(record)
            verdict.wasted_calls += event["loop_guard.wasted.calls"]
            verdict.wasted_tokens += event["loop_guard.wasted.tokens"]

    def _read_report(self):
        for run in self.report["runs"]:
            verdict = self.audited[self._scenario_of[run["trace_id"]]]
            verdict.calls[run["agent"]] += run["tool_calls"]
            for loop in run["loops"]:
                verdict.loops.append(Loop(run["agent"], loop["code"], loop["tool"]))
                verdict.wasted_calls += loop["wasted_calls"]
                verdict.wasted_tokens += loop["wasted_tokens"]


def _as_json(request):
    """OTLP/JSON, which differs from protobuf's own in having hex ids."""
    document = MessageToDict(request, use_integers_for_enums=True)
    for resource in document["resourceSpans"]:
        for scope in resource["scopeSpans"]:
            for span in scope["spans"]:
                for key in span.keys() & {"traceId", "spanId", "parentSpanId"}:
                    span[key] = base64.b64decode(span[key]).hex()
    return json.dumps(document)
