"""Runs the commands of docs/backends.md, and gives them traces of the last few days."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

from msgspec.structs import replace

from tests.dialects.recordings import spans_of
from tests.support.process import ROOT

DAY = 24 * 3600 * 10**9


def block(language, title):
    page = (ROOT / "docs" / "backends.md").read_text("utf-8")
    [text] = re.findall(rf'^```{language} title="{title}"\n(.*?)^```', page, re.DOTALL | re.MULTILINE)
    return text


def run(title, folder, **variables):
    """Gives what the command prints. Programs in `folder` come before those of this environment."""
    command = block("sh", title)
    path = os.pathsep.join([str(folder), str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | variables | {"PATH": path}
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", command], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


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
