"""Runs a few lines of Python in a process of their own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def python(*arguments, **variables):
    """The finished process, which must succeed. It can import `tests`."""
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **variables}
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert process.returncode == 0, process.stderr
    return process


def program(source, **variables):
    return python("-c", textwrap.dedent(source), **variables)
