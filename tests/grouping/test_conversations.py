"""Loops across the requests of one conversation, by every way in."""

import json
import random
import time
import uuid
from functools import partial
from pathlib import Path

import pytest
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.trace import StatusCode, set_span_in_context

from otel_loop_guard import Enforcer
from otel_loop_guard.otlp.from_protobuf import read_spans
from otel_loop_guard.telemetry import gauges
from tests.dialects.recordings import replay, spans_of
from tests.grouping.ways_in import audited, served
from tests.processor import chats
from tests.support.rig import Rig
from tests.support.traces import SECOND, START

RECORDINGS = Path(__file__).parents[1] / "data" / "across"
EXPIRED = "403 Forbidden: the API key of this merchant has expired"
CITIES = [f"{name}{end}" for name in ("Os", "Li", "Ac", "Ha", "Qui", "Per") for end in ("lo", "ma", "cra", "noi", "to")]
TICK = SECOND // 10


class Service(Rig):
    """Writes requests on a clock of its own. Each model call takes 100 tokens."""

    def __init__(self, **options):
        super().__init__(**options)
        self.now = START

    def span(self, attributes, parent, within=None, error=None):
        live = self.tracer.start_span(
            "work", parent and set_span_in_context(parent), attributes=attributes, start_time=self.now
        )
        self.now += TICK
        if within:
            within(live)
        if error:
            live.set_status(StatusCode.ERROR, error)
        live.end(self.now)

    def chat(self, parent, given, said, error=None):
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 100}
        attributes["gen_ai.input.messages"] = json.dumps(given)
        if said:
            attributes["gen_ai.output.messages"] = json.dumps([{"role": "assistant", "parts": [said]}])
        self.span(attributes, parent, error=error)

    def request(self, task="Refund A-1", calls=(), answer=None, *, every=2, error=None, agent="clerk", **where):
        """Each call is its arguments, its result and whether it failed. With no answer, `error` is raised."""

        def work(parent):
            history = [{"role": "user", "parts": [{"type": "text", "content": task}]}]
            for args, result, failed in calls:
                call_id = uuid.uuid4().hex
                asked = {"type": "tool_call", "id": call_id, "name": "act", "arguments": args}
                self.chat(parent, history, asked)
                tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "act"}
                tool |= {"gen_ai.tool.call.id": call_id, "gen_ai.tool.call.arguments": json.dumps(args)}
                self.span(tool | {"gen_ai.tool.call.result": result}, parent, error=result if failed else None)
                got = {"type": "tool_call_response", "id": call_id, "response": result}
                history += [{"role": "assistant", "parts": [asked]}, {"role": "tool", "parts": [got]}]
            if answer is not None:
                self.chat(parent, history, {"type": "text", "content": answer} if answer else None)
            elif not calls:
                self.chat(parent, history, None, error)

        began, ids = self.now, where.get("ids", {"gen_ai.conversation.id": "c-1"})
        identity = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent} if agent else {}
        self.span(identity | ids, where.get("parent"), work, error)
        self.now = began + int(every * SECOND)

    def fail(self, error=EXPIRED, order="A-1", **how):
        self.request(f"Refund {order}", [({"order": order}, error, True)], error=error, **how)

    def wake(self, result="The inbox is empty.", failed=False, **how):
        self.request("Check the inbox", [({"folder": "inbox"}, result, failed)], "Nothing to do.", **how)

    def records(self):
        return read_spans(encode_spans(self.spans()).SerializeToString()).records

    def loops(self):
        """Gives the level, the code and the wasted calls of each loop, on which the three ways in must agree."""
        self.processor.shutdown()
        return agreed(self, self.records())


def agreed(rig, records):
    def of(findings):
        return [(loop.level, loop.code.value, loop.wasted_calls) for run in findings.runs for loop in run.loops]

    found = of(audited(records))
    assert sorted(of(served([[record] for record in records]))) == sorted(found)
    live = [(event.attributes["loop_guard.level"], event.attributes["loop_guard.code"]) for event in rig.events()]
    assert live == [loop[:2] for loop in found]
    assert rig.total("loop_guard.wasted.calls") == sum(loop[2] for loop in found)
    assert rig.total("loop_guard.errors") == 0
    return found


