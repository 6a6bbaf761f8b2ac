"""The lines that tell a new user that the guard has started, and that it sees tool calls."""

import logging
import os
import sys
from contextlib import suppress

from otel_loop_guard.telemetry.log import logger

_may_print = False


def print_if_not_logged() -> None:
    """Under `opentelemetry-instrument` the guard starts before the application can turn on logging at INFO."""
    global _may_print
    _may_print = os.environ.get("OTEL_LOG_LEVEL", "").strip().lower() in ("", "info", "debug", "trace")


def say(line: str) -> None:
    with suppress(Exception):  # Logging runs the application's handlers, and standard error may be closed.
        if logger.isEnabledFor(logging.INFO):
            logger.info("%s", line)
        elif _may_print and logger.level == logging.NOTSET:
            sys.stderr.write(f"{line}\n")
