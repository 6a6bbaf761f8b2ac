"""The manual's snippets run, its links lead somewhere, and its references are the code's."""

import json
import re
import runpy
import shlex
import tomllib

import pytest

from otel_loop_guard import cli
from otel_loop_guard.config import Settings
from tests.enforce.stacks import need_framework
from tests.support.manual import PAGES, blocks, commands, shell
from tests.support.process import ROOT, program, python
from tests.support.programs import need_module
from tests.support.webhook import Endpoint

WHERE_COMMANDS_ARE_TESTED = {
    r"otel-loop-guard (audit|demo(?! --endpoint))|opentelemetry-instrument |^pip install|OTEL_LOOP_GUARD_": "here",
    r"otel-loop-guard (serve|demo --endpoint)|otelcol-contrib |^helm install": "tests/fleet/test_manual.py",
    r"^promtool test rules|^python -m dashboards\.generator$": "tests/fleet, on the same files",
    r"^python3 -m venv|^python benchmarks/(accuracy|ablation)": ".ci/run",
    r"^go run go\.opentelemetry\.io/collector/cmd/builder": ".ci/install-tools",
    r"^python benchmarks/|^pre-commit install$|^\.ci/quick$": "by hand: they measure time, or are a part of .ci/run",
    r"^docker ": "nowhere, as the manual says",
    r"^export (CLAUDE_CODE|OTEL_(EXPORTER|LOG|INSTRUMENTATION))_": "nowhere: those programs are only replayed",
}

AGENT = """
from opentelemetry import trace

tracer = trace.get_tracer("shop")
agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "assistant"}
call = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}
content = {"gen_ai.tool.call.arguments": "warranty", "gen_ai.tool.call.result": "No articles match."}
with tracer.start_as_current_span("invoke_agent assistant", attributes=agent):
    for _ in range(3):
        tracer.start_span("execute_tool search", attributes=call | content).end()
"""


def each_block(opening):
    found = [(f"{page}-{n}", block) for page in sorted(PAGES) for n, block in enumerate(blocks(opening, page))]
    return pytest.mark.parametrize("block", [pytest.param(block, id=name) for name, block in found])


def test_each_command_is_accounted_for():
    assert [line for line in commands() if not any(re.search(kind, line) for kind in WHERE_COMMANDS_ARE_TESTED)] == []


@each_block("python")
def test_python_runs(block):
    for adapter in re.findall(r"otel_loop_guard\.enforce\.(\w+)", block):
        need_framework(adapter)
    assert "Traceback" not in program(block).stderr


@each_block("toml")
def test_toml_is_a_valid_config(block, tmp_path):
    (tmp_path / "guard.toml").write_text(block)
    settings = Settings({"config": tmp_path / "guard.toml"})
    assert settings.attributes or settings.policy.for_tool("hand_in").ignore_args


def test_the_settings_of_other_programs_parse():
    assert all(map(json.loads, blocks("json")))
    assert [list(tomllib.loads(block)) for block in blocks('toml title="config.toml"')] == [["otel"]]


@pytest.mark.parametrize("command", [line for line in commands() if line.startswith("pip install")])
def test_pip_is_asked_only_for_what_ci_installs(command):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    known = {f".[{extra}]" for extra in extras} | {re.split("[>=]", package)[0] for package in extras["dev"]}
    assert set(shlex.split(command)[2:]) - {"-e"} <= known


@pytest.mark.parametrize("command", commands("opentelemetry-instrument "))
def test_an_instrumented_agent_logs_what_the_manual_shows(command, tmp_path):
    need_module("opentelemetry.distro")
    (tmp_path / command.split()[-1]).write_text(AGENT)
    no_exporters = {f"OTEL_{signal}_EXPORTER": "none" for signal in ("TRACES", "METRICS", "LOGS")}
    logged = shell(command, tmp_path, OTEL_SERVICE_NAME="shop", **no_exporters).stderr
    logged = re.sub(r"trace \w{32}", "trace 4bf92f35...", logged)
    if not command.startswith("opentelemetry-instrument"):
        logged = re.sub(r"Options set: \w+", "Options set: none", logged)
    assert [line for line in "".join(blocks('text title="instrument"')).splitlines() if line not in logged] == []


def test_the_demo_posts_its_loops_to_the_webhook(tmp_path):
    [block] = blocks("sh", "docs/notifications.md")
    with Endpoint() as endpoint:
        local, replaced = re.subn(r'https://hooks\.slack\.com[^"]*', endpoint.url, block)
        assert replaced == 1
        shell(local, tmp_path, no_proxy="127.0.0.1")
    assert len(endpoint.messages) == 4
    assert all("|Open the trace>" in message["text"] for message in endpoint.messages)


def offline_commands():
    """Gives the arguments of each `audit`, and of each `demo` that sends nothing."""
    found = (re.search(r"(?:^|\| |bin/)otel-loop-guard ((?:audit|demo(?! --endpoint)).*)", line) for line in commands())
    return sorted({tuple(shlex.split(match[1])) for match in found if match})


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Gives the file of the demo's traces, and what the demo printed."""
    traces = tmp_path_factory.mktemp("demo") / "traces.jsonl"
    return traces, python("-m", "otel_loop_guard", "demo", "--save", traces, COLUMNS="200").stdout


@pytest.mark.parametrize("arguments", offline_commands(), ids=" ".join)
def test_commands_run(arguments, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [config] = blocks("toml", "docs/tuning.md")
    (tmp_path / "guard.toml").write_text(config)
    arguments = list(arguments)
    if arguments[0] == "audit":
        arguments[1] = str(demo[0])
    if "--explain" in arguments:
        arguments[-1] = re.findall(r'"traceId": ?"(\w{32})"', demo[0].read_text())[-1]
    assert cli.main(arguments) == ("--fail-on-loop" in arguments)


@each_block('text title="(?:demo|audit)"')
def test_sample_output_is_what_the_commands_print(block, demo):
    traces, printed = demo
    printed += python("-m", "otel_loop_guard", "audit", traces).stdout
    assert {line.strip() for line in block.splitlines()} - {"..."} <= {line.strip() for line in printed.splitlines()}


def test_the_sample_explanation_is_what_audit_prints(tmp_path):
    printing = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export

trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
"""
    (traces := tmp_path / "printed.txt").write_text(printed := program(printing + AGENT).stdout)
    trace_id = re.findall(r'"trace_id": "0x(\w+)"', printed)[0]
    [sample] = blocks('text title="explain"')
    assert python("-m", "otel_loop_guard", "audit", traces, "--explain", trace_id).stdout.endswith(sample)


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
