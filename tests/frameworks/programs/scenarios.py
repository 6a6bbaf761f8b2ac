"""Tools, and the scripts that a model follows with them. Nothing here knows of a framework or of the guard."""

import asyncio
import contextvars
import itertools
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from opentelemetry import trace

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10
TOPICS = ("refunds", "shipping", "warranty", "opening hours", "gift cards")

_numbers = itertools.count(1)


def search(query: str) -> str:
    """Searches the help centre.

    Args:
        query: What to look for.
    """
    time.sleep(0.005)
    return f"There is no article about {query}."


def job_status(job: str) -> str:
    """Says how far a job has come.

    Args:
        job: The job's name.
    """
    return f"The job {job} has copied {next(_numbers)} files so far."


def read_table(table: str) -> str:
    """Reads a table.

    Args:
        table: The table's name.
    """
    raise LookupError(FAILURES[table])


def summarise(topic: str) -> str:
    """Writes a summary, with a tool and a model of its own.

    Args:
        topic: What to write about.
    """
    tracer = trace.get_tracer("library")
    call = {"gen_ai.tool.call.arguments": "{}", "gen_ai.tool.call.result": "Write short sentences, in plain words."}
    tracer.start_span("style_guide", attributes={"gen_ai.operation.name": "execute_tool", **call}).end()
    tracer.start_span("chat", attributes={"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 7}).end()
    return f"In short, nothing is known of {topic}."


FAILURES = {
    "orders": "permission denied for the schema sales",
    "stock": "the replica is still recovering",
    "prices": "column currency does not exist",
    "returns": "statement cancelled by an administrator",
}
TOOLS = (search, job_status, read_table, summarise)


def _search(topic):
    return "search", {"query": topic}


def _delegate(task):
    return "researcher", {"input": task}


SCRIPTS = {
    "stuck": [[_search("refunds")]] * 5,
    "polling": [[("job_status", {"job": "backup"})]] * 5,
    "varied": [[_search(topic)] for topic in TOPICS],
    "twice": [[_search("refunds")]] * 2,
    "parallel": [[_search(topic) for topic in TOPICS[:3]]] * 3,
    "one_batch": [[_search("refunds")] * 4],
    "errors": [[("read_table", {"table": "orders"})]] * 4,
    "varied_errors": [[("read_table", {"table": table})] for table in FAILURES],
    "nested": [[("summarise", {"topic": topic})] for topic in TOPICS],
    "nested_batch": [[("summarise", {"topic": "refunds"})] * 4],
    "subagents": [[_delegate(f"twice for {topic}")] for topic in TOPICS[:3]],
    "subagents_at_once": [[_delegate(f"twice for {topic}") for topic in TOPICS[:3]]],
    "stuck_subagent": [[_delegate("stuck for refunds")]],
}
"""Each is a list of turns. The first word of a prompt names the script to follow."""


def reply(prompt, calls_answered):
    """The model's next (id, tool, arguments) calls; or its final answer, as text."""
    for turn in SCRIPTS[prompt.split()[0]]:
        if calls_answered == 0:
            return [(f"call_{next(_numbers)}", tool, dict(args)) for tool, args in turn]
        calls_answered -= len(turn)
    return f"That is all there is to say of {prompt}."


def main(run, run_async, stream, **more_modes):
    """Plays each `script/mode` on the command line, and prints when it began and ended."""
    modes = {
        "sync": run,
        "async": lambda prompt: asyncio.run(run_async(prompt)),
        "stream": lambda prompt: asyncio.run(stream(prompt)),
        "threads": partial(_in_threads, run),
        "tasks": lambda prompt: asyncio.run(_in_tasks(run_async, prompt)),
        **more_modes,
    }
    for scenario in sys.argv[1:]:
        script, mode = scenario.split("/")
        began = time.time_ns()
        modes[mode](script)
        print(json.dumps({"scenario": scenario, "began": began, "ended": time.time_ns()}))


def _among_others(prompt):
    """Three more agents serve the same request. They repeat the same call, each too seldom for a loop."""
    return ["twice", prompt, "twice", "twice"]


def _in_threads(run, prompt):
    with trace.get_tracer("shop").start_as_current_span("POST /ask"), ThreadPoolExecutor(4) as pool:
        for future in [pool.submit(contextvars.copy_context().run, run, p) for p in _among_others(prompt)]:
            future.result()


async def _in_tasks(run_async, prompt):
    with trace.get_tracer("shop").start_as_current_span("POST /ask"):
        await asyncio.gather(*map(run_async, _among_others(prompt)))
