"""LangChain's own tracer writes the runs, and LangSmith's own client fetches them from a stand-in for its API."""

import json
import threading
import uuid
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count

import pytest

from tests.dialects.recordings import audit
from tests.vendors import manual

pytest.importorskip("langchain", reason="langchain is not installed; see tests/vendors/backends.txt")
PAGE = 10


@pytest.fixture(scope="module")
def root():
    """The run of an agent that searches five times for one thing, with all runs within it."""
    from langchain.agents import create_agent
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

    class Model(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    def search(query: str) -> str:
        """Searches the articles."""
        return "No articles match."

    used = {"input_tokens": 90, "output_tokens": 10, "total_tokens": 100}
    calls = [{"name": "search", "args": {"query": "lid"}, "id": f"call_{number}"} for number in range(5)]
    replies = [*(AIMessage("", tool_calls=[call], usage_metadata=used) for call in calls), AIMessage("Sorry.")]
    collector = RunCollectorCallbackHandler()
    agent = create_agent(Model(messages=iter(replies)), [search], name="support")
    agent.invoke({"messages": [("user", "Is the lid covered?")]}, {"callbacks": [collector]})
    return collector.traced_runs[0]


def as_json(run):
    from langsmith._internal._serde import dumps_json

    names = (
        "id",
        "trace_id",
        "parent_run_id",
        "name",
        "run_type",
        "start_time",
        "end_time",
        "inputs",
        "outputs",
        "extra",
    )
    fields = json.loads(dumps_json({name: getattr(run, name) for name in names}))
    return fields | {"child_runs": [as_json(child) for child in run.child_runs]}


def listed(run, ancestors=()):
    """The runs in the form of the second version of the API."""
    yield run | {"run_type": run["run_type"].upper(), "parent_run_ids": ancestors}
    for child in run["child_runs"]:
        yield from listed(child, (*ancestors, run["id"]))


def test_a_run_with_its_children(root, tmp_path):
    (tmp_path / "run.json").write_text(json.dumps(as_json(root)))
    report = audit(tmp_path / "run.json")
    assert manual.findings(report) == [(5, [["STAGNANT_RESULT", "search", 5, 4, 400]])]
    assert (report["runs"][0]["agent"], report["runs"][0]["loops"][0]["evidence"]) == ("support", "exact")


def test_the_manuals_command_audits_last_week(root, tmp_path):
    runs, queries, pages = list(listed(as_json(root))), [], count(0, PAGE)

    class Api(BaseHTTPRequestHandler):
        def do_GET(self):
            project = {"id": str(uuid.uuid4()), "tenant_id": str(uuid.uuid4()), "reference_dataset_id": None}
            self.answer({"version": "0.17.0"} if "/info" in self.path else [project])

        def do_POST(self):
            queries.append(query := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            start = next(pages)
            items = [{key: run[key] for key in run if key.upper() in query["selects"]} for run in runs[start:][:PAGE]]
            self.answer({"items": items, "next_cursor": str(start) if runs[start + PAGE :] else None})

        def answer(self, value):
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(value).encode())

    with HTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            printed = manual.run("langsmith", tmp_path, LANGSMITH_ENDPOINT=url, LANGSMITH_API_KEY="test")
        finally:
            server.shutdown()
    assert printed.startswith("1 of 1 run looped.\n1 loop wasted 4 of 5 tool calls")
    assert len(queries) > 1
    assert (datetime.now(UTC) - datetime.fromisoformat(queries[0]["min_start_time"])) // timedelta(days=1) == 7
