"""Sets tracing up as a vendor's guide says, with the test's receiver as the only destination, and gets stuck."""

import os
import sys

from opentelemetry import trace

from tests.support.rig import Script

URL = os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"]


def phoenix():
    from phoenix.otel import register

    return register(endpoint=f"{URL}/v1/traces", protocol="http/protobuf", verbose=False)


def logfire():
    import logfire

    logfire.configure(send_to_logfire=False, console=False, inspect_arguments=False)
    return trace.get_tracer_provider()


def langfuse():
    from langfuse import Langfuse

    Langfuse(public_key="unused", secret_key="unused", base_url=URL)
    return trace.get_tracer_provider()


if __name__ == "__main__":
    script = Script(globals()[sys.argv[1]]().get_tracer("shop"))
    with script.agent():
        script.turns(4, args={"query": "auth bug"})
