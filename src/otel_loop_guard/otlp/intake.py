"""Where `serve` puts a request, whichever protocol brought it."""

import asyncio
import hmac
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_loop_guard.config import Settings
from otel_loop_guard.otlp.span import Batch, to_node
from otel_loop_guard.runs.settling import Settling
from otel_loop_guard.runs.tracker import Tracker
from otel_loop_guard.telemetry.gate import Gate
from otel_loop_guard.telemetry.reporter import Reporter

MAX_REQUEST_BYTES = 64 * 2**20
"""After decompression."""
RETRY_SECONDS = 1

_MOST_QUEUED_REQUESTS = 64
_MOST_QUEUED_BYTES = 2 * MAX_REQUEST_BYTES
_RELEASE_SECONDS = 0.2


class Overloaded(Exception):
    """Nothing of the request was taken, so the sender should try again."""


class TooLarge(ValueError):
    def __init__(self) -> None:
        super().__init__("the request is larger than 64 MiB once decompressed; send smaller batches")


class Pipeline:
    """Decoded spans in, telemetry out."""

    def __init__(self, settings: Settings, reporter: Reporter, settle_seconds: float) -> None:
        self._reader = settings.reader
        self._reporter = reporter
        self._gate = Gate(reporter)
        tracker = Tracker(settings.policy, reporter, settings.max_runs, settings.idle_timeout)
        self._settling = Settling(tracker, reporter, settle_seconds, settings.max_runs)

    @property
    def full(self) -> bool:
        return self._settling.full

    def add(self, batch: Batch) -> ExportTraceServiceResponse:
        nodes = []
        for span in batch.spans:
            try:
                nodes.append(to_node(span, self._reader))
            except Exception as error:
                self._reporter.fault("internal", error)
                batch.rejected.append("a span's attributes could not be read")
        self._gate.do_and_deliver(self._settling.add, nodes, time.monotonic())
        response = ExportTraceServiceResponse()
        if batch.rejected:
            self._reporter.instruments.spans["invalid",] += len(batch.rejected)
            response.partial_success.rejected_spans = len(batch.rejected)
            response.partial_success.error_message = batch.rejected[0]
        return response

    def release(self) -> None:
        self._gate.do_and_deliver(self._settling.release, time.monotonic())

    def release_all(self) -> None:
        self._gate.do_and_deliver(self._settling.release_all, time.monotonic())


class Intake:
    """Feeds the pipeline from one worker thread, which leaves the event loop free to refuse what cannot be taken."""

    def __init__(self, pipeline: Pipeline, reporter: Reporter, token: str | None) -> None:
        self._pipeline = pipeline
        self._errors = reporter.instruments.errors
        self._token = token
        self._worker = ThreadPoolExecutor(1, "otel-loop-guard")
        self._requests = self._bytes = 0
        self.closing = False

    def authorises(self, header: str | bytes) -> bool:
        if self._token is None:
            return True
        scheme, _, token = (header if isinstance(header, bytes) else header.encode(errors="replace")).partition(b" ")
        return scheme.lower() == b"bearer" and hmac.compare_digest(token.strip(), self._token.encode())

    def count_refusal(self) -> None:
        self._errors["request",] += 1

    def check_room(self) -> None:
        queue_full = self._requests >= _MOST_QUEUED_REQUESTS or self._bytes >= _MOST_QUEUED_BYTES
        if queue_full or self.closing or self._pipeline.full:
            self._errors["overload",] += 1
            raise Overloaded("otel-loop-guard is shutting down" if self.closing else "otel-loop-guard is overloaded")

    async def submit(self, body: bytes, decode: Callable[[bytes], Batch]) -> ExportTraceServiceResponse:
        """Returns once the spans are held. Raises `Overloaded`, or `ValueError` for a body that cannot be decoded."""
        self.check_room()
        self._requests += 1
        self._bytes += len(body)
        try:
            return await asyncio.wrap_future(self._worker.submit(lambda: self._pipeline.add(decode(body))))
        finally:
            self._requests -= 1
            self._bytes -= len(body)

    async def release_forever(self) -> None:
        while True:
            await asyncio.sleep(_RELEASE_SECONDS)
            await asyncio.wrap_future(self._worker.submit(self._pipeline.release))

    async def drain(self) -> None:
        """Judges all that was accepted."""
        await asyncio.wrap_future(self._worker.submit(self._pipeline.release_all))
        self._worker.shutdown()
