"""The manual's snippets run, its links lead somewhere, and its references are the code's."""

import re
import runpy

import pytest

from otel_loop_guard.config import Settings
from tests.enforce.stacks import need_framework
from tests.support.process import ROOT, program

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
