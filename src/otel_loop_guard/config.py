"""Options from keywords or flags, the environment and a TOML file. Each beats the ones after it."""

import codecs
import json
import os
import tomllib
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from otel_loop_guard.dialects.mapped import AttributeNames
from otel_loop_guard.guard import schema
from otel_loop_guard.guard.options import GuardOptions, Policy
from otel_loop_guard.guard.schema import POSITIVE, Option, at_least
from otel_loop_guard.runs.facts import FactReader

PREFIX = "OTEL_LOOP_GUARD_"


class Options(GuardOptions, total=False):
    config: Annotated[str | os.PathLike[str], Option("A TOML file of options.")]
    events: Annotated[Literal["loops", "all"], Option("Which decisions are sent as events.")]
    include_content: Annotated[
        bool, Option("Put the start of a loop's arguments and result into its event or report. They may hold secrets.")
    ]
    idle_timeout: Annotated[float, Option("Seconds without a tool or model call after which a run ends.", POSITIVE)]
    max_runs: Annotated[int, Option("Open runs to keep. Every other cap on memory follows from it.", at_least(1))]
    attributes: Annotated[AttributeNames, Option("The attribute names of home-made spans.")]
    max_blocks: Annotated[
        int, Option("Turns of one loop that `block` mode answers with its suggestion before it halts.", at_least(1))
    ]
    record_unsampled: Annotated[
        bool, Option("Record the spans that the sampler drops, without exporting them. Instrumentor only.")
    ]


DEFAULTS: Options = {
    "preset": "balanced",
    "events": "loops",
    "include_content": False,
    "idle_timeout": 900,
    "max_runs": 10_000,
    "max_blocks": 3,
    "record_unsampled": False,
}


class Settings:
    """The options in force. Raises `TypeError` or `ValueError`, naming the option and where it was set."""

    def __init__(self, explicit: Mapping[str, Any]) -> None:
        schema.check(explicit, Options)
        environment = _from_environment()
        path = explicit.get("config") or environment.get("config")
        merged: dict[str, Any] = dict(DEFAULTS)
        for layer in (_from_file(Path(path)) if path else {}, environment, explicit):
            merged = _overlay(merged, layer)
        options = typing.cast(Options, merged)
        if options.get("attributes") and "tool" not in options["attributes"]:
            raise ValueError("attributes.tool must be set: it is how a home-made tool span is recognised")

        self.explicit = explicit
        self.policy = Policy(options)
        self.all_events = options["events"] == "all"
        self.include_content = options["include_content"]
        self.idle_timeout = options["idle_timeout"]
        self.max_runs = options["max_runs"]
        self.record_unsampled = options["record_unsampled"]
        self.max_blocks = options["max_blocks"]
        self.attributes = options.get("attributes")
        self.reader = FactReader(self.policy, self.attributes, self.include_content)


def written_options() -> dict[str, tuple[Any, Option]]:
    """The options that can be given as text, which leaves out functions."""
    return {
        name: (kind, option)
        for name, (kind, option) in schema.declared(Options).items()
        if get_origin(schema.alternatives(kind)[0]) is not get_origin(Callable[[], None])
    }


def from_text(name: str, text: str) -> Any:
    """The checked value of an environment variable or a flag. Tables are inline TOML or JSON."""
    kind = written_options()[name][0]
    value: Any = text
    word = text.strip().lower()
    if kind is bool:
        value = {"true": True, "1": True, "false": False, "0": False}.get(word, text)
    elif get_origin(kind) is Literal:
        value = word
    elif word in ("false", "off", "none") and type(None) in schema.alternatives(kind):
        value = False
    elif str not in schema.alternatives(kind):
        with suppress(ValueError):
            value = json.loads(text)
        with suppress(ValueError):
            value = tomllib.loads(f"value = {text}")["value"]
    options = _turn_off({name: value}, Options)
    schema.check(options, Options)
    return options[name]


def _from_environment() -> dict[str, Any]:
    names = {PREFIX + name.upper(): name for name in written_options()}
    options = {}
    for variable, text in os.environ.items():
        if variable.startswith(PREFIX) and text.strip():
            if variable not in names:
                raise TypeError(f"unknown variable {variable!r}; {schema.did_you_mean(variable, names)}")
            with _set_in(variable):
                options[names[variable]] = from_text(names[variable], text)
    return options


def _from_file(path: Path) -> dict[str, Any]:
    with _set_in(str(path)):
        try:
            data = path.read_bytes()
        except OSError as error:
            raise ValueError(f"cannot read the config file: {error.strerror}") from None
        utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        options = _turn_off(tomllib.loads(data.decode("utf-16" if utf16 else "utf-8-sig")), Options)
        schema.check(options, Options)
        if "config" in options:
            raise ValueError("config cannot be set in a config file")
    return options


def _turn_off(options: Mapping[str, Any], declaration: Any) -> dict[str, Any]:
    """TOML has no `None`, so `false` turns a rule off."""
    result = dict(options)
    for name, (kind, _) in schema.declared(declaration).items():
        value = options.get(name)
        if value is False and type(None) in schema.alternatives(kind):
            result[name] = None
        elif get_origin(kind) is Mapping and isinstance(value, dict):
            inner = get_args(kind)[1]
            result[name] = {key: _turn_off(v, inner) if isinstance(v, dict) else v for key, v in value.items()}
    return result


def _overlay(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(lower)
    for name, value in upper.items():
        both_tables = isinstance(value, Mapping) and isinstance(lower.get(name), Mapping)
        merged[name] = _overlay(lower[name], value) if both_tables else value
    return merged


@contextmanager
def _set_in(place: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(f"{place}: {error}") from None
