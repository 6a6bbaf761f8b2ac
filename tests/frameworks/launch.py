"""Runs a program in a process of its own, which can reach one receiver and nothing else."""

import os
import subprocess
import sys

from tests.support.process import ROOT

AUTO_INSTRUMENT = "from opentelemetry.instrumentation.auto_instrumentation import run; run()"
"""The `opentelemetry-instrument` command, for this interpreter whatever is on PATH."""

_OFFLINE = """
import runpy, sys
import tests.frameworks.programs.offline
del sys.argv[0]
runpy.run_module(sys.argv[0], run_name="__main__")
"""


def launch(module, *arguments, receiver, path=(), **variables):
    """The finished process, which ran under `opentelemetry-instrument`."""
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(str, (*path, ROOT))),
        "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.http_url,
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_SERVICE_NAME": "shop",
        "NO_PROXY": "127.0.0.1",
        **variables,
    }
    command = [sys.executable, "-c", AUTO_INSTRUMENT, sys.executable, "-c", _OFFLINE, module, *arguments]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stderr
    assert "refused a connection" not in process.stderr, process.stderr
    return process


def hide_entry_points(distribution, folder):
    """With `folder` first on its path, a program's loader finds none of the distribution's instrumentors.

    Both of LangChain's are named "langchain", so the usual variable cannot disable just one.
    """
    info = folder / f"{distribution.replace('-', '_')}-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {distribution}\nVersion: 0\n")
