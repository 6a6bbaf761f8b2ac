"""Posts one message, and keeps the URL secret.

urllib3 and requests could do the retries, but they write the URL's path to the log, and the path is the secret.

All that a request needs is imported here, the codec for host names too. If the process forked while the posting thread
was importing a module, the child's thread would wait for that module for ever.
"""

import base64
import encodings.idna  # noqa: F401
import json
import time
import urllib.request
from contextlib import suppress
from email.utils import parsedate_to_datetime
from urllib.parse import unquote, urlsplit

from opentelemetry import context

from otel_loop_guard.telemetry.instruments import VERSION
from otel_loop_guard.telemetry.webhook.messages import Message

TIMEOUT_SECONDS = 5.0
PAUSES = (1.0, 4.0, 0.0)
"""These are the seconds to wait after each failed attempt, unless the endpoint asks for more."""
_LONGEST_PAUSE = 600.0


def post(url: str, message: Message) -> str | None:
    """Gives the cause of a failure, in words that do not quote the URL, or `None` after a success."""
    problem = None
    for pause in PAUSES:
        try:
            status, retry_after = _attempt(url, message)
        except Exception as error:
            cause = getattr(error, "reason", None)
            problem = type(cause if isinstance(cause, Exception) else error).__name__
        else:
            if 200 <= status < 300:
                return None
            problem = f"HTTP {status}"
            if status < 500 and status not in (408, 429):
                break
            pause = max(pause, min(_seconds(retry_after), _LONGEST_PAUSE))
        time.sleep(pause)
    return problem


def _attempt(url: str, message: Message) -> tuple[int, str]:
    headers = {"Content-Type": "application/json", "User-Agent": f"otel-loop-guard/{VERSION}"}
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    if login:
        headers["Authorization"] = f"Basic {base64.b64encode(unquote(login).encode()).decode()}"
    request = urllib.request.Request(parts._replace(netloc=host).geturl(), json.dumps(message).encode(), headers)
    # The default opener would follow a redirect with a GET, which succeeds without delivering the message.
    opener = urllib.request.OpenerDirector()
    for handler in (urllib.request.ProxyHandler, urllib.request.HTTPHandler, urllib.request.HTTPSHandler):
        opener.add_handler(handler())
    # An HTTP instrumentation in the application would otherwise put the URL on a span.
    token = context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True, context.Context()))
    try:
        with opener.open(request, timeout=TIMEOUT_SECONDS) as response:
            return response.status, response.headers.get("Retry-After", "")
    finally:
        context.detach(token)


def _seconds(retry_after: str) -> float:
    """The header holds a number of seconds or a date."""
    with suppress(ValueError, OverflowError):
        if retry_after.strip().isdecimal():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0.0
