"""The manual's snippets for servers. Their example hosts are never contacted: a config for them is only validated."""

import shlex

import pytest

from tests.fleet.collector import expect_loops, start_serve
from tests.fleet.kubernetes import Client
from tests.fleet.tools import CONFIGS, RULES, collector_binary, kubernetes_program, run
from tests.support.manual import blocks, commands, shell
from tests.support.programs import need_module, need_program

PASSIVE = {"BACKEND_ENDPOINT": "127.0.0.1:1", "LOOP_GUARD_ENDPOINT": "127.0.0.1:1"}


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / CONFIGS.name).symlink_to(CONFIGS)
    return tmp_path


def test_serve_finds_the_loops_that_the_demo_sends(processes, tmp_path):
    assert commands("otel-loop-guard serve") == ["otel-loop-guard serve"]
    serve = start_serve(processes)
    [demo] = commands("demo --endpoint http://localhost:4318")
    shell(demo.replace("http://localhost:4318", serve.url), tmp_path)
    expect_loops(serve, 4)


@pytest.mark.parametrize("command", commands("otelcol-contrib "))
def test_the_collector_accepts_each_command(command, checkout):
    validating = command.replace("otelcol-contrib", f"{shlex.quote(str(collector_binary()))} validate")
    assert shell(validating, checkout).stderr == ""


def test_the_collector_accepts_the_exporter_with_tls(tmp_path):
    yaml = need_module("yaml")
    [exporter] = blocks('yaml title="exporter"')
    (overlay := tmp_path / "tls.yaml").write_text(yaml.safe_dump({"exporters": yaml.safe_load(exporter)}))
    configs = f"--config={CONFIGS / 'passive.yaml'}", f"--config={overlay}"
    assert run(collector_binary(), "validate", *configs, env=PASSIVE | {"LOOP_GUARD_TOKEN": "made-up"}) == ""


def test_helm_renders_the_chart_with_the_manuals_values(checkout):
    [values], [command] = blocks('yaml title="values"'), commands("helm install")
    (checkout / "values.yaml").write_text(values)
    (checkout / "helm").symlink_to(kubernetes_program("helm"))
    rendered = shell(command.replace("helm install", "helm template"), checkout, **Client(checkout).env).stdout
    assert "max_calls = 500" in rendered
    assert "https://git.example.com/otel-loop-guard/docs/alerts.md#loopguardrunstuck" in rendered


def test_prometheus_accepts_the_config_and_the_query(tmp_path):
    [config], [query] = blocks('yaml title="prometheus"'), blocks("promql")
    (tmp_path / "prometheus.yaml").write_text(config)
    (tmp_path / "alerts.yaml").symlink_to(RULES)
    assert "rules found" in run(need_program("promtool"), "check", "config", tmp_path / "prometheus.yaml")
    assert str(need_module("promql_parser").parse(query).rhs).startswith("increase(counter")
