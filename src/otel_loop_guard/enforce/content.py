"""A call's arguments, as the model gave them; and its result, with a suggestion added."""

import functools
import inspect
import json
from collections.abc import Callable
from typing import Any

_FRAMEWORKS = ("pydantic_ai", "agents", "langchain", "langgraph", "strands", "google.adk", "mcp", "fastmcp")
_CONTEXTS = ("Context", "ContextWrapper", "Runtime")
_PAUSES = ("GraphBubbleUp", "ApprovalRequired", "CallDeferred", "InterruptException")


class Parameters:
    """Names a function's arguments, however they were passed."""

    def __init__(self, function: Callable[..., Any]) -> None:
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:  # Some built-in functions have no signature.
            parameters = []
        self._positional = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self._rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "*")
        self._defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self._owner = next((name for name in self._positional[:1] if name in ("self", "cls")), None)
        self._bound: list[object] = []
        while isinstance(function, functools.partial):
            self._bound += function.args
            function = function.func
        if inspect.ismethod(function):
            self._bound.append(function.__self__)
        self.function_name: str = getattr(function, "__name__", type(function).__name__)

    def named(self, args: tuple[Any, ...], kwargs: dict[str, Any], identity: Callable[[object], str]) -> dict[str, Any]:
        """A method's `self` is compared by `identity`. A call counter on it would otherwise make each call look new."""
        named = self._defaults | kwargs
        named.update(zip(self._positional, args, strict=False))
        if rest := args[len(self._positional) :]:
            named[self._rest] = [value for value in rest if not _is_context(value)]
        if self._owner in named:
            named[self._owner] = identity(named[self._owner])
        elif self._bound:
            named.setdefault("self", [identity(value) for value in self._bound])
        return {name: value for name, value in named.items() if not _is_context(value)}


def decoded_arguments(args: Any) -> Any:
    """Decodes the JSON text that the model wrote, which may be empty or broken."""
    try:
        return json.loads(args) if args and isinstance(args, str) else args or {}
    except (ValueError, RecursionError):
        return args


def with_suggestion(result: Any, text: str) -> Any:
    """Adds the text to a copy of a string, dict or list. Other types are left alone, since code may rely on them."""
    if type(result) is dict:
        return {**result, "loop_guard": text}
    if type(result) is list:
        return [*result, text]
    return f"{result}\n\n{text}" if type(result) is str else result


def is_pause(error: BaseException) -> bool:
    """Says whether a framework raises this to put a call off, as for a person's approval, and not for a failure."""
    return any(kind.__name__ in _PAUSES and kind.__module__.startswith(_FRAMEWORKS) for kind in type(error).__mro__)


def _is_context(value: object) -> bool:
    """Says whether a framework passes the value to tools, and not the model."""
    kind = type(value)
    return kind.__name__.endswith(_CONTEXTS) and kind.__module__.startswith(_FRAMEWORKS)
