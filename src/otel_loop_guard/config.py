"""Options from keywords or flags, the environment and a TOML file. Each beats the ones after it."""

import functools
import json
import os
import re
import tomllib
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict, get_args, get_origin

import webencodings

from otel_loop_guard.dialects.mapped import AttributeNames
from otel_loop_guard.guard import schema
from otel_loop_guard.guard.options import GuardOptions, Policy, matching
from otel_loop_guard.guard.schema import POSITIVE, Option, at_least

PREFIX = "OTEL_LOOP_GUARD_"

# Kubernetes gives every pod such variables for each Service, and a Service's name may begin with otel-loop-guard.
_SET_BY_KUBERNETES = re.compile(r"\w+_(SERVICE_(HOST|PORT)\w*=|PORT_\d+_(TCP|UDP|SCTP)\w*=|PORT=(tcp|udp|sctp)://)")
_DOTTED_NAME = re.compile(
    r"^\s*\[(prices|services|agents|tools)\.([\w-]+(?:\.(?!tools?\b|wait\b)[\w-]+)+)", re.MULTILINE
)
_PRICE = (lambda dollars: 0 <= dollars < float("inf")), "0 or more"
_TRACE_URL = re.compile(r"(?i:https?)://[^\s/]\S*\{trace_id\}\S*").fullmatch
_WEBHOOK_URL = re.compile(r"(?i:https?)://(?![/?#])[!-~]+").fullmatch


class Price(TypedDict, total=False):
    input: Annotated[float, Option("US dollars for a million input tokens.", _PRICE)]
    cached_input: Annotated[float, Option("US dollars for a million input tokens that were read from a cache.", _PRICE)]
    cache_write: Annotated[float, Option("US dollars for a million input tokens that were written to a cache.", _PRICE)]
    output: Annotated[float, Option("US dollars for a million output tokens.", _PRICE)]


