import asyncio
import inspect
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from opentelemetry.trace import use_span

from otel_loop_guard import Code, Enforcer, LoopDetected
from tests.enforce.stacks.script import NOTHING, NOTICE, World
from tests.support.rig import Rig, wait_until


@pytest.fixture
def rig():
    return Rig(processor=False)


@pytest.fixture
def world():
    return World()


def guarded(enforcer, world):
    return [enforcer.tool(tool) for tool in world.tools()]


def test_warn_is_the_default_and_changes_nothing(rig, world):
    warnings = []
    enforcer = Enforcer(on_warn=warnings.append, **rig.providers)
    search, *_ = guarded(enforcer, world)
    with enforcer.run("assistant"):
        assert [search("refunds") for _ in range(10)] == [NOTHING] * 10
    assert [(d.code, d.agent) for d in warnings] == [(Code.STAGNANT_RESULT, "assistant")]
    assert rig.total("loop_guard.runs", outcome="stuck", service="shop") == 1


def test_halt_raises_the_decision_and_no_later_call_runs(rig, world):
    enforcer = Enforcer(mode="halt", **rig.providers)
    search, job_status, *_ = guarded(enforcer, world)
    with enforcer.run():
        search("refunds"), search(query="refunds")
        with pytest.raises(LoopDetected, match="STAGNANT_RESULT: search gave the same result") as halt:
            search("refunds")
        with pytest.raises(LoopDetected):
            job_status("backup")
    assert world.bodies.total() == 3
    assert pickle.loads(pickle.dumps(halt.value)).decision == halt.value.decision
    assert rig.total("loop_guard.enforcements", action="halt") == 1


def test_block_refuses_stale_calls_until_the_agent_changes_course(rig, world):
    enforcer = Enforcer(mode="block", **rig.providers)
    search, _, read_handbook, _ = guarded(enforcer, world)
    with enforcer.run():
        results = [search("refunds") for _ in range(5)]
        assert [result.startswith(NOTICE) for result in results] == [False] * 3 + [True] * 2
        assert NOTICE not in read_handbook()
        assert search("refunds") == NOTHING
    assert rig.total("loop_guard.runs", outcome="recovered") == 1


def test_a_tools_own_error_passes_through_and_counts(world):
    enforcer = Enforcer(mode="block")
    *_, read_table = guarded(enforcer, world)
    with enforcer.run():
        for table in "abcdef":
            with pytest.raises(LookupError):
                read_table(table)
        with pytest.raises(LookupError) as failure:
            read_table("z")
        assert failure.value.__notes__[0].startswith(NOTICE)
        assert "same error" in read_table("z")


@pytest.mark.parametrize(("result", "added"), [({"hits": "x" * 40}, dict.values), (["x" * 40], list)])
def test_a_suggestion_keeps_the_results_type_and_leaves_the_original(result, added):
    enforcer = Enforcer(mode="block")
    lookup = enforcer.tool(lambda query: result, name="lookup")
    with enforcer.run():
        last = [lookup("how do refunds work" + "?" * n) for n in range(6)][-1]
    assert type(last) is type(result)
    assert list(added(last))[-1].startswith(NOTICE)
    assert len(result) == 1


def test_async_tools_keep_their_signature_and_calls_that_overlap_are_one_turn(rig):
    enforcer = Enforcer(mode="halt", **rig.providers)

    @enforcer.tool
    async def fetch(url: str) -> str:
        """Fetches."""
        await asyncio.sleep(0)
        return NOTHING

    async def agent():
        with enforcer.run():
            assert await asyncio.gather(*(fetch("a") for _ in range(5))) == [NOTHING] * 5  # one turn
            await fetch("a")
            with pytest.raises(LoopDetected):
                await fetch("a")

    asyncio.run(agent())
    assert inspect.iscoroutinefunction(fetch)
    assert (fetch.__doc__, list(inspect.signature(fetch).parameters)) == ("Fetches.", ["url"])
    assert rig.total("loop_guard.tool_calls") == 7


def test_fifty_threads_share_one_enforcer(rig, world):
    enforcer = Enforcer(mode="block", **rig.providers)
    search, *_ = guarded(enforcer, world)

    def agent(number):
        with enforcer.run():
            return sum(search("refunds") == NOTHING for _ in range(5 if number % 2 else 2))

    with ThreadPoolExecutor(50) as pool:
        assert list(pool.map(agent, range(50))) == [2, 3] * 25
    assert rig.total("loop_guard.loops") == 25


def test_a_sub_agents_block_within_a_guarded_tool_is_a_run_of_its_own(rig, world):
    enforcer = Enforcer(mode="halt", **rig.providers)
    search, *_ = guarded(enforcer, world)

    @enforcer.tool
    @enforcer.run("researcher")
    def delegate(topic, searches=2):
        return f"{[search('config') for _ in range(searches)]} {topic}"

    with enforcer.run():
        for topic in "abcde":
            delegate(topic)
        with pytest.raises(LoopDetected):
            delegate("f", searches=3)
    assert rig.total("loop_guard.runs", outcome="clean", agent="researcher") == 5


