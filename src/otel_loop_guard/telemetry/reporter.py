"""Maps what happens in runs onto metrics, events, logging, the webhook and the user's callback."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol

from opentelemetry import metrics
from opentelemetry.metrics import MeterProvider

from otel_loop_guard.dialects.facts import Usage
from otel_loop_guard.dialects.record import UNKNOWN_SERVICE, UNNAMED, clean_name
from otel_loop_guard.guard.decision import Code, Decision
from otel_loop_guard.guard.loop_guard import check_callback
from otel_loop_guard.runs import events
from otel_loop_guard.runs.judging.run import Run
from otel_loop_guard.runs.judging.waste import Source
from otel_loop_guard.runs.upkeep.table import RunTable
from otel_loop_guard.telemetry import prices, sdk_internals, signs_of_life
from otel_loop_guard.telemetry.blindness import Blindness
from otel_loop_guard.telemetry.delivery import Sender
from otel_loop_guard.telemetry.events import Events, LoggerProvider, context_of, event_attributes
from otel_loop_guard.telemetry.gauges import owner_of
from otel_loop_guard.telemetry.instruments import instruments_for
from otel_loop_guard.telemetry.log import LimitedLog, logger
from otel_loop_guard.telemetry.webhook import channel, messages

_OK = Code.OK.value
_LONGEST_QUOTE = 200
_MOST_SERVICES_LOGGED = 100
_OVERFLOW_WARNING = (
    'The metric %s is near its cap of %d series, so further names are counted under "_other". '
    "To keep them apart, raise max_series."
)


class ReporterSettings(Protocol):
    all_events: bool
    max_series: int
    trace_url: str | None
    webhook_url: str | None
    evaluations: bool
    prices: Mapping[str, Mapping[str, float]]


class Reporter(Sender):
    """Counts at once, and leaves the rest in the outbox.

    When an enforcer and a processor see the same calls, the enforcer counts them, since it always has their content.
    The processor adds only the model calls that were wasted.
    """

    def __init__(
        self,
        settings: ReporterSettings,
        meter_provider: MeterProvider | None,
        logger_provider: LoggerProvider | None,
        on_decision: Callable[[Decision], object] | None = None,
        reads_records: bool = True,
    ) -> None:
        check_callback("on_decision", on_decision)
        super().__init__()
        self._settings = settings
        self.partner: ReporterSettings | None = None
        """For an enforcer, the settings of the processor beside it, whose `webhook_url` and `trace_url` it uses."""
        self._on_decision = on_decision
        self._reads_records = reads_records
        self._table: RunTable[Any] | None = None
        self.connect(meter_provider, logger_provider)
        self.reconfigure(settings)
        self._loop_log = LimitedLog(20, "loops")
        self._blindness = Blindness()
        self._services_seen: set[str] = set()

    def reconfigure(self, settings: ReporterSettings) -> None:
        """Takes new settings into use. Counts and open runs stay as they are."""
        self._settings = settings
        prices.load_tables()
        if self._reads_records:  # An enforcer leaves the cap to a processor.
            self.instruments.cap.max_series = settings.max_series

    def connect(self, meter_provider: MeterProvider | None, logger_provider: LoggerProvider | None) -> None:
        """No run may be open."""
        self.providers = meter_provider, logger_provider
        self.instruments = instruments_for(meter_provider, self._settings.max_series)
        self._events = Events(logger_provider)
        if self._table is not None:
            self.watch(self._table)

    def watch(self, table: RunTable[Any]) -> None:
        """Puts the table's open runs on the gauges."""
        self._table = table
        self.instruments.gauges.tables.add(table)

    def own_service(self) -> str:
        """Gives this process's service name, for use where no span gives one."""
        name = sdk_internals.service_name(self.providers[0] or metrics.get_meter_provider())
        return clean_name(name or os.environ.get("OTEL_SERVICE_NAME")) or UNKNOWN_SERVICE

    def start_at_zero(self) -> None:
        self.instruments.start_service(self.own_service())

    def price(self, model: str | None, usage: Usage) -> float | None:
        return prices.price(self._settings.prices, model, usage)

    def flush(self, seconds: float) -> None:
        """Sends what the garbage collector left waiting, and gives the webhook some time to take its messages."""
        self.deliver(())
        channel.flush(self._settings.webhook_url, seconds)

    def finish(self) -> None:
        """Tells of what the log and the webhook have only counted, without waiting for their periods to end."""
        finish_webhook = partial(channel.finish, self._settings.webhook_url)
        self.deliver((finish_webhook, self._loop_log.flush, self._fault_log.flush, self._webhook_log.flush))

    def enforced(self, run: Run, action: str, decision: Decision) -> None:
        self.instruments.enforcements.add((*owner_of(run), decision.tool, decision.code.value, action))

    def on_event(self, event: events.RunEvent) -> None:
        _HANDLERS[type(event)](self, event)

    def _record_seen(self, event: events.RecordSeen) -> None:
        self.instruments.spans[event.reason,] += 1
        self.instruments.service_records.add((event.service, event.reason))

    def _evicted(self, event: events.Evicted) -> None:
        self.instruments.evictions[event.reason,] += 1

    def _call_judged(self, event: events.CallJudged) -> None:
        run, call, source, instruments = event.run, event.call, event.source, self.instruments
        service, agent = owner_of(run)
        if self._reads_records:
            instruments.spans["tool",] += 1
            instruments.service_records.add((service, "tool"))
        if not source.enforced:
            content = "full"
            if event.blind_spot is not None:
                content = "none" if call.key is None and (call.result is None or call.failed) else "partial"
                self._log(self._blindness.warning(service, event.blind_spot))
            if (labels := (service, agent, call.tool, content)) not in instruments.tool_calls:
                labels = self._new_tool(labels)
            instruments.tool_calls[labels] += 1
            for phase, finding in event.decisions:
                if finding is None:
                    instruments.decisions.add((service, agent, None, _OK, phase))
                else:
                    instruments.decisions.add((service, agent, call.tool, finding.code.value, phase))
        if self._on_decision is not None or self._settings.all_events:
            for phase, finding in event.decisions:
                decision = run.decision(finding, call.tool, phase, source)
                if self._settings.all_events and not source.enforced:
                    self.outbox.append(partial(self._events.decision, run, decision, source, None))
                self._tell_user(decision)

    def _unseen(self, event: events.Unseen) -> None:
        self._log(self._blindness.warning(event.run.info.resource.service, event.blind_spot))

    def _budget_spent(self, event: events.BudgetSpent) -> None:
        if not event.source.enforced:
            self._announce(event.run, event.decision, event.source, None)
        self._tell_user(event.decision)

    def _loop_started(self, event: events.LoopStarted) -> None:
        run, loop, decision = event.run, event.loop, event.loop.decision
        if not loop.enforced:
            self.instruments.start_agent(*owner_of(run))  # A team that loops may never have made a call of its own.
            labels = (*owner_of(run), decision.tool, decision.code.value)
            self.outbox.append(partial(self.instruments.count_loop, labels, context_of(run, loop.source)))
            self._announce(run, decision, loop.source, loop.pattern)
        self.outbox.append(decision)
        self._tell_user(decision)

    def _wasted(self, event: events.Wasted) -> None:
        owner, source, instruments = owner_of(event.run), event.source, self.instruments
        if not (event.loop.enforced or source.enforced):
            instruments.wasted_calls.add((*owner, event.tool), source.calls)
        if not source.enforced:
            instruments.wasted_duration.add(owner, source.seconds)
        for model_call, cost in event.model_calls:
            labels = (*owner, model_call.model or UNNAMED)
            instruments.wasted_model_duration.add(labels, model_call.seconds)
            if model_call.usage is not None:
                instruments.wasted_tokens.add(owner, model_call.usage.tokens)
            if cost is not None:
                instruments.wasted_cost.add(labels, cost)

    def _loop_ended(self, event: events.LoopEnded) -> None:
        run, loop = event.run, event.loop
        if not loop.enforced:
            labels, context = (*owner_of(run), loop.decision.code.value), context_of(run, loop.source)
            self.outbox.append(partial(self.instruments.record_loop_length, loop.calls, labels, context))

    def _run_ended(self, event: events.RunEnded) -> None:
        run, instruments = event.run, self.instruments
        if not run.enforced:
            info, resource, outcome = run.info, run.info.resource, run.outcome
            instruments.runs.add((*owner_of(run), outcome))
            instruments.release_runs.add(
                (resource.service, resource.version, resource.environment, info.model, outcome)
            )
            if run.loops:
                self.outbox.append(partial(self._events.run, run))
            if self._settings.evaluations or (self.partner and self.partner.evaluations):
                self.outbox.append(partial(self._events.evaluation, run))
        if instruments.cap.unreported:
            self._warn_of_overflow()

    def _new_tool(self, labels: tuple[str, str, str, str]) -> Any:
        """Starts the tool's other series at zero, and gives the labels under which its calls count."""
        service, agent, tool, _ = labels
        if service not in self._services_seen and len(self._services_seen) < _MOST_SERVICES_LOGGED:
            self._services_seen.add(service)
            line = f"otel-loop-guard has seen the first tool call of {service}: {tool}, by the agent {agent}."
            self.outbox.append(partial(signs_of_life.say, line))
        if (admitted := self.instruments.tool_calls.admit(labels)) == labels:
            self.instruments.start_tool(service, agent, tool)
            self.outbox.append(partial(self.instruments.start_loops, service, agent, tool))
        self._warn_of_overflow()
        return admitted

    def _announce(self, run: Run, decision: Decision, source: Source, pattern: str | None) -> None:
        self.instruments.decisions.add((*owner_of(run), decision.tool, decision.code.value, decision.phase))
        where = "/".join(owner_of(run)) + (f", trace {decision.trace_id}" if decision.trace_id else "")
        if decision.level == "request":
            where += f", conversation {decision.conversation_id}"
        settings, partner = self._settings, self.partner or self._settings
        reason, link = decision.reason, None
        if decision.code is Code.ERROR_LOOP and source.excerpt and source.excerpt.result:
            reason = f"{reason} The error: {source.excerpt.result[:_LONGEST_QUOTE]!r}."
        if (trace_url := settings.trace_url or partner.trace_url) and decision.trace_id:
            link = trace_url.replace("{trace_id}", decision.trace_id)
            reason = f"{reason} See {link}"
        self.outbox.append(partial(self._events.decision, run, decision, source, pattern))
        self.outbox.append(partial(self._loop_log.warn, "%s in %s: %s", decision.code.value, where, reason))
        if webhook_url := settings.webhook_url or partner.webhook_url:
            attributes = event_attributes(run, decision, source, pattern)
            message = messages.about_loop(attributes, decision.trace_id, decision.span_id, link)
            self.outbox.append(partial(channel.send, webhook_url, message, self.lost_message))

    def _tell_user(self, decision: Decision) -> None:
        if self._on_decision is not None:
            self.outbox.append(partial(self.call_back, self._on_decision, decision))

    def _log(self, message: str | None) -> None:
        if message is not None:
            self.outbox.append(partial(logger.warning, "%s", message))

    def _warn_of_overflow(self) -> None:
        cap = self.instruments.cap
        names, cap.unreported = cap.unreported, []
        for name in names:
            self._log(_OVERFLOW_WARNING % (name, cap.max_series))


_HANDLERS: dict[type[events.RunEvent], Callable[[Reporter, Any], None]] = {
    events.RecordSeen: Reporter._record_seen,
    events.Evicted: Reporter._evicted,
    events.CallJudged: Reporter._call_judged,
    events.RoundJudged: lambda reporter, event: None,
    events.Unseen: Reporter._unseen,
    events.BudgetSpent: Reporter._budget_spent,
    events.LoopStarted: Reporter._loop_started,
    events.Wasted: Reporter._wasted,
    events.LoopEnded: Reporter._loop_ended,
    events.RunEnded: Reporter._run_ended,
}
