"""Checks options against a `TypedDict` in which each one is declared once, with its type, range and description."""

import difflib
import functools
import types
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

import msgspec


@dataclass(frozen=True)
class Option:
    """Annotates an option. `valid` is a test of its value and the words for what passes."""

    description: str
    valid: tuple[Callable[[Any], bool], str] | None = None


def at_least(minimum: int) -> tuple[Callable[[Any], bool], str]:
    return (lambda value: value >= minimum), f"{minimum} or more"


POSITIVE: tuple[Callable[[Any], bool], str] = (lambda value: 0 < value < float("inf")), "above 0"


@functools.cache
def declared(schema: Any) -> dict[str, tuple[Any, Option]]:
    """Each option's type and annotation, by name."""
    hints = typing.get_type_hints(schema, include_extras=True)
    return {name: (hint.__origin__, hint.__metadata__[0]) for name, hint in hints.items()}


def alternatives(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (types.UnionType, typing.Union) else (kind,)


def did_you_mean(name: object, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(str(name), list(known), n=1, cutoff=0.0)
    return f"did you mean {nearest[0]!r}?"


def check(options: Mapping[str, Any], schema: Any, within: str = "") -> None:
    """Raises `TypeError` for an unknown option or a wrong type, and `ValueError` for a value out of range."""
    known = declared(schema)
    for name, value in options.items():
        if name not in known:
            raise TypeError(f"unknown option {within + str(name)!r}; {did_you_mean(name, known)}")
        kind, option = known[name]
        _check_type(within + name, value, kind)
        if value is not None and option.valid and not option.valid[0](value):
            raise ValueError(f"{within}{name} must be {option.valid[1]}{_instead_of(name, value)}")


def describe(kind: Any) -> str:
    """A type, in the words of an error message or the manual."""
    if len(choices := alternatives(kind)) > 1:
        return " or ".join(map(describe, choices))
    if get_origin(kind) is Literal:
        return "one of " + ", ".join(map(repr, get_args(kind)))
    names = {int: "an integer", float: "a number", bool: "true or false", str: "a string", type(None): "off"}
    names |= {Sequence: "a list of strings", Callable: "a function"}  # type: ignore[dict-item]
    return names.get(get_origin(kind) or kind, "a table")


def _instead_of(name: str, value: Any) -> str:
    """A webhook's URL is a secret, also where it was put into the wrong table."""
    return "" if "webhook" in f"{name} {value!r}" else f", not {value!r}"


def _check_type(name: str, value: Any, kind: Any) -> None:
    fitting = [choice for choice in alternatives(kind) if _fits(value, choice)]
    if not fitting:
        raise TypeError(f"{name} must be {describe(kind).replace('off', 'None')}{_instead_of(name, value)}")
    kind = fitting[0]
    if typing.is_typeddict(kind):
        check(value, kind, f"{name}.")
    elif get_origin(kind) is Literal and value not in get_args(kind):
        raise ValueError(f"{name} must be {describe(kind)}, not {value!r}")
    elif get_origin(kind) is Mapping and typing.is_typeddict(inner := get_args(kind)[1]):
        for key, item in value.items():
            _check_type(f'{name}."{key}"', item, inner)


def _fits(value: Any, kind: Any) -> bool:
    """A wrong word or a wrong entry of a table fits, so that it can be given an error of its own."""
    outlines = {Literal: str, Mapping: dict[str, Any]}
    outline = outlines.get(Mapping if typing.is_typeddict(kind) else get_origin(kind), kind)
    try:
        msgspec.convert(float(value) if isinstance(value, float) else value, outline)  # NumPy's floats are subclasses.
    except msgspec.ValidationError:
        return False
    return True
