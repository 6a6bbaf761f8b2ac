"""A stuck agent that is traced with a vendor's own API, with a secret in every place that can hold one."""

import sys
from contextlib import suppress

from tests.frameworks.programs.with_secrets import PROMPT, SYSTEM_PROMPT, orders, refund
from tests.privacy.samples import SECRETS
from tests.vendors import program


def phoenix():
    tracer = program.phoenix().get_tracer("shop")
    return tracer.agent, tracer.llm, tracer.tool


def langfuse():
    from langfuse import observe

    program.langfuse()
    return observe(as_type="agent"), observe(as_type="generation"), observe(as_type="tool")


def logfire():
    """Logfire also exports a copy of each span as it starts, with the arguments in it."""
    import logfire
    from logfire.testing import TestExporter
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor

    class WithPendingSpans(TestExporter):
        """Logfire sends those copies only to exporters of its own classes."""

        export = OTLPSpanExporter().export

    options = {"send_to_logfire": False, "console": False, "inspect_arguments": False}
    logfire.configure(**options, additional_span_processors=[SimpleSpanProcessor(WithPendingSpans())])

    def traced_as(operation):
        def decorate(function):
            def traced(*arguments):
                attributes = {"gen_ai.operation.name": operation, "gen_ai.tool.call.arguments": str(arguments)}
                if operation == "execute_tool":
                    attributes["gen_ai.tool.name"] = function.__name__
                with logfire.span(f"{operation} for {arguments}", **attributes) as span:
                    span.set_attribute("gen_ai.tool.call.result", str(function(*arguments)))

            return traced

        return decorate

    return map(traced_as, ("invoke_agent", "chat", "execute_tool"))


agent, model, tool = globals()[sys.argv[1]]()


@model
def ask(system_prompt, prompt):
    return "Look up the orders."


@agent
def assistant(prompt):
    for _ in range(4):
        ask(SYSTEM_PROMPT, prompt)
        tool(orders)(SECRETS["arguments"])
    tool(refund)()


with suppress(LookupError):
    assistant(PROMPT)
