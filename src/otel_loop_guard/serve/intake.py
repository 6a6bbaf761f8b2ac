"""Admits a request or refuses it, whichever protocol brought it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from otel_loop_guard.otlp.batch import Batch
from otel_loop_guard.serve.causes import Causes
from otel_loop_guard.serve.pipeline import RELEASE_SECONDS, Pipeline
from otel_loop_guard.serve.refusal import MAX_REQUEST_BYTES, Refusal, TooLarge, Unauthorised, Unavailable
from otel_loop_guard.serve.token import Token
from otel_loop_guard.telemetry.log import LimitedLog
from otel_loop_guard.telemetry.reporter import Reporter

T = TypeVar("T")
Decoder = Callable[[bytes], Batch]

# These limit the requests that are being read or are waiting for the worker.
_MOST_REQUESTS = 64
_MOST_BYTES = 2 * MAX_REQUEST_BYTES
_READ_SECONDS = 30  # Without this, senders that hang would keep their places for ever.

_WARNINGS_A_MINUTE = {"request": 10, "overload": 1, "unserved": 3}


class Intake:
    """Feeds the pipeline from one worker thread, which leaves the event loop free to refuse what cannot be taken."""

    def __init__(self, pipeline: Pipeline, reporter: Reporter, token: Token) -> None:
        self._pipeline = pipeline
        self._errors = reporter.instruments.errors
        self._token = token
        self._worker = ThreadPoolExecutor(1, "otel-loop-guard")
        self._logs = {reason: LimitedLog(per_minute=most) for reason, most in _WARNINGS_A_MINUTE.items()}
        self._requests = self._bytes = 0
        self.closing = False
        self.refused = Causes()

    async def export(self, authorization: str, body: AsyncIterator[bytes], decode: Decoder) -> list[str]:
        """Returns why each rejected record was rejected, once the others are held, or else raises a `Refusal`.

        The body is not read unless there is room for it.
        """
        try:
            if not self._token.admits(authorization):
                raise Unauthorised
            self._check_room()
            return await self._take(body, decode)
        except Refusal as refusal:
            self.report(refusal)
            raise

    def report(self, refusal: Refusal) -> None:
        self._errors[refusal.reason,] += 1
        self.refused.add(str(refusal))
        self._logs[refusal.reason].warn("Refused a request: %s", refusal)

    async def on_worker(self, job: Callable[[float], T]) -> T:
        """Runs a job on the one thread that may touch the pipeline. The job is given the time."""
        return await asyncio.wrap_future(self._worker.submit(lambda: job(time.monotonic())))

    async def release_forever(self) -> None:
        while True:
            await asyncio.sleep(RELEASE_SECONDS)
            await self.on_worker(self._pipeline.release)

    async def drain(self) -> None:
        """Judges all that was accepted."""
        await self.on_worker(self._pipeline.release_all)
        self._worker.shutdown()

    def _check_room(self) -> None:
        if self.closing:
            raise Unavailable("otel-loop-guard is shutting down")
        if self._pipeline.full:
            raise Unavailable("too many records are waiting to be judged; raise --max-runs or add a replica")
        if self._requests >= _MOST_REQUESTS:
            raise Unavailable("too many requests are under way")

    async def _take(self, body: AsyncIterator[bytes], decode: Decoder) -> list[str]:
        chunks, size = [], 0
        self._requests += 1
        try:
            async with asyncio.timeout(_READ_SECONDS):
                async for chunk in body:
                    chunks.append(chunk)
                    size += len(chunk)
                    self._bytes += len(chunk)
                    if size > MAX_REQUEST_BYTES:
                        raise TooLarge
                    if self._bytes > _MOST_BYTES:
                        raise Unavailable("too many large requests are under way")
            return await self.on_worker(lambda now: self._pipeline.add(_decode(chunks, decode), now))
        except TimeoutError:
            raise Unavailable(f"the request did not arrive within {_READ_SECONDS} seconds") from None
        finally:
            chunks.clear()  # A refusal's traceback would keep them until the garbage collector next runs.
            self._requests -= 1
            self._bytes -= size


def _decode(chunks: list[bytes], decode: Decoder) -> Batch:
    try:
        return decode(b"".join(chunks))
    except ValueError as error:
        raise Refusal(str(error)) from None
