"""The real SDK with the processor on it, in-memory readers, and a way to write agent spans."""

import json
import time
from contextlib import contextmanager

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from otel_loop_guard import LoopGuardSpanProcessor

try:
    from opentelemetry.sdk.logs import LoggerProvider
    from opentelemetry.sdk.logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
except ImportError:  # before SDK 1.46
    from opentelemetry.sdk._logs import LoggerProvider
    from opentelemetry.sdk._logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor

SHORT_NAMES = {"tool": "gen_ai.tool.name", "agent": "gen_ai.agent.name"}


def matches(attributes, labels):
    """`labels` use short names: tool, agent, and any `loop_guard.` attribute without its prefix."""
    return all(attributes.get(SHORT_NAMES.get(name, f"loop_guard.{name}")) == value for name, value in labels.items())


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


class Script:
    """Writes GenAI spans."""

    def __init__(self, tracer):
        self.tracer = tracer

    @contextmanager
    def agent(self, name="assistant", **kwargs):
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
        with self.tracer.start_as_current_span(f"invoke_agent {name}", attributes=attributes, **kwargs) as span:
            yield span

    def model(self, tokens=100, start=None, end=None):
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": tokens}
        self.tracer.start_span("chat", attributes=attributes, start_time=start).end(end)

    def start_tool(self, name="search", args=(("q", "refunds"),), result="No articles were found.", **kwargs):
        """`None` leaves the arguments or the result out."""
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        if args is not None:
            attributes["gen_ai.tool.call.arguments"] = args if isinstance(args, str) else json.dumps(dict(args))
        if result is not None:
            attributes["gen_ai.tool.call.result"] = result
        return self.tracer.start_span(f"execute_tool {name}", attributes=attributes, **kwargs)

    def tool(self, *args, error=None, start=None, end=None, **kwargs):
        span = self.start_tool(*args, start_time=start, **kwargs)
        if error is not None:
            span.set_status(StatusCode.ERROR, error)
        span.end(end)
        return span

    def turns(self, count, *args, **kwargs):
        """The same call in `count` turns."""
        spans = []
        for _ in range(count):
            self.model()
            spans.append(self.tool(*args, **kwargs))
        return spans


class Rig(Script):
    def __init__(self, *, processor=True, keep_spans=True, provider_options=None, **options):
        resource = Resource({"service.name": "shop"})
        self._reader, self._logs, self._spans = (
            InMemoryMetricReader(),
            InMemoryLogRecordExporter(),
            InMemorySpanExporter(),
        )
        self.meter_provider = MeterProvider([self._reader], resource, shutdown_on_exit=False)
        self.logger_provider = LoggerProvider(resource, shutdown_on_exit=False)
        self.logger_provider.add_log_record_processor(SimpleLogRecordProcessor(self._logs))
        self.providers = {"meter_provider": self.meter_provider, "logger_provider": self.logger_provider}
        self.provider = TracerProvider(resource=resource, shutdown_on_exit=False, **provider_options or {})
        if processor:
            self.processor = LoopGuardSpanProcessor(**self.providers, **options)
            self.provider.add_span_processor(self.processor)
        if keep_spans:
            self.provider.add_span_processor(SimpleSpanProcessor(self._spans))
        super().__init__(self.provider.get_tracer("test"))

    def spans(self):
        return self._spans.get_finished_spans()

    def events(self, name="loop_guard.decision"):
        return [log.log_record for log in self._logs.get_finished_logs() if log.log_record.event_name == name]

    def codes(self):
        return [event.attributes["loop_guard.code"] for event in self.events()]

    def metrics(self):
        data = self._reader.get_metrics_data()
        scopes = [scope for resource in (data.resource_metrics if data else ()) for scope in resource.scope_metrics]
        return {metric.name: metric for scope in scopes for metric in scope.metrics}

    def points(self, name, **labels):
        metric = self.metrics().get(name)
        return [point for point in (metric.data.data_points if metric else ()) if matches(point.attributes, labels)]

    def total(self, name, **labels):
        return sum(point.value for point in self.points(name, **labels))
