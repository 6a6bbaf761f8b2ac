"""OTLP over HTTP."""

import zlib
from functools import partial

from aiohttp import web
from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc import code_pb2
from google.rpc.status_pb2 import Status

from otel_loop_guard.otlp import from_json, from_protobuf
from otel_loop_guard.otlp.intake import MAX_REQUEST_BYTES, RETRY_SECONDS, Intake, Overloaded, TooLarge
from otel_loop_guard.otlp.span import Batch

_JSON = "application/json"
_PROTOBUF = "application/x-protobuf"
_GZIP = 16 + zlib.MAX_WBITS


def application(intake: Intake) -> web.Application:
    """Serve it with `auto_decompress=False`, so that the size limit can be applied while inflating."""

    async def health(request: web.Request) -> web.Response:
        return web.Response(status=503, text="shutting down\n") if intake.closing else web.Response(text="ok\n")

    app = web.Application()
    app.add_routes([web.post("/v1/traces", partial(_export, intake)), web.get("/healthz", health)])
    return app


async def _export(intake: Intake, request: web.Request) -> web.Response:
    def refuse(status: int, code: int, message: str, **headers: str) -> web.Response:
        intake.count_refusal()
        return _answer(request, status, Status(code=code, message=message), headers)

    encoding = request.headers.get("Content-Encoding", "identity").lower()
    if not intake.authorises(request.headers.get("Authorization", "")):
        return refuse(401, code_pb2.UNAUTHENTICATED, "a valid bearer token is needed", **{"WWW-Authenticate": "Bearer"})
    if request.content_type not in (_JSON, _PROTOBUF):
        return refuse(415, code_pb2.INVALID_ARGUMENT, f"Content-Type must be {_PROTOBUF} or {_JSON}")
    if encoding not in ("identity", "gzip"):
        return refuse(415, code_pb2.INVALID_ARGUMENT, "Content-Encoding must be gzip, or left out")
    try:
        intake.check_room()
        body = await _read_body(request, encoding == "gzip")
        decode = _read_json if request.content_type == _JSON else from_protobuf.read_request
        return _answer(request, 200, await intake.submit(body, decode), {})
    except Overloaded as error:
        status = Status(code=code_pb2.UNAVAILABLE, message=str(error))
        return _answer(request, 503, status, {"Retry-After": str(RETRY_SECONDS)})
    except TooLarge as error:
        return refuse(413, code_pb2.RESOURCE_EXHAUSTED, str(error))
    except (ValueError, zlib.error) as error:
        return refuse(400, code_pb2.INVALID_ARGUMENT, str(error))


async def _read_body(request: web.Request, gzipped: bool) -> bytes:
    if (request.content_length or 0) > MAX_REQUEST_BYTES:
        raise TooLarge
    body, received, inflater = bytearray(), 0, zlib.decompressobj(_GZIP)
    async for chunk in request.content.iter_any():
        received += len(chunk)
        while gzipped and chunk and len(body) <= MAX_REQUEST_BYTES:
            if inflater.eof:  # A gzip stream may have several members.
                inflater = zlib.decompressobj(_GZIP)
            body += inflater.decompress(chunk, MAX_REQUEST_BYTES + 1 - len(body))
            chunk = inflater.unused_data
        if not gzipped:
            body += chunk
        if max(len(body), received) > MAX_REQUEST_BYTES:
            raise TooLarge
    if gzipped and received and not inflater.eof:
        raise ValueError("the gzip stream is cut off")
    return bytes(body)


def _read_json(body: bytes) -> Batch:
    return from_json.read_request(from_json.load_json(body or b"{}"))


def _answer(request: web.Request, status: int, message: Message, headers: dict[str, str]) -> web.Response:
    if request.content_type == _JSON:
        body, kind = json_format.MessageToJson(message, indent=None).encode(), _JSON
    else:
        body, kind = message.SerializeToString(), _PROTOBUF
    return web.Response(status=status, body=body, content_type=kind, headers=headers)
