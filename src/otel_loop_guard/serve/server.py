"""Starts the parts of `serve`, and stops them without losing what they accepted."""

import asyncio
import signal
import threading
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import NamedTuple

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from otel_loop_guard.config import Settings
from otel_loop_guard.serve import grpc, http, pages
from otel_loop_guard.serve.intake import Intake
from otel_loop_guard.serve.listeners import Address, Tls, listen_grpc, listen_http, take_over_logs
from otel_loop_guard.serve.pipeline import Pipeline
from otel_loop_guard.serve.providers import providers
from otel_loop_guard.serve.reload import Reloader
from otel_loop_guard.serve.token import Token
from otel_loop_guard.telemetry.log import logger
from otel_loop_guard.telemetry.reporter import Reporter

_FLUSH_SECONDS = 8


class Ports(NamedTuple):
    grpc: Address
    http: Address
    metrics: Address


async def serve(settings: Settings, ports: Ports, tls: Tls | None, token: Token, settle_seconds: float) -> None:
    """Runs until SIGTERM or SIGINT. Raises `ValueError` if it cannot start."""
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    meter_provider, logger_provider = providers([ports.grpc, ports.http])
    reporter = Reporter(settings, meter_provider, logger_provider)
    pipeline = Pipeline(settings, reporter, settle_seconds)
    intake = Intake(pipeline, reporter, token)
    reloader = Reloader(pipeline, reporter, intake)
    take_over_logs(intake.report)

    # The stack unwinds from the bottom: it closes the OTLP ports, judges what is held, and flushes the exporters.
    async with AsyncExitStack() as stack:
        stack.callback(_flush, meter_provider.shutdown, logger_provider.shutdown)
        metrics_at = await listen_http(_metrics_application(), "--metrics", ports.metrics, None, stack)
        stack.push_async_callback(intake.drain)
        stack.callback(asyncio.create_task(intake.release_forever()).cancel)
        stack.callback(asyncio.create_task(reloader.watch_forever()).cancel)
        grpc_at = await listen_grpc(grpc.server(intake), ports.grpc, tls, stack)
        application = http.application(intake, *pages.routes(pipeline, intake, token, grpc_at))
        http_at = await listen_http(application, "--http", ports.http, tls, stack)
        logger.info("Listening: OTLP/gRPC on %s, OTLP/HTTP on %s, metrics on %s", grpc_at, http_at, metrics_at)
        logger.info("The loops are shown at %s://%s/loops", "https" if tls else "http", http_at)
        await stop.wait()
        intake.closing = True
        logger.info("Stopping: judging the records that were accepted")


def _flush(*shutdowns: Callable[[], object]) -> None:
    """An exporter may wait for several timeouts on an endpoint that hangs, so the process does not wait for it."""
    deadline = time.monotonic() + _FLUSH_SECONDS
    threads = [threading.Thread(target=shutdown, daemon=True) for shutdown in shutdowns]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    if any(thread.is_alive() for thread in threads):
        logger.warning("Stopping without the last metrics or events: the OTLP endpoint has not answered")


def _metrics_application() -> web.Application:
    async def scrape(request: web.Request) -> web.Response:
        page = await asyncio.to_thread(generate_latest)
        return web.Response(body=page, headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.add_routes([web.get("/", scrape), web.get("/metrics", scrape)])
    return app
