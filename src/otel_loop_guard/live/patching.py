"""Follows the calls of a method of the SDK, where the SDK has no hook for them."""

from collections.abc import Callable
from typing import Any

import wrapt


class AfterEachCall:
    """Gives `hook` the instance and the result of each call, until it is removed."""

    def __init__(self, owner: type, name: str, hook: Callable[[Any, Any], None]) -> None:
        self.original = getattr(owner, name)
        self._owner, self._name, self._hook = owner, name, hook
        self._is_removed = False
        self._wrapper = wrapt.wrap_function_wrapper(owner, name, self._call)

    def remove(self) -> None:
        """If someone has wrapped this wrapper, it has to stay in place, and does nothing from now on."""
        self._is_removed = True
        if vars(self._owner)[self._name] is self._wrapper:
            setattr(self._owner, self._name, self._wrapper.__wrapped__)

    def _call(self, method: Callable[..., Any], instance: Any, args: Any, kwargs: Any) -> Any:
        result = method(*args, **kwargs)
        if not self._is_removed:
            self._hook(instance, result)
        return result
