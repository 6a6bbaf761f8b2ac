"""The manual's snippets run, its links lead somewhere, and its references are the code's."""

import re
import runpy
import shlex

import pytest

from otel_loop_guard import cli
from otel_loop_guard.config import Settings
from tests.enforce.stacks import need_framework
from tests.support.process import ROOT, program, python

PAGES = {str(path.relative_to(ROOT)): path.read_text("utf-8") for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))}


def blocks(language):
    return [
        pytest.param(block, id=f"{page}-{number}")
        for page in sorted(PAGES)
        for number, block in enumerate(re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE))
    ]


@pytest.mark.parametrize("source", blocks("python"))
def test_python_runs(source):
    for adapter in re.findall(r"otel_loop_guard\.enforce\.(\w+)", source):
        need_framework(adapter)
    assert "Traceback" not in program(source).stderr


@pytest.mark.parametrize("source", blocks("toml"))
def test_toml_is_a_valid_config(source, tmp_path):
    (tmp_path / "guard.toml").write_text(source)
    settings = Settings({"config": tmp_path / "guard.toml"})
    assert settings.attributes or settings.policy.for_tool("hand_in").ignore_args


def our_commands():
    """Gives the arguments of each `otel-loop-guard` in a shell block."""
    lines = {line for block in blocks("sh") for line in block.values[0].splitlines()}
    found = (re.search(r"(?:^|\| |bin/)otel-loop-guard (.*)", line) for line in sorted(lines))
    return sorted({tuple(shlex.split(match[1], comments=True)) for match in found if match})


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Gives the file of the demo's traces, and what the demo printed."""
    traces = tmp_path_factory.mktemp("demo") / "traces.jsonl"
    return traces, python("-m", "otel_loop_guard", "demo", "--save", traces, COLUMNS="200").stdout


@pytest.mark.parametrize("arguments", our_commands(), ids=" ".join)
def test_commands_run(arguments, demo, tmp_path, monkeypatch, capsys):
    """Those that listen or send are only parsed here. tests/serve runs them on ports of its own."""
    if arguments[0] == "serve" or "--endpoint" in arguments:
        assert cli._parser().parse_args(arguments).command == arguments[0]
        return
    monkeypatch.chdir(tmp_path)
    [config] = re.findall(r"^```toml\n(.*?)^```", PAGES["docs/tuning.md"], re.DOTALL | re.MULTILINE)
    (tmp_path / "guard.toml").write_text(config)
    arguments = list(arguments)
    if arguments[0] == "audit":
        arguments[1] = str(demo[0])
    if "--explain" in arguments:
        arguments[-1] = re.findall(r'"traceId": ?"(\w{32})"', demo[0].read_text())[-1]
    assert cli.main(arguments) == ("--fail-on-loop" in arguments)


@pytest.mark.parametrize("block", blocks('text title="demo"') + blocks('text title="audit"'))
def test_sample_output_is_what_the_commands_print(block, demo):
    traces, printed = demo
    printed += python("-m", "otel_loop_guard", "audit", traces).stdout
    assert {line.strip() for line in block.splitlines()} - {"..."} <= {line.strip() for line in printed.splitlines()}


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_references_are_up_to_date():
    for name, write in runpy.run_path(str(ROOT / "docs" / "generate.py"))["FILES"].items():
        assert (ROOT / name).read_text("utf-8") == write(), "run: python docs/generate.py"
