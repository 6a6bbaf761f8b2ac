"""Ways of reading attributes that the coding agents share. Their numbers and booleans may be strings."""

import hashlib
import math
import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from otel_loop_guard.dialects.facts import Call
from otel_loop_guard.dialects.tokens import number
from otel_loop_guard.guard.content import UNKNOWN, Unknown, canonical, parse


def seconds(milliseconds: Any) -> float | None:
    return None if (found := number(milliseconds)) is None else found / 1000


def is_false(value: Any) -> bool:
    return value is False or value == "false"


def text(value: Any) -> Any:
    """Returns a string as it is. Any other value, such as an attribute that was sent empty, is `UNKNOWN`."""
    return value if type(value) is str else UNKNOWN


def fields(content: Any) -> Mapping[str, Any]:
    """Returns the members of a JSON object. Anything else has none."""
    value = parse(content, math.inf)
    return value if isinstance(value, Mapping) else {}


def arguments(content: Any, narration: str | None = None) -> Any:
    """Returns a call's arguments as text that is the same in every record of the call.

    The one named `narration` is left out, since the model rewords it freely for its user.
    """
    if type(value := parse(content, math.inf)) is not dict:
        return text(content)
    return canonical({name: item for name, item in value.items() if name != narration}).decode("utf-8", "replace")


def without_envelope(call: Call, *parts: re.Pattern[str]) -> Call:
    """Takes a shell tool's own lines off a result, since they hold times and ids that are new with every command.

    Each pattern is removed once. If it has the group `code`, that is the command's exit code.
    """
    output, failed = call.result, call.failed
    for pattern in parts if type(output) is str else ():
        if found := pattern.search(output):
            output = output[: found.start()] + output[found.end() :]
            failed = failed or found.groupdict().get("code") not in (None, "0", "(none)")
    return replace(call, result=output, failed=failed)


def text_and_media(content: Any) -> tuple[Any, list[Any]]:
    """Splits a result that is a list of blocks into its text and the other blocks, such as images."""
    if type(content) is not list:
        return content, []
    texts = [block["text"] for block in content if type(block) is dict and type(block.get("text")) is str]
    return "\n".join(texts), [block for block in content if type(block) is not dict or "text" not in block]


def with_media(result: Any, media: list[Any]) -> Any:
    """Adds a checksum of the images or files that came with a result, whose own text may be a fixed sentence."""
    if not media or type(result) is Unknown:
        return result
    checksum = hashlib.sha256(canonical(media)).hexdigest()
    return f"{canonical(result).decode('utf-8', 'replace')}\nsha256:{checksum}"


def user_id(value: Any) -> str | None:
    """An e-mail address is personal data, and must not reach the guard's events."""
    return value if type(value) is str and "@" not in value else None