@pytest.fixture
def shop():
    return Service()


@pytest.mark.parametrize(
    ("name", "code", "wasted"),
    [("job_retried", "ERROR_LOOP", 49), ("checkpoint_resumed", "ERROR_LOOP", 11), ("two_bots", "CYCLE_DETECTED", 0)],
)
def test_recordings_of_langgraph(name, code, wasted):
    rig, records = Rig(), spans_of(RECORDINGS / f"{name}.jsonl.gz")
    replay(records, rig.provider, blank_until_end=True)
    rig.processor.shutdown()
    assert agreed(rig, records) == [("request", code, wasted)]


# These are loops.


@pytest.mark.parametrize("pauses", [[1] * 5, [90] * 5, [3600] * 5, [2, 8, 32, 128, 512]])
def test_a_task_that_fails_alike_five_times_is_a_loop_at_any_pace_up_to_an_hour(shop, pauses):
    for pause in pauses:
        assert shop.codes() == []
        shop.fail(f"{EXPIRED} (request {uuid.uuid4()})", every=pause)
    assert shop.loops() == [("request", "ERROR_LOOP", 4)]


@pytest.mark.parametrize("how", ["the model refuses", "the agent apologises", "with no agent span"])
def test_other_ways_to_fail(shop, how):
    for _ in range(5):
        if how == "the model refuses":
            shop.request(error="400: the prompt is longer than this model's context")
        elif how == "the agent apologises":
            shop.request(calls=[({}, EXPIRED, True)], answer="I could not refund it.")
        else:
            shop.fail(agent=None)
    assert shop.codes() == ["ERROR_LOOP"]
    assert len(shop.loops()) == 1


def test_a_queues_message_id_stands_in_for_a_conversation(shop):
    for job in ["job-7"] * 5 + ["job-8"] * 4:
        shop.span({"messaging.message.id": job}, None, lambda consumer: shop.fail(ids={}, parent=consumer))
    assert shop.loops() == [("request", "ERROR_LOOP", 4)]
    assert shop.events()[0].attributes["gen_ai.conversation.id"] == "job-7"


@pytest.mark.parametrize("every", [1, 59])
def test_the_same_task_work_and_answer_two_dozen_times_at_under_a_minute(shop, every):
    for number in range(40):
        assert len(shop.codes()) == (number >= 25)
        shop.wake(f"The inbox is empty as of 2026-03-01T10:{number:02}:00Z.", every=every)
    assert shop.loops() == [("request", "STAGNANT_RESULT", 39)]


@pytest.mark.parametrize("calls", [[], [({"thread": "t"}, "The thread is open.", False)]])
def test_agents_that_answer_each_other_with_nothing_new(shop, calls):
    for _ in range(10):
        shop.request("You are welcome!", calls, "Thank you!", agent="ping")
        shop.request("Thank you!", calls, "You are welcome!", agent="pong")
    assert shop.loops() == [("request", "CYCLE_DETECTED", 18 * len(calls))]
    assert shop.events()[0].attributes["loop_guard.pattern"] == "ping -> pong"
    assert shop.total("loop_guard.wasted.tokens") == 18 * 100 * (1 + len(calls))


def test_a_team_that_is_retried_is_one_loop_of_the_team(shop):
    ids = {"gen_ai.conversation.id": "c-1"}

    def members(team):
        shop.request("Plan it", answer="Refund it.", agent="planner", parent=team)
        shop.fail(parent=team)

    for _ in range(8):
        shop.span(
            {"gen_ai.operation.name": "invoke_workflow", "gen_ai.agent.name": "desk"} | ids, None, members, EXPIRED
        )
    assert shop.loops() == [("request", "ERROR_LOOP", 7)]
    assert shop.events()[0].attributes["gen_ai.tool.name"] == "desk"


# These are left alone.


