"""The manual's pages, and the snippets on them."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.process import ROOT

PAGES = {str(path.relative_to(ROOT)): path.read_text("utf-8") for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))}


def blocks(opening, page=None):
    """The code blocks that open with exactly this language and title, on one page or on all."""
    pattern = re.compile(rf"^```{opening}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return [block for name in ([page] if page else sorted(PAGES)) for block in pattern.findall(PAGES[name])]


def commands(containing=""):
    """The distinct command lines of the shell blocks that have no title, without their comments."""
    lines = {
        line.partition("  #")[0].strip() for block in blocks("sh") for line in block.replace("\\\n", "").splitlines()
    }
    return sorted(line for line in lines if containing in line)


def shell(command, folder, **variables):
    """Runs a command that must succeed. Programs in `folder` come first, and then those of this environment."""
    path = os.pathsep.join([str(folder), str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | variables | {"PATH": path}
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", command], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done
