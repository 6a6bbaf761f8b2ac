"""The JSON bodies that are posted. Their `text` is in Slack's markup."""

import html
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from otel_loop_guard.telemetry import catalog

Message = dict[str, Any]

_MOST_LINES = 10
# These begin or join a mention or a link: @here, #general, https://x, x.com and [x](y).
_MARKUP = re.compile(r"[@#:\]](?=\S)|\.(?=[^\s\d])")
_ZERO_WIDTH_SPACE = "\u200b"


class Cause(NamedTuple):
    """Loops that agree in all of this share one message."""

    service: str
    agent: str
    version: str | None
    environment: str | None
    code: str
    tool: str

    def headline(self) -> str:
        release = ", ".join(filter(None, (self.version, self.environment)))
        who = f"{self.service}/{self.agent}" + (f" ({release})" if release else "")
        return _plain(f"{self.code} in {who}")


def cause_of(message: Message) -> Cause:
    names = catalog.SERVICE, catalog.AGENT, catalog.VERSION, catalog.ENVIRONMENT, catalog.CODE, catalog.TOOL
    return Cause._make(message.get(name) for name in names)


def about_loop(attributes: Message, trace_id: str | None, span_id: str | None, link: str | None) -> Message:
    """`attributes` are those of the loop's event."""
    lines = [cause_of(attributes).headline(), _plain(attributes[catalog.REASON])]
    if link:
        lines.append(f"<{html.escape(link.replace('|', '%7C'), quote=False)}|Open the trace>")
    elif trace_id:
        lines.append(f"Trace {trace_id}")
    ids = {"trace_id": trace_id, "span_id": span_id} if trace_id else {}
    return {"text": "\n".join(lines), **ids, **attributes}


def about_counts(counts: Mapping[Cause, int], total: int) -> Message:
    """`total` also takes in the loops whose causes were too many to keep."""
    most = sorted(counts.items(), key=lambda item: -item[1])[:_MOST_LINES]
    lines = [f"{total:,} more {'loop' if total == 1 else 'loops'} had no message:"]
    lines += [f"• {count:,} of {cause.headline()}, at {_plain(cause.tool)}" for cause, count in most]
    if rest := total - sum(count for _, count in most):
        lines.append(f"• {rest:,} with other causes")
    return {"text": "\n".join(lines), "loop_guard.loops": total}


def _plain(text: str) -> str:
    """A model can choose a tool's name, so no name may act as markup. The text still looks the same."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return html.escape(_MARKUP.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", printable), quote=False)
