"""Runs the commands of docs/backends.md, and gives them traces of the last few days."""

import time

from msgspec.structs import replace

from tests.dialects.recordings import spans_of
from tests.support.manual import blocks, shell

DAY = 24 * 3600 * 10**9


def block(language, title):
    [text] = blocks(f'{language} title="{title}"', "docs/backends.md")
    return text


def run(title, folder, **variables):
    """Gives what the command prints. Programs in `folder` come before those of this environment."""
    return shell(block("sh", title), folder, **variables).stdout


def days_ago(days, spans):
    """The spans, moved by whole seconds so that they began then."""
    shift = (time.time_ns() - days * DAY - min(span.start for span in spans)) // 10**9 * 10**9
    return [replace(span, start=span.start + shift, end=span.end + shift) for span in spans]


def recorded(names, days=1):
    return [span for name in names for span in days_ago(days, spans_of(name))]


def findings(*reports):
    """What must not depend on the backend: each run's calls and loops, and what those wasted."""
    keys = ("code", "tool", "calls", "wasted_calls", "wasted_tokens")
    runs = (found for report in reports for found in report["runs"])
    return sorted((run["tool_calls"], [[loop[key] for key in keys] for loop in run["loops"]]) for run in runs)