@pytest.mark.parametrize("preset", ["balanced", "strict", "repeats"])
def test_a_user_who_tries_three_or_four_times(preset):
    shop = Service(preset=preset)
    for _ in range(4):
        shop.fail()
    assert shop.codes() == []
    shop.fail()
    assert shop.codes() == ["ERROR_LOOP"]


@pytest.mark.parametrize(("result", "failed"), [("The inbox is empty.", False), ("Not found", True)])
def test_a_schedule_of_a_minute_that_finds_nothing(shop, result, failed):
    chance = random.Random(0)
    for _ in range(300):
        shop.wake(result, failed, every=60 + chance.uniform(-0.9, 0.9))
    assert shop.loops() == []


def test_two_schedules_in_one_conversation(shop):
    for number in range(120):
        shop.wake(agent=("mail", "calendar")[number % 2], every=30)
    assert shop.loops() == []


def test_a_job_that_fails_every_other_hour(shop):
    for _ in range(8):
        shop.fail(every=7200)
    assert shop.loops() == []


@pytest.mark.parametrize("ids", [lambda n: f"user-{n}", lambda n: "", lambda n: "[Scrubbed due to 'session']"])
def test_many_users_who_ask_one_thing_or_meet_one_outage(shop, ids):
    for step in (shop.wake, shop.fail):
        for user in range(30):
            step(ids={"session.id": ids(user)})
    assert shop.loops() == []


@pytest.mark.parametrize("failed", [False, True])
def test_a_chat_that_makes_one_look_up_for_each_new_question(shop, failed):
    for city in CITIES:
        shop.request(f"Do you ship to {city}?", [({}, EXPIRED if failed else "Anywhere.", failed)], "Yes.")
    assert shop.loops() == []


@pytest.mark.parametrize("new", ["work", "answer", "perhaps the answer, which is not recorded"])
def test_continue_that_brings_something_new_though_a_test_still_fails(shop, new):
    for city in CITIES:
        edit = {"file": city if new == "work" else "notes"}, "Saved.", False
        answer = {"work": "Done.", "answer": f"Next comes {city}."}.get(new, "")
        shop.request("continue", [edit, ({"run": "tests"}, "FAILED test_totals: the sum is wrong", True)], answer)
    assert shop.loops() == []


@pytest.mark.parametrize("failed", [False, True])
def test_a_workers_different_items(shop, failed):
    for number in range(40):
        shop.request("Do the next item", [({"item": number}, EXPIRED if failed else "ok", failed)], "Done.")
    assert shop.loops() == []


@pytest.mark.parametrize("how", ["an outage", "one verdict", "structured output"])
def test_requests_that_may_differ_in_what_was_not_recorded(shop, how):
    chat = {"gen_ai.operation.name": "chat", "session.id": "s"}

    def model(city, parent):
        if how == "an outage":
            shop.span(chat, parent, error="503: the model is overloaded, please try again")
        elif how == "one verdict":
            said = [{"role": "assistant", "parts": [{"type": "text", "content": "Not spam."}]}]
            shop.span(
                chat | {"gen_ai.output.messages": json.dumps(said), "gen_ai.system_instructions": "Sort."}, parent
            )
        else:
            asked = [{"role": "user", "parts": [{"type": "text", "content": "Invent a city"}]}]
            shop.chat(parent, asked, {"type": "tool_call", "id": city, "name": "City", "arguments": {"name": city}})

    for city in CITIES:
        shop.span({"gen_ai.operation.name": "invoke_agent", "session.id": "s"}, None, partial(model, city))
    assert shop.loops() == []


def test_the_same_request_after_each_new_one(shop):
    for city in CITIES:
        shop.request(f"Describe {city}", answer=f"{city} is a port.")
        shop.fail()
    assert shop.loops() == []


def test_one_task_started_many_times_at_once(shop):
    for _ in range(30):
        shop.fail(every=0.001)
    assert shop.loops() == []


def test_an_agent_that_is_ignored():
    shop = Service(tools={"clerk": {"ignore": True}})
    for _ in range(8):
        shop.fail()
    assert shop.codes() == []


