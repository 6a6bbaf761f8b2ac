"""The compose file and the image, as far as they can be checked with no Docker engine."""

import json
import re
from urllib.parse import urlsplit

from tests.fleet.tools import CONFIGS, DASHBOARDS, ROOT, compose_command, run
from tests.support.programs import need_module, need_program

yaml = need_module("yaml")


def load(path):
    return yaml.safe_load(path.read_text())


SERVICES = load(CONFIGS / "compose.yaml")["services"]
SERVE_COMMAND = json.loads(re.search(r"^CMD (.+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[1])


def mounts(service):
    """Files of the repository, by their path in the container."""
    volumes = [volume.split(":") for volume in SERVICES[service].get("volumes", [])]
    return {target: CONFIGS / source for source, target, _ in volumes}


def test_compose_accepts_the_file():
    services = run(*compose_command(), "-f", CONFIGS / "compose.yaml", "config", "--services").split()
    assert sorted(services) == ["alertmanager", "collector", "demo", "grafana", "prometheus", "serve", "tempo"]


def test_prometheus_and_alertmanager_accept_their_configs(tmp_path):
    for target, source in mounts("prometheus").items():
        (tmp_path / target.removeprefix("/etc/prometheus/")).write_bytes(source.read_bytes())
    assert "rules found" in run(need_program("promtool"), "check", "config", tmp_path / "prometheus.yaml")
    assert "SUCCESS" in run(need_program("amtool"), "check-config", *mounts("alertmanager").values())


def test_every_config_that_a_service_is_told_to_read_is_mounted():
    for name, service in SERVICES.items():
        assert all(source.exists() for source in mounts(name).values())
        assert set(re.findall(r"/etc/\S+", " ".join(service.get("command", [])))) <= set(mounts(name))
    [provider] = load(DASHBOARDS / "provisioning" / "dashboards.yaml")["providers"]
    assert mounts("grafana")[provider["options"]["path"]].samefile(DASHBOARDS / "grafana")


def test_the_collector_gets_every_variable_of_its_config():
    [config] = mounts("collector").values()
    assert set(re.findall(r"\$\{env:(\w+)", config.read_text())) == set(SERVICES["collector"]["environment"])


def test_each_address_is_one_that_a_service_listens_on():
    listeners = {
        "collector": json.dumps(SERVICES["collector"]["environment"]),
        "serve": json.dumps(SERVE_COMMAND),
        "tempo": (CONFIGS / "compose" / "tempo.yaml").read_text().replace("listen_port: ", "0.0.0.0:"),
    }
    listening = {f"{name}:{port}" for name, text in listeners.items() for port in re.findall(r"0\.0\.0\.0:(\d+)", text)}
    listening |= {"prometheus:9090", "alertmanager:9093"}  # Their defaults.

    prometheus = load(CONFIGS / "compose" / "prometheus.yaml")
    jobs = [*prometheus["scrape_configs"], *prometheus["alerting"]["alertmanagers"]]
    urls = [
        *(source["url"] for source in load(DASHBOARDS / "provisioning" / "datasources.yaml")["datasources"]),
        *(word for word in SERVICES["demo"]["command"] if "://" in word),
        SERVICES["serve"]["environment"]["OTEL_EXPORTER_OTLP_METRICS_ENDPOINT"],
    ]
    used = {
        *(target for job in jobs for target in job["static_configs"][0]["targets"]),
        *(value for name, value in SERVICES["collector"]["environment"].items() if name.endswith("_ENDPOINT")),
        *(urlsplit(url).netloc for url in urls),
    }
    assert used <= listening


def test_ports_are_published_on_loopback_only():
    assert {port.split(":")[0] for service in SERVICES.values() for port in service.get("ports", [])} == {"127.0.0.1"}


def test_the_image_and_the_manifest_name_one_collector_release():
    manifest = load(CONFIGS / "builder.yaml")
    modules = [module["gomod"] for kind in ("receivers", "processors", "exporters") for module in manifest[kind]]
    releases = {module.split(" v")[1] for module in modules} | {SERVICES["collector"]["image"].split(":")[1]}
    assert releases == {manifest["dist"]["version"]}