@pytest.mark.parametrize("mode", ["warn", "block", "halt"])
def test_a_guarded_helper_of_a_tool_is_neither_blocked_nor_reported(rig, mode, caplog):
    enforcer = Enforcer(mode=mode, **rig.providers)
    get_rate = enforcer.tool(lambda currency: 2, name="get_rate")
    price = enforcer.tool(lambda items: sum(get_rate("EUR") for _ in range(items)), name="price")
    with enforcer.run():
        assert price(100) == 200
    assert (rig.total("loop_guard.tool_calls"), rig.codes()) == (1, [])
    assert caplog.text.count("'get_rate' was called by other code") == 1


def test_gathered_calls_are_one_turn_though_each_returns_at_once():
    enforcer, made = Enforcer(mode="halt"), []

    @enforcer.tool
    async def policy():
        made.append(1)
        return NOTHING

    async def agent(batch):
        made.clear()
        with enforcer.run(), pytest.raises(LoopDetected):
            for _ in range(9):
                await asyncio.gather(*(policy() for _ in range(batch)))
        return len(made)

    assert [asyncio.run(agent(batch)) for batch in (1, 5)] == [3, 11]


def test_a_loop_of_similar_calls_is_reported_a_turn_before_it_is_halted():
    reported, made = [], []
    enforcer = Enforcer(mode="halt", on_warn=lambda decision: reported.append((decision.evidence, len(made))))
    search = enforcer.tool(lambda query: made.append(query) or NOTHING * 3, name="search")
    with enforcer.run(), pytest.raises(LoopDetected):
        for tries in range(20):
            search("how do refunds work" + "?" * tries)
    assert reported == [("similar", len(made) - 1)]


def test_blocks_with_one_key_are_one_run(rig, world):
    enforcer = Enforcer(mode="block", **rig.providers)
    search, *_ = guarded(enforcer, world)

    def is_made(key):
        with enforcer.run(key=key):
            return search("refunds") == NOTHING

    assert [is_made(key) for key in "abaaab"] == [True, True, True, True, False, True]
    assert all(is_made(None) for _ in range(5))
    assert rig.total("loop_guard.loops") == 1


def test_the_turns_of_a_hand_written_loop_go_on_from_block_to_block():
    enforcer = Enforcer(mode="halt")

    def call(turn):
        with enforcer.run(key="client") as run:
            run.after_call("search", {}, NOTHING, turn=turn)

    for turn in (1, 1, 1, 1, 2):
        call(turn)
    with pytest.raises(LoopDetected):
        call(3)


def test_a_halted_key_begins_afresh_once_it_has_been_idle(rig, world):
    enforcer = Enforcer(mode="halt", idle_timeout=1, **rig.providers)
    search = enforcer.run(key="client")(guarded(enforcer, world)[0])
    search("refunds"), search("refunds")
    for _ in range(2):
        with pytest.raises(LoopDetected):
            search("refunds")
    wait_until(lambda: rig.total("loop_guard.runs", outcome="halted"))
    assert search("refunds") == NOTHING


def test_the_keys_that_have_been_idle_for_longest_are_forgotten(rig, world):
    enforcer = Enforcer(mode="halt", max_runs=10, **rig.providers)
    search, *_ = guarded(enforcer, world)

    class Client:
        pass

    alive = weakref.WeakSet()
    for _ in range(100):
        alive.add(client := Client())
        with enforcer.run(key=client):
            search("refunds")
    assert len(alive) == rig.total("loop_guard.run.active") == 10
    assert rig.total("loop_guard.runs", outcome="clean") == 90


def test_with_no_scope_it_says_so_once_and_guards_nothing(rig, world, caplog):
    search, *_ = guarded(Enforcer(mode="halt", **rig.providers), world)
    assert [search("refunds") for _ in range(6)] == [NOTHING] * 6
    assert caplog.text.count("with enforcer.run()") == 1
    assert rig.total("loop_guard.errors", reason="no_scope") == 6


@pytest.mark.parametrize("processor", [False, True])
def test_the_current_span_gives_the_run_and_each_call_counts_once(world, processor):
    rig = Rig(processor=processor)
    search, *_ = guarded(Enforcer(mode="block", **rig.providers), world)

    def call():
        rig.model()
        with rig.start_tool("search", result=None) as span, use_span(span):
            span.set_attribute("gen_ai.tool.call.result", result := search("refunds"))
        return result

    with rig.tracer.start_as_current_span("request"):
        for agent in ("first", "second", "third"):
            with rig.agent(agent):
                assert [call(), call()] == [NOTHING] * 2
        with rig.agent("stuck"):
            assert [call() == NOTHING for _ in range(5)] == [True] * 3 + [False] * 2
    assert rig.total("loop_guard.tool_calls") == 11
    assert rig.total("loop_guard.loops") == rig.total("loop_guard.loops", agent="stuck") == len(rig.events()) == 1
    assert rig.total("loop_guard.runs") == 4


