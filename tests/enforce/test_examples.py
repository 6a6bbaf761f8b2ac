import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import need_module

EXAMPLES = Path(__file__).parents[2] / "examples"
NEEDS = {
    "hand_written_loop": "otel_loop_guard",
    "langchain_agent": "langchain",
    "pydantic_ai_agent": "pydantic_ai",
    "openai_agents_agent": "agents",
}


@pytest.mark.parametrize("example", sorted(path.stem for path in EXAMPLES.glob("*.py")))
def test_each_example_is_stopped_after_three_calls(example):
    need_module(NEEDS[example])
    lines = subprocess.check_output([sys.executable, EXAMPLES / f"{example}.py"], text=True).splitlines()
    assert lines[:-1] == ["search('warranty') ran"] * 3
    assert lines[-1].startswith("Loop guard: ")


@pytest.mark.parametrize(
    ("adapter", "package", "extra"),
    [
        ("langchain", "langchain", "langchain"),
        ("pydantic_ai", "pydantic_ai", "pydantic-ai"),
        ("openai_agents", "agents", "openai-agents"),
    ],
)
def test_an_adapter_without_its_framework_gives_the_install_command(adapter, package, extra):
    program = f"import sys; sys.modules[{package!r}] = None; import otel_loop_guard.enforce.{adapter}"
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert f'pip install ".[{extra}]"' in process.stderr.splitlines()[-1]
