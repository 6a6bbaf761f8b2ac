"""Picks the parts of a span or a log record that `dialects/privacy.py` knows to be safe."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from otel_loop_guard.dialects import privacy
from otel_loop_guard.dialects.record import Attributes
from otel_loop_guard.live.marking import LANGFUSE_MESSAGE
from otel_loop_guard.telemetry.catalog import REASON

_SUBJECT_KEYS = (*privacy.NAME_KEYS.split(), *privacy.STEP_KEYS.split())
_OPERATION_KEYS = privacy.OPERATION_KEYS.split()


@lru_cache(maxsize=16_384)
def _matches(pattern: str, name: str) -> bool:
    return re.fullmatch(pattern, name) is not None


class SafeParts:
    """Applies the lists of `dialects/privacy.py`, and the attribute names that the user gave for home-made spans."""

    def __init__(self) -> None:
        self._own_markers = self._own_names = self._own_figures = frozenset[str]()

    def learn(self, home_made: Mapping[str, Any]) -> None:
        """`home_made` is the `attributes` option."""
        self._own_markers |= {str(key) for key in home_made.values()}
        self._own_names |= {str(key) for role, key in home_made.items() if role in ("tool", "agent")}
        self._own_figures |= {str(key) for role, key in home_made.items() if role == "tokens"}

    def is_about_a_model(self, scope: str, attributes: Attributes, event_names: list[str]) -> bool:
        return (
            _matches(privacy.MODEL_SCOPES, scope)
            or any(_matches(privacy.MODEL_KEYS, name) for name in (*attributes, *event_names))
            or not self._own_markers.isdisjoint(attributes)
        )

    def attributes(self, attributes: Attributes | None) -> dict[str, Any]:
        kept = {key: value for key, value in (attributes or {}).items() if self._is_safe(key, value)}
        # Langfuse's status message may quote an error, unless it is the one that the guard wrote.
        if attributes and REASON in kept and attributes.get(LANGFUSE_MESSAGE) == kept[REASON]:
            kept[LANGFUSE_MESSAGE] = kept[REASON]
        return kept

    def span_name(self, name: str, attributes: Attributes, kept: Attributes) -> str:
        """Keeps a name such as `Agent.run` or `chat gpt-4o`. Any other may quote content, and becomes the operation."""
        subjects = [kept.get(key) for key in (*_SUBJECT_KEYS, *self._own_names)]
        if (
            re.fullmatch(privacy.CODE_NAME, name)
            or name in subjects
            or any(re.sub(around, "", name) in subjects for around in privacy.AROUND_A_NAME)
            or any(re.match(kinds, str(kept.get(key))) for key, kinds in privacy.NAMED_BY_SPAN.items())
            or f'{privacy.NAME_IN_METADATA}{name}"' in str(attributes.get("metadata"))
        ):
            return name
        return next((str(kept[key]) for key in _OPERATION_KEYS if key in kept), privacy.STRIPPED)

    def _is_safe(self, key: str, value: Any) -> bool:
        if _matches(privacy.WHOLE_KEYS, key) or key in self._own_names:
            return isinstance(value, str | int | float)
        if _matches(privacy.LABEL_KEYS, key):
            items = value if isinstance(value, tuple | list) else [value]
            return all(_is_scalar_without(privacy.NOT_A_LABEL, item) for item in items)
        if _matches(privacy.FIGURE_KEYS, key) or key in self._own_figures:
            return _is_scalar_without(privacy.NOT_A_FIGURE, value)
        return False


def is_plain(attributes: Attributes) -> bool:
    return any(_matches(privacy.PLAIN_KEYS, key) for key in attributes)


def event_name(name: str) -> str:
    return name if re.fullmatch(privacy.EVENT_NAME, name) else privacy.STRIPPED


def _is_scalar_without(pattern: str, value: Any) -> bool:
    return not re.search(pattern, value) if isinstance(value, str) else isinstance(value, int | float)
