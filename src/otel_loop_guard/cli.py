"""The command line."""

import argparse
import gc
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal, NoReturn, get_args, get_origin

from otel_loop_guard import config
from otel_loop_guard.audit import command as audit
from otel_loop_guard.audit.output import tell
from otel_loop_guard.demo import command as demo
from otel_loop_guard.guard import schema
from otel_loop_guard.serve import command as serve
from otel_loop_guard.telemetry.instruments import VERSION

_COMMANDS = {"demo": demo, "audit": audit, "serve": serve}
_NOT_FLAGS = ("max_blocks", "record_unsampled", "strip_content")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    options = {name: value for name, value in vars(arguments).items() if name in config.written_options()}
    try:
        try:
            settings = config.Settings(options)
        except TypeError as error:
            raise ValueError(error) from None
        with _fewer_collections():
            return int(_COMMANDS[arguments.command].run(arguments, settings))
    except (ValueError, ImportError) as error:
        message = "".join(c if c.isprintable() or c == "\n" else "\ufffd" for c in str(error))
        tell(f"otel-loop-guard: {message}")
        return 2
    except BrokenPipeError:  # such as `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130


@contextmanager
def _fewer_collections() -> Iterator[None]:
    """Spans are held by the thousand and form no cycles, so the default would search them again and again in vain."""
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


class _TopParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """The message quotes what came after a misspelt or misplaced flag, which may be the webhook's secret URL."""
        super().error(re.sub(r"\w+://\S+", "URL", message))


def _parser() -> argparse.ArgumentParser:
    parser = _TopParser(
        prog="otel-loop-guard", description="Finds AI agents that are going round in circles.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=VERSION)
    commands = parser.add_subparsers(dest="command", required=True, parser_class=argparse.ArgumentParser)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.SUMMARY, description=module.SUMMARY, allow_abbrev=False)
        module.add_arguments(command)
        _add_options(command)
    return parser


def _add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "options of the guard", "`false` turns a rule off; tables are inline TOML or JSON"
    )
    for name, (kind, option) in config.written_options().items():
        if name not in _NOT_FLAGS:
            how: dict[str, Any] = {"type": partial(_value, name), "metavar": _placeholder(name, kind)}
            if kind is bool:
                how = {"action": argparse.BooleanOptionalAction}
            flag = "--" + name.replace("_", "-")
            group.add_argument(flag, default=argparse.SUPPRESS, help=option.description.replace("`", ""), **how)


def _placeholder(name: str, kind: Any) -> str:
    if get_origin(kind) is Literal:
        return "{" + ",".join(get_args(kind)) + "}"
    if schema.alternatives(kind)[0] in (int, float):
        return "N"
    return {"config": "FILE", "trace_url": "URL", "webhook_url": "URL"}.get(name, "TABLE")


def _value(name: str, text: str) -> Any:
    try:
        return config.from_text(name, text)
    except (TypeError, ValueError) as error:
        raise argparse.ArgumentTypeError(str(error)) from None
