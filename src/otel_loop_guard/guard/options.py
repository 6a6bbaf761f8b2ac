"""The guard's options and presets, and what they come to for one tool."""

import functools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, TypedDict

from otel_loop_guard.guard.schema import POSITIVE, Option, at_least


class Thresholds(TypedDict, total=False):
    """Options that can be set for all tools or for one. `None` turns the rule off."""

    repeat_threshold: Annotated[
        int | None,
        Option("Identical calls that make a loop; under `balanced`, only if their results are unknown.", at_least(2)),
    ]
    stagnation_threshold: Annotated[
        int | None, Option("Identical calls in a row with one result that make a loop.", at_least(2))
    ]
    error_threshold: Annotated[
        int | None, Option("Turns with the same error that make a loop. `balanced` only.", at_least(2))
    ]
    no_progress_threshold: Annotated[
        int | None, Option("Turns in a row with nothing new that make a loop. `balanced` only.", at_least(2))
    ]
    recurrence_threshold: Annotated[
        int | None, Option("Repeats with other calls in between that make a loop. `balanced` only.", at_least(2))
    ]
    max_wait: Annotated[
        float | None, Option("Seconds of waiting with nothing new that make a loop. `balanced` only.", POSITIVE)
    ]


class ToolOptions(Thresholds, total=False):
    ignore: Annotated[bool, Option("Leave the tool's calls out altogether.")]
    ignore_args: Annotated[Sequence[str], Option("Arguments that do not make a call different, at any depth.")]
    ignore_result_fields: Annotated[
        Sequence[str], Option("Fields of a JSON result that do not make it different, at any depth.")
    ]
    wait: Annotated[
        bool | Mapping[str, Any],
        Option("The tool waits or polls. With a table, only calls with these argument values do."),
    ]


class GuardOptions(Thresholds, total=False):
    preset: Annotated[Literal["balanced", "strict", "repeats"], Option("The rules, and the defaults of their options.")]
    max_calls: Annotated[int | None, Option("The budget of tool calls for one run.", at_least(1))]
    max_cycle_length: Annotated[
        int | None,
        Option("The longest cycle to recognise.", (lambda n: n == 0 or 2 <= n <= 1000, "0, or from 2 to 1000")),
    ]
    cycle_threshold: Annotated[int | None, Option("Laps that make a cycle.", at_least(2))]
    max_signature_length: Annotated[
        int, Option("Has no effect, since every signature is kept as a digest.", at_least(1))
    ]
    attribute_length_limit: Annotated[
        int | None,
        Option("The length at which the sender or a backend truncates strings. Usually inferred.", at_least(1)),
    ]
    signature: Annotated[
        Callable[[str, Any], str] | None, Option("`signature(tool, args)`: calls that give equal strings are equal.")
    ]
    result_signature: Annotated[
        Callable[[Any], str] | None, Option("`result_signature(result)`: the text to compare in place of a result.")
    ]
    tools: Annotated[Mapping[str, ToolOptions], Option("Options for single tools, by name or glob.")]


_STRICT: GuardOptions = {
    "max_calls": 50,
    "repeat_threshold": 3,
    "stagnation_threshold": 2,
    "max_cycle_length": 0,
    "cycle_threshold": 2,
    "max_signature_length": 200_000,
}
PRESETS: dict[str, GuardOptions] = {
    "balanced": {
        **_STRICT,
        "max_calls": None,
        "repeat_threshold": 6,
        "stagnation_threshold": 3,
        "error_threshold": 3,
        "no_progress_threshold": 3,
        "recurrence_threshold": 4,
        "max_wait": 1800,
        "max_cycle_length": 10,
    },
    "strict": _STRICT,
    "repeats": {**_STRICT, "max_calls": None, "stagnation_threshold": None},
}

_WAITING_WORDS = frozenset({"wait", "await", "sleep", "pause", "delay", "poll"})
_WORDS_OF_A_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


@dataclass(frozen=True, slots=True)
class ToolPolicy:
    """The options in force for one tool."""

    name: str
    seed: int
    """For the digests of its calls."""
    named_for_waiting: bool
    """Its name has a word such as "wait" or "poll", and no option says whether it waits."""
    repeat_threshold: int | None = None
    stagnation_threshold: int | None = None
    error_threshold: int | None = None
    no_progress_threshold: int | None = None
    recurrence_threshold: int | None = None
    max_wait: float | None = None
    ignore: bool = False
    ignore_args: Sequence[str] = ()
    ignore_result_fields: Sequence[str] = ()
    wait: bool | Mapping[str, Any] | None = None
    """`None` leaves it to each call's arguments."""


class Policy:
    """Checked options laid over their preset."""

    def __init__(self, options: GuardOptions) -> None:
        preset = options.get("preset", "balanced")
        merged: GuardOptions = {**PRESETS[preset], **options}
        self.balanced = preset == "balanced"
        self.max_calls = merged["max_calls"]
        self.cycle_threshold = merged["cycle_threshold"] or 0
        self.max_cycle_length = (self.cycle_threshold and merged["max_cycle_length"]) or 0
        self.attribute_length_limit = merged.get("attribute_length_limit")
        self.signature = merged.get("signature")
        self.result_signature = merged.get("result_signature")

        defaults = {name: merged.get(name) for name in Thresholds.__annotations__}
        tools = {pattern: dict(entry) for pattern, entry in merged.get("tools", {}).items()}
        self.matched_patterns: set[str] = set()
        """The keys of `tools` that have applied to some tool so far."""
        self.for_tool = functools.lru_cache(maxsize=1024)(
            functools.partial(_tool_policy, defaults, tools, self.matched_patterns)
        )
        entries: list[dict[str, Any]] = [defaults, *tools.values()]
        self.highest_threshold: int = max(
            (n for entry in entries for name, n in entry.items() if name.endswith("_threshold") and n), default=0
        )


def matching(patterns: Collection[str], name: str) -> list[str]:
    """The keys of a table that apply to a name, weakest first: globs in the order written, then the name itself."""
    globs = [pattern for pattern in patterns if pattern != name and fnmatchcase(name, pattern)]
    return [*globs, name] if name in patterns else globs


def _tool_policy(
    defaults: dict[str, Any], tools: dict[str, dict[str, Any]], matched: set[str], tool: str
) -> ToolPolicy:
    options = dict(defaults)
    for pattern in matching(tools, tool):
        options |= tools[pattern]
        matched.add(pattern)
    named_for_waiting = not _WAITING_WORDS.isdisjoint(map(str.lower, _WORDS_OF_A_NAME.findall(tool)))
    return ToolPolicy(tool, hash(tool) % 2**64, named_for_waiting and "wait" not in options, **options)
