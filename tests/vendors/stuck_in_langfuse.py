"""A stuck agent that is traced with Langfuse's decorator."""

from langfuse import observe

from tests.vendors import program

program.langfuse()


@observe(as_type="tool")
def search(query):
    return "No articles were found."


@observe(as_type="agent")
def assistant():
    for _ in range(4):
        search("refunds")


assistant()
