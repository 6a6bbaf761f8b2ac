"""Shows the open and recent loops at `/loops` and `/loops.json`."""

import asyncio
from collections.abc import Callable
from functools import partial

from aiohttp import web

from otel_loop_guard.report import html, json
from otel_loop_guard.report.model import Reception, Report
from otel_loop_guard.serve.intake import Intake
from otel_loop_guard.serve.listeners import Address
from otel_loop_guard.serve.pipeline import Pipeline
from otel_loop_guard.serve.token import Token

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY"}
_CHALLENGES = [("WWW-Authenticate", "Bearer"), ("WWW-Authenticate", 'Basic realm="otel-loop-guard", charset="UTF-8"')]


def routes(pipeline: Pipeline, intake: Intake, token: Token, grpc_at: Address) -> list[web.RouteDef]:
    def report_for(url: str, refused: dict[str, int], now: float) -> Report:
        report = pipeline.report()
        report.reception = Reception(
            http_url=url,
            grpc_address=str(grpc_at),
            needs_token=token.is_needed,
            settle_seconds=pipeline.settle_seconds,
            received=pipeline.received,
            waiting=pipeline.waiting,
            left_out=pipeline.left_out.commonest_first(),
            refused=refused,
        )
        return report

    async def page(render: Callable[[Report], bytes], kind: str, request: web.Request) -> web.Response:
        if not token.admits(request.headers.get("Authorization", ""), as_password=True):
            text = "Give the token as a bearer token, or in a browser as the password of any user.\n"
            return web.Response(status=401, text=text, headers=_CHALLENGES)
        url = f"{request.scheme}://{request.host}"  # Not the bound address, which may be 0.0.0.0.
        report = await intake.on_worker(partial(report_for, url, intake.refused.commonest_first()))
        body = await asyncio.to_thread(render, report)
        return web.Response(body=body, content_type=kind, charset="utf-8", headers=_HEADERS)

    return [
        web.get("/loops", partial(page, html.render, "text/html")),
        web.get("/loops.json", partial(page, json.render, "application/json")),
    ]