def test_requests_that_each_loop_are_not_announced_again(shop):
    for _ in range(8):
        shop.request(calls=[({}, EXPIRED, True)] * 3, error=EXPIRED)
    assert shop.loops() == [("tool", "ERROR_LOOP", 2)] * 8


def test_a_slow_teams_loop_is_announced_once_though_serve_sees_its_runs_first(shop):
    def members(team):
        for _ in range(30):
            shop.wake(every=20, parent=team)

    shop.span({"gen_ai.operation.name": "invoke_workflow", "gen_ai.agent.name": "desk"}, None, members)
    assert served([[record] for record in shop.records()]).summary.loops == 1


# This is how a loop is told, and what it takes to keep.


def test_the_decision_names_the_job_and_enforcement_does_not_stop_it(caplog):
    refusals = []
    shop = Service(on_decision=lambda decision: decision.allowed or refusals.append(decision))
    refund = Enforcer(mode="halt", **shop.providers).tool(lambda: "refused")
    for _ in range(20):
        with shop.agent("clerk") as span:
            span.set_attribute("session.id", "job-7")
            assert refund() == "refused"
            shop.tool("pay", error=EXPIRED, result=None)
    [decision] = refusals
    assert (decision.level, decision.tool, decision.agent) == ("request", "clerk", "clerk")
    assert (decision.service, decision.conversation_id) == ("shop", "job-7")
    assert decision.reason == "The agent clerk failed with the same error in 5 requests (requests 1-5)."
    assert "conversation job-7" in caplog.text


def test_a_success_ends_the_loop(shop):
    for _ in range(6):
        shop.fail()
    assert shop.total("loop_guard.run.active", looping=True) == 1
    shop.request(calls=[({"order": "A-1"}, "Refunded.", False)], answer="Done.")
    assert shop.total("loop_guard.run.active", looping=True) == 0
    assert shop.loops() == [("request", "ERROR_LOOP", 5)]
    assert shop.total("loop_guard.runs", outcome="recovered") == 1


def test_the_loop_stays_on_the_gauges_until_its_next_request_is_overdue(shop, monkeypatch):
    def stuck_after(seconds):
        monkeypatch.setattr(gauges, "monotonic", lambda: time.monotonic() + seconds)
        oldest = max(point.value for point in shop.points("loop_guard.loop.age"))
        return oldest > seconds, len(shop.points("loop_guard.stuck.age", tool="clerk", agent="clerk"))

    for _ in range(5):
        shop.fail(every=600)
    assert stuck_after(1300) == (True, 1)
    assert stuck_after(2400) == (False, 0)


def test_a_conversation_that_has_not_repeated_takes_a_few_hundred_bytes():
    assert chats.bytes_for_each(300, 8) < 600


def test_conversations_are_capped_and_never_evict_an_open_run():
    shop = Service(max_runs=3)
    with shop.agent("stuck"):
        shop.turns(2)
        for job in range(100):
            for _ in range(1 + job % 2):
                with shop.agent("clerk", context=Context()) as span:
                    span.set_attribute("session.id", f"job-{job}")
                    shop.tool("pay", error=EXPIRED, result=None)
        shop.turns(1)
    assert shop.codes() == ["STAGNANT_RESULT"]
    kept = shop.processor._tracker.table.conversations
    assert (len(kept._recent), len(kept.repeating.runs)) == (29, 3)
    assert shop.total("loop_guard.evictions", reason="runs") == 21 + 47


@pytest.mark.parametrize(("cities", "warnings"), [(["Oslo"] * 6, ["no_results"]), (CITIES, [])])
def test_the_same_work_again_with_no_answer_recorded_is_warned_of(shop, cities, warnings):
    for city in cities:
        shop.request("continue", [({"city": city}, "Anywhere.", False)], answer="")
    assert [warning.kind for warning in audited(shop.records()).warnings] == warnings
    assert shop.loops() == []


def test_long_ids_that_differ_only_at_their_ends_are_different_conversations(shop):
    for city in CITIES:
        shop.request(calls=[({}, EXPIRED, True)], ids={"gen_ai.conversation.id": "tenant/" * 20 + city})
    assert shop.loops() == []
