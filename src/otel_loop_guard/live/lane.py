"""The processor's quick way with the commonest span: one more call of a known run, in the plain GenAI conventions.

It goes from the SDK's span to the run in one step, which saves over a tenth of the cost. Whatever is unusual is left to
the dialects and the tracker, and they would make the same of what is not.
"""

from collections.abc import Sequence
from operator import itemgetter
from time import monotonic
from typing import Any

from opentelemetry.trace import StatusCode

from otel_loop_guard.dialects import genai
from otel_loop_guard.dialects.reading import Kind
from otel_loop_guard.guard.digests import recorded_call
from otel_loop_guard.guard.options import ToolPolicy
from otel_loop_guard.runs.facts import FactReader, Facts
from otel_loop_guard.runs.tracker import TracedRun, Tracker
from otel_loop_guard.telemetry.gate import Gate
from otel_loop_guard.telemetry.reporter import Notice, Reporter

_MOST_TOOLS = 1024
_ERROR = StatusCode.ERROR
_WHOLE = Facts(Kind.TOOL)
_content = itemgetter(*genai.CONTENT)


class Lane:
    def __init__(self, reader: FactReader, tracker: Tracker, gate: Gate, reporter: Reporter) -> None:
        self._reader, self._policy = reader, reader.policy
        self._known: dict[tuple[str, str], tuple[int, ToolPolicy]] = {}
        self._is_plain = reader.unusual_markers.isdisjoint
        self._tracker, self._gate, self._reporter = tracker, gate, reporter

    def take(self, span: Any, span_id: int, run: TracedRun) -> Sequence[Notice] | None:
        """What there is to send, or `None` if the span must go the long way.

        It has no open sibling. So if one instrumentation has written all of its trace, it has no twin.
        """
        attributes = span._attributes._dict
        if attributes.get("gen_ai.operation.name") != "execute_tool" or not self._is_plain(attributes):
            return None
        try:
            tool, args, result = _content(attributes)
            scope = span._instrumentation_scope._name
            source, options = self._known.get((scope, tool)) or self._learn(scope, tool)
        except (KeyError, TypeError):
            return None
        if (
            source != run.twins.only_source
            or span._status._status_code is _ERROR
            or span._limits.max_span_attribute_length is not None
            or self._tracker.find_claim
        ):
            return None
        call = recorded_call(self._policy, options, args, result, False)
        facts = _WHOLE if call.key and call.result else Facts(Kind.TOOL, switch=genai.switch_for(scope))

        gate, reporter = self._gate, self._reporter
        with gate.lock:  # `Gate.do` spelt out, since passing the arguments through it costs a twentieth of a span
            if gate.busy:
                return None
            try:
                gate.busy = True
                self._tracker.judge(run, call, facts, span_id, span._start_time, span._end_time, monotonic())
            finally:
                gate.busy = False
            return reporter.take_outbox() if reporter.outbox else ()

    def _learn(self, scope: str, tool: str) -> tuple[int, ToolPolicy]:
        """The source of such spans, and their options. Raises `KeyError` if they are not for the lane."""
        options, source = self._reader.options_for(tool), self._reader.genai_source(scope)
        if options is None or options.name != tool or source is None:
            raise KeyError
        if len(self._known) >= _MOST_TOOLS:
            self._known.clear()
        return self._known.setdefault((scope, tool), (source, options))