def test_the_pair_blocks_and_halts_a_hand_written_loop():
    made = 0
    with Enforcer(mode="block").run() as run, pytest.raises(LoopDetected):
        for _ in range(20):
            decision = run.before_call("search", {"q": "x"})
            made += decision.allowed
            run.after_call("search", {"q": "x"}, NOTHING if decision.allowed else decision.suggestion_detail)
    assert made == 3


def test_under_warn_the_pair_allows_everything_and_names_the_loop():
    with Enforcer().run() as run:
        decisions = [run.after_call("search", {"q": "x"}, NOTHING) for _ in range(4)]
    assert all(decision.allowed for decision in decisions)
    assert [decision.code for decision in decisions] == [Code.OK] * 2 + [Code.STAGNANT_RESULT] * 2


def test_the_pair_takes_the_calls_of_one_turn_for_one_attempt():
    with Enforcer(mode="halt").run() as run:
        for turn in (1, 1, 1, 1, 2, 2):
            assert run.before_call("search", {}, turn=turn).allowed
            assert run.after_call("search", {}, NOTHING, turn=turn).allowed
        with pytest.raises(LoopDetected):
            run.after_call("search", {}, NOTHING, turn=3)


def test_a_call_that_was_asked_about_and_never_made_does_not_blind_the_pair():
    with Enforcer(mode="halt").run() as run, pytest.raises(LoopDetected):
        run.before_call("delete", {})
        for _ in range(3):
            run.before_call("search", {})
            run.after_call("search", {}, NOTHING)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"mode": "stop"}, ValueError, "mode must be"),
        ({"on_warn": 3}, TypeError, "on_warn must be a function"),
        ({"max_block": 2}, TypeError, "did you mean 'max_blocks'"),
    ],
)
def test_bad_arguments_are_named(arguments, error, words):
    with pytest.raises(error, match=words):
        Enforcer(**arguments)


@pytest.mark.parametrize("way", ["method", "bound method", "partial"])
def test_calls_on_different_objects_are_different_calls(way):
    enforcer = Enforcer(mode="halt")

    class Document:
        edits = 0

        def save(self):
            self.edits += 1
            return "Saved."

    def saver(document):
        if way == "method":
            return partial(enforcer.tool(Document.save), document)
        return enforcer.tool(document.save if way == "bound method" else partial(Document.save, document))

    with enforcer.run():
        assert [saver(Document())() for _ in range(12)] == ["Saved."] * 12
    with enforcer.run(), pytest.raises(LoopDetected) as halt:
        save = saver(document := Document())
        while document.edits < 12:
            save()
    assert (halt.value.decision.tool, document.edits) == ("save", 3)


def test_static_and_class_methods_and_built_in_functions_can_be_guarded():
    enforcer = Enforcer(mode="block")

    class Tools:
        static = enforcer.tool(staticmethod(lambda query: NOTHING))
        of_class = enforcer.tool(classmethod(lambda cls, query: NOTHING))
        built_in = staticmethod(enforcer.tool(partial(max, "")))

    for tool in (Tools().static, Tools().of_class, Tools().built_in):
        with enforcer.run():
            results = [tool(NOTHING) for _ in range(4)]
        assert results[:3] == [NOTHING] * 3
        assert results[3].startswith(NOTICE)


def test_a_worker_that_one_run_started_does_not_pool_the_runs_that_it_serves(world, caplog):
    enforcer = Enforcer(mode="halt")
    search = guarded(enforcer, world)[0]

    async def work(jobs):
        while True:
            answer = await jobs.get()
            answer.set_result(search("refunds"))

    async def serve():
        jobs, worker = asyncio.Queue(), None
        for _ in range(8):
            with enforcer.run():
                worker = worker or asyncio.create_task(work(jobs))
                jobs.put_nowait(answer := asyncio.Future())
                await asyncio.wait([answer, worker], return_when=asyncio.FIRST_COMPLETED)

    asyncio.run(serve())
    assert world.bodies.total() == 8
    assert caplog.text.count("outlived the run") == 1


def test_one_block_can_be_entered_by_tasks_at_once(rig, world):
    enforcer = Enforcer(mode="halt", **rig.providers)
    search, block = guarded(enforcer, world)[0], enforcer.run()

    async def agent():
        with block:
            for _ in range(2):
                search("refunds")
                await asyncio.sleep(0)
        search("refunds")

    async def together():
        await asyncio.gather(*(agent() for _ in range(4)))

    asyncio.run(together())
    assert rig.total("loop_guard.runs", outcome="clean") == rig.total("loop_guard.errors", reason="no_scope") == 4
