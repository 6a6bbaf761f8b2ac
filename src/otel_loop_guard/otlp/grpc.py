"""OTLP over gRPC."""

from typing import Any

import grpc

from otel_loop_guard.otlp import from_protobuf
from otel_loop_guard.otlp.intake import MAX_REQUEST_BYTES, Intake, Overloaded

_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),  # It applies after decompression.
    ("grpc.so_reuseport", 0),  # Or a second server would quietly take half the spans of each trace.
)


def server(intake: Intake) -> grpc.aio.Server:
    # Declared as a stream, which is the same on the wire, so that a request can be refused before it is read.
    async def export(requests: Any, context: grpc.aio.ServicerContext[bytes, bytes]) -> bytes:
        headers = {key: value for key, value in context.invocation_metadata() or ()}  # noqa: C416
        if not intake.authorises(headers.get("authorization", "")):
            intake.count_refusal()
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, "a valid bearer token is needed")
        try:
            intake.check_room()
            if not isinstance(body := await context.read(), bytes):
                raise ValueError("the call carried no request of at most 64 MiB")
            return (await intake.submit(body, from_protobuf.read_request)).SerializeToString()
        except Overloaded as error:
            await context.abort(grpc.StatusCode.UNAVAILABLE, str(error))
        except ValueError as error:
            intake.count_refusal()
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))

    handler = grpc.method_handlers_generic_handler(
        "opentelemetry.proto.collector.trace.v1.TraceService", {"Export": grpc.stream_unary_rpc_method_handler(export)}
    )
    return grpc.aio.server(handlers=[handler], options=_OPTIONS)
