"""Unmodified programs under `opentelemetry-instrument`: what is found live is right, and is what `audit` finds."""

import pytest

from tests.frameworks.launch import hide_entry_points
from tests.frameworks.programs.scenarios import INPUT_TOKENS, OUTPUT_TOKENS
from tests.frameworks.verdicts import Played
from tests.support.programs import need_module

OPENINFERENCE, OPENLLMETRY = "openinference-instrumentation-langchain", "opentelemetry-instrumentation-langchain"
STACKS = {
    # The program, the instrumentations that it needs, and those that are hidden from it.
    "LangChain, OpenInference": ("langchain", [OPENINFERENCE], [OPENLLMETRY]),
    "LangChain, OpenLLMetry": ("langchain", [OPENLLMETRY], [OPENINFERENCE]),
    "LangChain, both": ("langchain", [OPENINFERENCE, OPENLLMETRY], []),
    "OpenAI Agents": ("openai_agents", ["openinference.instrumentation.openai_agents"], []),
    "Pydantic AI": ("pydantic_ai", ["pydantic_ai"], []),
}
STUCK = [("assistant", "STAGNANT_RESULT", "search")]
SCENARIOS = {
    # Tool calls, and loops.
    **{f"stuck/{mode}": (5, STUCK) for mode in ("sync", "async", "stream")},
    **{f"stuck/{mode}": (11, STUCK) for mode in ("threads", "tasks")},
    **{f"polling/{mode}": (5, []) for mode in ("sync", "stream")},
    **{f"parallel/{mode}": (9, STUCK) for mode in ("sync", "async", "stream")},
    **{f"one_batch/{mode}": (4, []) for mode in ("sync", "stream")},
    **{f"subagents/{mode}": (9, []) for mode in ("sync", "async")},
    "subagents_at_once/async": (9, []),
    "stuck_subagent/sync": (6, [("researcher", "STAGNANT_RESULT", "search")]),
    "varied/tasks": (11, []),
    "errors/sync": (4, [("assistant", "ERROR_LOOP", "read_table")]),
    "varied_errors/sync": (4, []),
    "nested/sync": (10, []),
    "nested_batch/sync": (8, []),
}
GRAPHS = {
    f"{script}/{graph}": expected
    for script, expected in (("stuck", (5, STUCK)), ("one_batch", (4, [])))
    for graph in ("graph", "graph_with_fallback", "graph_with_wrapper")
}


def play(stack, scenarios, folder):
    program, needed, hidden = STACKS[stack]
    for name in ("opentelemetry.distro", *needed):
        need_module(name.replace("-", "."))
    for distribution in hidden:
        hide_entry_points(distribution, folder)
    return Played(f"tests.frameworks.programs.with_{program}", scenarios, folder, path=[folder])


@pytest.fixture(scope="module", params=STACKS)
def played(request, tmp_path_factory):
    return play(request.param, SCENARIOS, tmp_path_factory.mktemp("played"))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_live_verdict_is_right_and_is_that_of_audit(played, scenario):
    live = played.live[scenario]
    assert (live.calls.total(), live.loops) == SCENARIOS[scenario]
    assert live == played.audited[scenario]


def test_tokens_count_once(played):
    assert played.live["stuck/sync"].wasted_tokens == 4 * (INPUT_TOKENS + OUTPUT_TOKENS)


def test_the_metrics_arrive_and_tell_of_no_fault(played):
    assert played.receiver.total("loop_guard.loops", service="shop") == sum(
        len(loops) for _, loops in SCENARIOS.values()
    )
    assert played.receiver.total("loop_guard.errors") == 0


@pytest.mark.parametrize("stack", [stack for stack in STACKS if stack.startswith("LangChain")])
def test_graphs_of_the_users_own_making(stack, tmp_path):
    played = play(stack, GRAPHS, tmp_path)
    assert {scenario: (live.calls.total(), live.loops) for scenario, live in played.live.items()} == GRAPHS
    assert played.live == played.audited
