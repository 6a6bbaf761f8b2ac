"""Takes OTLP over gRPC."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import grpc

from otel_loop_guard.serve.intake import Intake
from otel_loop_guard.serve.refusal import MAX_REQUEST_BYTES, Refusal, Unserved
from otel_loop_guard.serve.signals import SIGNALS

_Context = grpc.aio.ServicerContext[bytes, bytes]

_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),  # This limit applies after decompression.
    ("grpc.so_reuseport", 0),  # With it, a second server would quietly take half the spans of each trace.
)
_SIGNALS = {signal.grpc_method: signal for signal in SIGNALS}
_STATUS_CODES: dict[int, grpc.StatusCode] = {code.value[0]: code for code in grpc.StatusCode}


class _EveryMethod(grpc.GenericRpcHandler):
    def __init__(self, intake: Intake) -> None:
        self._intake = intake

    def service(self, call: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any]":
        """OTLP's calls are unary. Handling them as streams lets a bad token be refused before the body is read."""
        return grpc.stream_unary_rpc_method_handler(partial(_export, self._intake, call.method))


def server(intake: Intake) -> grpc.aio.Server:
    return grpc.aio.server(handlers=[_EveryMethod(intake)], options=_OPTIONS)


async def _export(intake: Intake, method: str, requests: object, context: _Context) -> bytes:
    if (signal := _SIGNALS.get(method)) is None:
        intake.report(unserved := Unserved(method))
        return _refuse(context, unserved)
    authorization = next((value for key, value in context.invocation_metadata() or () if key == "authorization"), "")
    try:
        rejected = await intake.export(str(authorization), _body(context), signal.read_protobuf)
    except Refusal as refusal:
        return _refuse(context, refusal)
    return signal.response(rejected).SerializeToString()


async def _body(context: _Context) -> AsyncIterator[bytes]:
    if not isinstance(message := await context.read(), bytes):
        raise Refusal(f"the gRPC message was cut off, or is over {MAX_REQUEST_BYTES >> 20} MiB once decompressed")
    yield message


def _refuse(context: _Context, refusal: Refusal) -> bytes:
    """`context.abort` would raise if gRPC has already answered, as it does to a message that is too large."""
    context.set_code(_STATUS_CODES[refusal.rpc_code])
    context.set_details(str(refusal))
    return b""
