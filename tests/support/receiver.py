"""A loopback OTLP receiver, over gRPC and HTTP, that keeps what it is sent."""

import gzip
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.rig import matches

SIGNALS = {
    "traces": ("trace.v1.TraceService", ExportTraceServiceRequest),
    "metrics": ("metrics.v1.MetricsService", ExportMetricsServiceRequest),
    "logs": ("logs.v1.LogsService", ExportLogsServiceRequest),
}


def attributes(message):
    """The attributes of a protobuf span, record, point or resource, as a dict."""
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in message.attributes}


class Receiver:
    def __enter__(self):
        self.requests = {signal: [] for signal in SIGNALS}
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
                signal = self.path.rpartition("/")[2]
                if signal in SIGNALS:
                    receiver._keep(signal, body)
                self.send_response(200 if signal in SIGNALS else 404)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *args):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        self._grpc = grpc.server(
            ThreadPoolExecutor(2),
            handlers=[
                grpc.method_handlers_generic_handler(
                    f"opentelemetry.proto.collector.{service}",
                    {"Export": grpc.unary_unary_rpc_method_handler(partial(self._keep, signal))},
                )
                for signal, (service, _) in SIGNALS.items()
            ],
        )
        self.grpc_url = f"http://127.0.0.1:{self._grpc.add_insecure_port('127.0.0.1:0')}"
        self.http_url = f"http://127.0.0.1:{self._http.server_port}"
        self._grpc.start()
        return self

    def __exit__(self, *error):
        self._http.shutdown()
        self._http.server_close()
        self._grpc.stop(0).wait()

    def _keep(self, signal, body, context=None):
        self.requests[signal].append(SIGNALS[signal][1].FromString(body))
        return b""

    def spans(self):
        groups = [group for r in self.requests["traces"] for of in r.resource_spans for group in of.scope_spans]
        return [span for group in groups for span in group.spans]

    def events(self, name="loop_guard.decision"):
        """Protobuf log records; `attributes` opens them."""
        groups = [group for r in self.requests["logs"] for of in r.resource_logs for group in of.scope_logs]
        return [record for group in groups for record in group.log_records if record.event_name == name]

    def points(self, name):
        """The metric's points in the latest export that has it."""
        groups = [group for r in self.requests["metrics"] for of in r.resource_metrics for group in of.scope_metrics]
        found = [metric for group in groups for metric in group.metrics if metric.name == name]
        return list(getattr(found[-1], found[-1].WhichOneof("data")).data_points) if found else []

    def total(self, name, **labels):
        points = [point for point in self.points(name) if matches(attributes(point), labels)]
        return sum(point.as_int or point.as_double for point in points)
