"""Recordings go into a real Phoenix server, and must give the same loops in every form in which they come out."""

import json
import sys
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from tests.dialects.recordings import FOLDER, audit
from tests.fleet.processes import Processes, eventually, free_address
from tests.support.process import program
from tests.support.traces import protobuf
from tests.vendors import manual

pytest.importorskip("phoenix.server", reason="arize-phoenix is not installed; see tests/vendors/backends.txt")

STACKS = ("langchain-openinference", "openai-agents-openinference", "pydantic-ai", "google-adk", "strands", "vercel-ai")
RECENT = [
    str(path.relative_to(FOLDER))
    for stack in STACKS
    for path in sorted((FOLDER / stack).iterdir())
    if path.name.startswith(("stuck", "healthy"))
]
OLD = "smolagents/stuck.jsonl.gz"
OFFLINE = {
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ENABLE_MCP_SERVER": "false",
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, address = tmp_path_factory.mktemp("phoenix"), free_address()
    host, port = address.split(":")
    settings = {"HOST": host, "PORT": port, "GRPC_PORT": free_address().split(":")[1], "WORKING_DIR": str(folder)}
    variables = OFFLINE | {f"PHOENIX_{name}": value for name, value in settings.items()}
    spans, url = manual.recorded(RECENT) + manual.recorded([OLD], days=9), f"http://{address}"
    with Processes(folder) as processes:
        processes.start("phoenix", [Path(sys.executable).parent / "phoenix", "serve"], listens=[address], env=variables)
        urlopen(Request(f"{url}/v1/traces", protobuf(spans), {"Content-Type": "application/x-protobuf"})).close()

        def has_stored_them():
            assert sum(len(page["data"]) for page in pages(url, "spans")) == len(spans)

        eventually(has_stored_them)
        yield url


@pytest.fixture(scope="module")
def expected():
    return manual.findings(*(audit(FOLDER / name) for name in [*RECENT, OLD]))


def pages(url, route):
    query = ""
    while query is not None:
        with urlopen(f"{url}/v1/projects/default/{route}?limit=100{query}") as answer:
            page = json.load(answer)
        yield page
        query = page["next_cursor"] and f"&cursor={page['next_cursor']}"


def test_the_manuals_command_audits_last_week(server, tmp_path):
    runs = manual.findings(*(audit(FOLDER / name) for name in RECENT))
    printed = manual.run("phoenix", tmp_path, PHOENIX_COLLECTOR_ENDPOINT=server)
    assert printed.startswith(f"{sum(bool(loops) for _, loops in runs)} of {len(runs)} runs looped")


@pytest.mark.parametrize("route", ["spans", "spans/otlpv1"])
def test_rest_pages_are_partial_until_the_last(server, expected, tmp_path, route):
    *earlier, last = pages(server, route)
    for number, page in enumerate(earlier):
        (tmp_path / f"{number}.json").write_text(json.dumps(page))
    assert "partial_export" in [warning["kind"] for warning in audit(tmp_path)["warnings"]]
    (tmp_path / "last.json").write_text(json.dumps(last))
    report = audit(tmp_path)
    assert (manual.findings(report), report["warnings"]) == (expected, [])


@pytest.mark.parametrize("form", ["csv", "columns", "records"])
def test_the_dataframe(server, expected, tmp_path, form):
    from phoenix.client import Client

    spans = Client(base_url=server).spans.get_spans_dataframe(project_identifier="default", limit=10_000, timeout=60)
    written = spans.to_csv() if form == "csv" else spans.to_json(orient=form, date_format="iso", date_unit="us")
    (tmp_path / "spans").write_text(written, "utf-8")
    report = audit(tmp_path / "spans")
    assert (manual.findings(report), report["warnings"]) == (expected, [])


def test_the_manuals_recipe_annotates_the_span_that_trips_a_loop(server):
    from phoenix.client import Client

    agent = """
from tests.support.rig import Script

script = Script(provider.get_tracer("shop"))
with script.agent():
    spans = script.turns(5)
background.shutdown()  # The annotations reach Phoenix before their spans do.
print(*(f"{span.get_span_context().span_id:016x}" for span in spans))
"""
    recipe = manual.block("python", "annotate-phoenix")
    printed = program(recipe + agent, PHOENIX_COLLECTOR_ENDPOINT=server, OTEL_BSP_SCHEDULE_DELAY="600000").stdout
    span_ids = printed.splitlines()[-1].split()

    def is_annotated():
        with urlopen(f"{server}/v1/projects") as answer:
            assert "shop" in [project["name"] for project in json.load(answer)["data"]]
        spans = Client(base_url=server).spans
        assert len(spans.get_spans(project_identifier="shop")) == 11
        found = spans.get_span_annotations(span_ids=span_ids, project_identifier="shop")
        results = {each["span_id"]: each["result"] for each in found if each["name"] == "loop_guard"}
        assert span_ids[2] in results
        assert results.keys().isdisjoint(span_ids[:2])
        assert results[span_ids[2]]["label"] == "STAGNANT_RESULT"
        assert results[span_ids[2]]["explanation"].startswith("search gave the same result")

    eventually(is_annotated)
