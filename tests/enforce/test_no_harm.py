"""For any healthy script and any mode, the application gets the results and exceptions that it gets with no guard."""

import asyncio
import random
import threading
from contextlib import nullcontext
from dataclasses import dataclass
from xml.dom import minidom

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry import context as otel_context

from otel_loop_guard import Enforcer, LoopDetected
from tests.enforce.stacks import PACKAGES, script, stack_class
from tests.grouping.compositions import ARRANGEMENTS, HEALTHY, PARENTS, STUCK, STYLES, Stage
from tests.support.rig import Rig

MODES = st.sampled_from(["warn", "block", "halt"])
WORDS = [first + second for first in ("amber", "basil", "cedar") for second in ("dune", "fjord", "grove", "heath")]
WORDS += ["inlet", "jade", "kelp", "larch", "moss", "nettle"]


@dataclass(frozen=True)
class Frozen(Exception):
    key: str


@dataclass
class Row:
    name: str
    lock: object


def looped(word):
    value = {"name": word}
    value["self"] = value
    return value


VALUES = [str, lambda word: {word: [word.upper()]}, str.encode, lambda word: {word}, looped]
VALUES += [lambda word: Row(word, threading.Lock()), lambda word: minidom.parseString(f"<{word}/>"), lambda word: None]
ERRORS = [KeyError, Frozen, TimeoutError, asyncio.CancelledError, SystemExit]


def function(word, handle, outcome):
    return outcome()


async def coroutine(word, handle, outcome):
    await asyncio.sleep(0)
    return outcome()


def generator(word, handle, outcome):
    yield word
    yield outcome()


async def async_generator(word, handle, outcome):
    yield word
    yield outcome()


TOOLS = [function, coroutine, generator, async_generator]
CALLS = st.tuples(st.sampled_from(TOOLS), st.sampled_from(VALUES), st.sampled_from(VALUES + ERRORS), st.booleans())
"""A call has a tool, a kind of argument and a kind of outcome, and may be made twice."""


async def play(turns, wrap, run):
    """Each call is about a word of its own, and the calls of a turn are made together."""
    tools = {tool: wrap(tool) for tool in TOOLS}

    async def make(tool, word, handle, outcome):
        def produce():
            if isinstance(outcome, BaseException):
                raise outcome
            return outcome

        try:
            result = tools[tool](word, handle, produce)
            if tool is async_generator:
                return [id(item) async for item in result]
            return [*map(id, result)] if tool is generator else id(await result if tool is coroutine else result)
        except BaseException as error:
            return id(error), getattr(error, "__notes__", None)

    with run():
        return [await asyncio.gather(*(make(*call) for call in turn)) for turn in turns]


@given(st.lists(st.lists(CALLS, min_size=1, max_size=3), max_size=6), MODES)
def test_guarded_functions_give_the_very_objects_that_they_give_unguarded(plan, mode):
    words, turns, warnings = iter(WORDS), [], []
    for calls in plan:
        made = [(tool, word := next(words), handle(word), outcome(word)) for tool, handle, outcome, _ in calls]
        turns += [made, [call for call, planned in zip(made, calls, strict=True) if planned[-1]]]
    enforcer = Enforcer(mode=mode, on_warn=warnings.append)
    assert asyncio.run(play(turns, enforcer.tool, enforcer.run)) == asyncio.run(play(turns, lambda f: f, nullcontext))
    assert warnings == []


STEPS = st.sampled_from(["job_status", "search", "read_table", "read_handbook", "researcher"])


@pytest.mark.parametrize("adapter", PACKAGES)
@settings(max_examples=12)
@given(st.lists(st.lists(STEPS, max_size=2, unique=True), min_size=1, max_size=5), MODES, st.booleans())
def test_a_guarded_agent_says_and_sees_what_an_unguarded_one_does(adapter, plan, mode, streamed):
    """Every turn sees a job move on, among other calls that are each made at most twice."""
    arguments = {
        "job_status": {"job": "copy"},
        "search": {"query": "refunds"},
        "read_table": {"table": "orders"},
        "read_handbook": {},
        "researcher": {"input": "twice"},
    }
    turns, made = {}, []
    for tools in plan:
        turns[len(made)] = ["job_status", *(tool for tool in tools if tool != "job_status" and made.count(tool) < 2)]
        made += turns[len(made)]

    def reply(results, prompt):
        return [(tool, arguments[tool]) for tool in turns[len(results)]] if len(results) in turns else script.DONE

    def played(guard):
        stack = stack_class(adapter)(guard)
        transcript = asyncio.run((stack.stream if streamed else stack.run_async)("generated"))
        return transcript, stack.world.bodies, len(stack.world.inputs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(script.SCRIPTS, "generated", reply)
        assert played({"mode": mode}) == played(None)


def stopped_calls(arrangement, parent, scripts, chance, processor):
    """Plays the agents with guarded tools that know their runs only from the spans. Gives the tools that halted."""
    rig, stopped = Rig(processor=processor), []
    enforcer = Enforcer(mode="halt", **rig.providers)

    def make_call(tool, result, context):
        token = otel_context.attach(context)
        try:
            assert enforcer.tool(lambda: result, name=tool)() == result
        except LoopDetected:
            stopped.append(tool)
        finally:
            otel_context.detach(token)

    Stage(rig.provider, chance, make_call).play(arrangement, parent, scripts)
    assert rig.total("loop_guard.errors", reason="internal") == 0
    return set(stopped)


@pytest.mark.parametrize("processor", [False, True])
@pytest.mark.parametrize("parent", PARENTS)
@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
def test_healthy_agents_are_never_halted_however_they_are_composed(arrangement, parent, processor):
    for seed, style in enumerate([*STYLES, *[None] * 8]):
        chance = random.Random(f"{arrangement} {parent} {seed}")
        scripts = [(style or chance.choice(STYLES), HEALTHY) for _ in range(8)]
        assert not stopped_calls(arrangement, parent, scripts, chance, processor), (seed, scripts)


@pytest.mark.parametrize("processor", [False, True])
@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
def test_among_healthy_agents_that_share_a_span_only_the_stuck_one_is_halted(arrangement, style, processor):
    scripts = [(style, HEALTHY)] * 3 + [(style, STUCK)] + [(style, HEALTHY)] * 3
    assert stopped_calls(arrangement, "open", scripts, random.Random(arrangement), processor) == {"search"}