class Options(GuardOptions, total=False):
    config: Annotated[str | os.PathLike[str], Option("A TOML file of options.")]
    events: Annotated[Literal["loops", "all"], Option("Which decisions are sent as events.")]
    include_content: Annotated[
        bool,
        Option(
            "Put the start of a loop's arguments and result into its event, report and webhook message, and of its "
            "error into the log. They may hold secrets."
        ),
    ]
    strip_content: Annotated[
        bool, Option("Judge each span, then take its content off before any exporter sees it. In the process only.")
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
    max_series: Annotated[int, Option("The cap on the series of each metric.", at_least(1))]
    trace_url: Annotated[
        str,
        Option(
            "A link to a trace in your backend, for reports, logs and `/loops`.",
            (lambda url: bool(_TRACE_URL(url)), "an http or https URL with {trace_id} in it"),
        ),
    ]
    webhook_url: Annotated[
        str,
        Option(
            "Where to POST each loop as JSON, with a text for chat. It is a secret, and is never logged.",
            (lambda url: bool(_WEBHOOK_URL(url)), "an http or https URL, in ASCII and with no spaces"),
        ),
    ]
    evaluations: Annotated[bool, Option("Also send the event `gen_ai.evaluation.result` for each run.")]
    prices: Annotated[Mapping[str, Price], Option("What models cost, by name or glob.")]
    services: Annotated[Mapping[str, GuardOptions], Option("Options for single services, by name or glob.")]
    agents: Annotated[Mapping[str, GuardOptions], Option("Options for single agents, by name or glob.")]


DEFAULTS: Options = {
    "preset": "balanced",
    "events": "loops",
    "include_content": False,
    "strip_content": False,
    "idle_timeout": 900,
    "max_runs": 10_000,
    "max_blocks": 3,
    "record_unsampled": False,
    "max_series": 2000,
    "evaluations": False,
}


Section = tuple[tuple[str, str], ...]
"""Tables and the patterns in them, such as `(("agents", "planner"), ("tools", "search"))`."""


class Settings:
    """The options in force. Raises `TypeError` or `ValueError`, naming the option and where it was set."""

    def __init__(self, explicit: Mapping[str, Any]) -> None:
        schema.check(explicit, Options)
        environment = _from_environment()
        path = explicit.get("config") or environment.get("config")
        self.path = Path(path) if path else None
        layers = _from_file(self.path) if self.path else {}, environment, explicit
        merged: dict[str, Any] = functools.reduce(_overlay, layers, dict(DEFAULTS))
        options = typing.cast(Options, merged)
        if options.get("attributes") and "tool" not in options["attributes"]:
            raise ValueError("attributes.tool must be set: it is how a home-made tool span is recognised")
        if options["strip_content"] and options["include_content"]:
            raise ValueError("strip_content cannot be set with include_content, which puts content into events")

        self.explicit = explicit
        self.options: Mapping[str, Any] = merged
        self._policies = _Policies(merged)
        self.policy_for = functools.lru_cache(maxsize=4096)(self._policies.find)
        self.policy = self.policy_for(None)
        self.all_events = options["events"] == "all"
        self.include_content = options["include_content"]
        self.strip_content = options["strip_content"]
        self.idle_timeout = options["idle_timeout"]
        self.max_runs = options["max_runs"]
        self.record_unsampled = options["record_unsampled"]
        self.max_blocks = options["max_blocks"]
        self.max_series = options["max_series"]
        self.trace_url = options.get("trace_url")
        self.webhook_url = options.get("webhook_url")
        self.evaluations = options["evaluations"]
        self.prices: Mapping[str, Mapping[str, float]] = merged.get("prices", {})
        self.attributes = options.get("attributes")
        self.by_agent = bool(merged.get("agents"))

    def unmatched_sections(self) -> list[Section]:
        """The sections for services, agents and tools that have applied to nothing so far."""
        return [*self._policies.unmatched()]


class _Policies:
    """Makes one `Policy` for each set of sections under `services` and `agents` that is found to apply together."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self._made: dict[Section, Policy] = {}

    def find(self, service: str | None, agent: str | None = None) -> Policy:
        """An agent's sections beat its service's, and those beat the options for all."""
        sections = tuple(
            (table, pattern)
            for table, name in (("services", service), ("agents", agent))
            if name is not None
            for pattern in matching(self._options.get(table, {}), name)
        )
        if sections not in self._made:
            layers = (self._options[table][pattern] for table, pattern in sections)
            merged = functools.reduce(_overlay, layers, self._options)
            self._made.setdefault(sections, Policy(typing.cast(GuardOptions, merged)))
        return self._made[sections]

    def unmatched(self) -> Iterator[Section]:
        yield from self._unmatched_tools((), self._options, [*self._made.values()])
        for table in ("services", "agents"):
            for pattern, options in self._options.get(table, {}).items():
                section = (table, pattern)
                if policies := [policy for sections, policy in self._made.items() if section in sections]:
                    yield from self._unmatched_tools((section,), options, policies)
                else:
                    yield (section,)

    @staticmethod
    def _unmatched_tools(within: Section, options: Mapping[str, Any], policies: list[Policy]) -> Iterator[Section]:
        for pattern in options.get("tools", {}):
            if not any(pattern in policy.matched_patterns for policy in policies):
                yield (*within, ("tools", pattern))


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
    elif kind is str:
        value = text.strip()  # A variable that was filled from a file often ends in a newline.
    elif str not in schema.alternatives(kind):
        with suppress(ValueError):
            value = json.loads(text)
        with suppress(ValueError):
            value = tomllib.loads(f"value = {text}")["value"]
    options = _turn_off({name: value}, Options)
    schema.check(options, Options)
    return options[name]


def stripping_despite_errors() -> tuple[bool, dict[str, Any]]:
    """Reads `strip_content` and `attributes` where `Settings` has refused the environment or the file.

    The error may be in `strip_content` itself, so a name that begins like it counts, and any value but false.
    """
    text, names = "", dict[str, Any]()
    with suppress(KeyError, OSError):
        text, _ = webencodings.decode(Path(os.environ[PREFIX + "CONFIG"]).read_bytes(), "utf-8")
    with suppress(KeyError, TypeError, ValueError):
        names |= tomllib.loads(text)["attributes"]
    with suppress(KeyError, TypeError, ValueError):
        names |= from_text("attributes", os.environ[PREFIX + "ATTRIBUTES"])
    in_environment = [value for name, value in os.environ.items() if name.startswith(PREFIX + "STRIP") and value]
    values = in_environment or re.findall(r"""^\s*["']?strip[\w"'-]*\s*[=:]\s*(\S+)""", text, re.MULTILINE)
    return any(value.strip().lower() not in ("false", "0") for value in values), names


def _from_environment() -> dict[str, Any]:
    names = {PREFIX + name.upper(): name for name in written_options()}
    options = {}
    for variable, text in os.environ.items():
        if variable.startswith(PREFIX) and text.strip() and not _SET_BY_KUBERNETES.match(f"{variable}={text}"):
            if variable not in names:
                raise TypeError(f"unknown variable {variable!r}; {schema.did_you_mean(variable, names)}")
            with _set_in(variable):
                options[names[variable]] = from_text(names[variable], text)
    return options


def _from_file(path: Path) -> dict[str, Any]:
    with _set_in(str(path)):
        try:
            text, _ = webencodings.decode(path.read_bytes(), "utf-8", errors="strict")
        except OSError as error:
            raise ValueError(f"cannot read the config file: {error.strerror}") from None
        options = _turn_off(tomllib.loads(text), Options)
        try:
            schema.check(options, Options)
        except TypeError as error:
            if dotted := _DOTTED_NAME.search(text):
                raise TypeError(f'{error}\nA name with a dot needs quotes: [{dotted[1]}."{dotted[2]}"]') from None
            raise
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
    except (TypeError, ValueError, RecursionError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(f"{place}: {error}") from None
