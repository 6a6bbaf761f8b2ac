import subprocess
import sys
from pathlib import Path

import pytest

from tests.enforce.stacks import PACKAGES, need_framework
from tests.support.process import python
from tests.support.programs import need_module

EXAMPLES = Path(__file__).parents[2] / "examples"
MCP_SERVER = EXAMPLES / "mcp_server.py"


@pytest.mark.parametrize("example", sorted(path.stem for path in EXAMPLES.glob("*.py") if path != MCP_SERVER))
def test_each_example_is_stopped_after_three_calls(example):
    if example.endswith("_agent"):
        need_framework(example.removesuffix("_agent"))
    lines = subprocess.check_output([sys.executable, EXAMPLES / f"{example}.py"], text=True).splitlines()
    assert lines[:-1] == ["search('warranty') ran"] * 3
    assert lines[-1].startswith("Loop guard: ")


def test_an_mcp_server_blocks_the_client_that_loops_and_no_other():
    need_module("mcp.server.mcpserver")
    *searches, first, search, second = python(MCP_SERVER, NO_PROXY="127.0.0.1").stdout.splitlines()
    assert [*searches, search] == ["search('warranty') ran"] * 4
    assert first.startswith("The first client gets: Loop guard: ")
    assert second == "The second client gets: There is no article that matches this search."


@pytest.mark.parametrize("adapter", PACKAGES)
def test_an_adapter_without_its_framework_gives_the_install_command(adapter):
    package, extra = PACKAGES[adapter], adapter.replace("_", "-")
    program = f"import sys; sys.modules[{package!r}] = None; import otel_loop_guard.enforce.{adapter}"
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert f'pip install ".[{extra}]"' in process.stderr.splitlines()[-1]
