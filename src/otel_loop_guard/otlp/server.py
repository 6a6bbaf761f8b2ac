"""Starts the listeners of `serve`, and stops them without losing what they accepted."""

import asyncio
import signal
import ssl
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import grpc
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from otel_loop_guard.config import Settings
from otel_loop_guard.otlp import grpc as otlp_grpc
from otel_loop_guard.otlp import http as otlp_http
from otel_loop_guard.otlp.intake import Intake, Pipeline
from otel_loop_guard.otlp.providers import providers
from otel_loop_guard.telemetry.log import logger
from otel_loop_guard.telemetry.reporter import Reporter

_GRACE_SECONDS = 5


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Listeners:
    grpc: Address
    http: Address
    metrics: Address
    tls: tuple[Path, Path] | None
    """The certificate and its key."""
    token: str | None


async def serve(settings: Settings, listeners: Listeners, settle_seconds: float) -> None:
    """Runs until SIGTERM or SIGINT. Raises `ValueError` if it cannot start."""
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    tls = _tls_context(*listeners.tls) if listeners.tls else None
    meter_provider, logger_provider = providers()
    reporter = Reporter(meter_provider, logger_provider, None, settings.all_events)
    intake = Intake(Pipeline(settings, reporter, settle_seconds), reporter, listeners.token)

    async with AsyncExitStack() as stack:  # It unwinds from the bottom: listeners, held spans, exporters.
        stack.push_async_callback(asyncio.to_thread, meter_provider.shutdown)
        stack.push_async_callback(asyncio.to_thread, logger_provider.shutdown)
        metrics = await _listen(_metrics_application(), "--metrics", listeners.metrics, None, stack.push_async_callback)
        stack.push_async_callback(intake.drain)
        stack.callback(asyncio.create_task(intake.release_forever()).cancel)
        grpc_address = await _listen_grpc(intake, listeners, stack)
        http = await _listen(otlp_http.application(intake), "--http", listeners.http, tls, stack.push_async_callback)
        logger.info("Listening: OTLP/gRPC on %s, OTLP/HTTP on %s, metrics on %s", grpc_address, http, metrics)
        await stop.wait()
        intake.closing = True
        logger.info("Stopping: judging the spans that were accepted")


async def _listen(
    app: web.Application,
    flag: str,
    address: Address,
    tls: ssl.SSLContext | None,
    at_exit: Callable[[Callable[[], Awaitable[None]]], object],
) -> Address:
    runner = web.AppRunner(app, access_log=None, auto_decompress=False, shutdown_timeout=_GRACE_SECONDS)
    await runner.setup()
    at_exit(runner.cleanup)
    try:
        await web.TCPSite(runner, *address, ssl_context=tls).start()
    except OSError as error:
        raise ValueError(f"cannot listen on {address} ({flag}): {error.strerror}") from None
    return Address(address.host, runner.addresses[0][1])


async def _listen_grpc(intake: Intake, listeners: Listeners, stack: AsyncExitStack) -> Address:
    server, address = otlp_grpc.server(intake), listeners.grpc
    try:
        if listeners.tls:
            certificate, key = (path.read_bytes() for path in listeners.tls)
            port = server.add_secure_port(str(address), grpc.ssl_server_credentials([(key, certificate)]))
        else:
            port = server.add_insecure_port(str(address))
    except RuntimeError:
        raise ValueError(f"cannot listen on {address} (--grpc): it is in use, or is not this machine's") from None
    await server.start()
    stack.push_async_callback(server.stop, _GRACE_SECONDS)
    return Address(address.host, port)


def _tls_context(certificate: Path, key: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise ValueError(f"cannot load {certificate} and {key} as a PEM certificate and its key: {error}") from None
    return context


def _metrics_application() -> web.Application:
    async def scrape(request: web.Request) -> web.Response:
        return web.Response(
            body=await asyncio.to_thread(generate_latest), headers={"Content-Type": CONTENT_TYPE_LATEST}
        )

    app = web.Application()
    app.add_routes([web.get("/", scrape), web.get("/metrics", scrape)])
    return app
