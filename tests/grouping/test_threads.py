"""A call belongs to the model conversation that asked for it, whatever its id looks like and wherever its span lies."""

import json

import pytest
from opentelemetry import trace
from opentelemetry.context import Context

from otel_loop_guard.dialects.record import Record
from otel_loop_guard.runs.calls import ledger
from tests.dialects.test_messages import chat, user
from tests.grouping.ways_in import audited, served
from tests.processor.test_message_calls import NOTHING, found, histories, model, new_id, request
from tests.support.rig import Rig
from tests.support.traces import SECOND, START, STUCK, Call, run


@pytest.fixture
def rig():
    return Rig()


def asks_for(call_id):
    part = {"type": "tool_call", "id": call_id, "name": "search"}
    return {"gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": [part]}])}


def converse(rig, history, steps):
    """Makes a model call for each id and result, and one that answers. It yields after each, to let others run."""
    for call_id, result in steps:
        model(rig, history, attributes=asks_for(call_id))
        history = history + chat(call_id, result)
        yield
    model(rig, history, "That is all.")


@pytest.mark.parametrize("call_id", ["get_weather", "get_forecast", "call_00000001"])
@pytest.mark.parametrize("one_trace", [True, False])
def test_the_spelling_of_an_id_hides_no_loop(rig, call_id, one_trace):
    with trace.use_span(rig.tracer.start_span("request") if one_trace else trace.INVALID_SPAN, end_on_exit=True):
        for history in histories(10, lambda: call_id):
            model(rig, history)
    assert found(rig) == (10, 1)


@pytest.mark.parametrize("spelling", ["call_{}", "call_0000000{}"])
def test_unfinished_conversations_with_the_same_ids_are_not_joined(rig, spelling):
    for person in range(6):
        history = [user(f"Question of person {'abcdef'[person]}")]
        for number in (1, 2, 3):
            model(rig, history, attributes=asks_for(spelling.format(number)))
            history = history + chat(spelling.format(number), f"Page {number} of the handbook.")
            history[-2]["tool_calls"][0]["function"]["arguments"] = json.dumps({"page": number})
    assert found(rig) == (12, 0)


def test_users_who_get_one_cached_reply_each_have_their_own_run(rig):
    cached = new_id()
    going = [converse(rig, [user("Help.")], [(cached, NOTHING), (new_id(), "Open until five.")]) for _ in range(6)]
    for _ in range(3):
        for conversation in going:
            next(conversation, None)
    assert found(rig) == (12, 0)
    assert rig.total("loop_guard.runs") == 6


@pytest.mark.parametrize("around", [request, Rig.agent])
@pytest.mark.parametrize("start", [[user("Help.")], [user("Help."), *chat("call_0", "Try the search.")]])
def test_samples_from_one_history_are_no_loop(rig, around, start):
    with around(rig):
        for _ in range(5):
            list(converse(rig, start, [(new_id(), NOTHING)]))
    assert found(rig) == (5, 0)


@pytest.mark.parametrize("caller", ["none", "remote"])
def test_a_loop_is_followed_through_a_gateway(rig, caller):
    for number, history in enumerate(histories(7), 1):
        remote = trace.NonRecordingSpan(trace.SpanContext(number, 1, True, trace.TraceFlags(1)))
        context = trace.set_span_in_context(remote) if caller == "remote" else Context()
        with rig.tracer.start_as_current_span("POST /chat/completions", context):
            model(rig, history)
    assert found(rig) == (7, 1)
    assert rig.total("loop_guard.runs") == 1


def test_the_items_of_a_batch_may_each_make_the_same_lookup_before_any_model_call(rig):
    with request(rig):
        items = [rig.tracer.start_span("item") for _ in range(6)]
        for item in items:
            rig.tool(context=trace.set_span_in_context(item))
        for item in items:
            item.end()
    assert found(rig) == (6, 0)


def test_one_call_that_two_instrumentations_record_hides_no_other_agents_loop(rig):
    other = Rig(processor=False)
    other.tracer = rig.provider.get_tracer("second")
    with rig.agent("lead"):
        spans = [rig.start_tool(), other.start_tool()]
        for span in spans:
            span.end()
        with other.agent("helper"):
            other.turns(10)
    assert found(rig) == (11, 1)


@pytest.mark.parametrize(("error", "expected"), [("The field `total` is missing.", (20, 1)), (None, (0, 0))])
def test_a_final_answer_is_a_call_only_if_it_fails(rig, error, expected):
    with rig.agent():
        rig.turns(20, "final_answer", result=None if error else "Done.", error=error)
    assert found(rig) == expected


def test_plain_chats_push_no_agent_out_of_the_table():
    rig = Rig(max_runs=10, keep_spans=False)
    with rig.agent():
        for turn in range(6):
            rig.turns(1)
            for number in range(30):
                caller = trace.SpanContext(1 + 100 * turn + number, 1, True, trace.TraceFlags(1))
                model(rig, [user("Hello.")], "Hi.", context=trace.set_span_in_context(trace.NonRecordingSpan(caller)))
    assert (rig.total("loop_guard.loops"), rig.total("loop_guard.evictions")) == (1, 0)


@pytest.mark.parametrize(("args", "outcome"), [(None, "unchecked"), ("{}", "clean")])
def test_a_run_whose_calls_cannot_be_seen_is_not_counted_as_clean(rig, args, outcome):
    with rig.agent():
        rig.turns(2, args=args, result=None)
    for metric in "loop_guard.runs", "loop_guard.release.runs":
        assert rig.total(metric, outcome=outcome) == rig.total(metric) == 1


def test_the_calls_compared_for_a_prompt_do_not_grow_with_the_session(monkeypatch):
    def comparisons(prompts):
        compared, same_call = [], ledger.same_call
        monkeypatch.setattr(ledger, "same_call", lambda *pair: compared.append(1) or same_call(*pair))
        records = [
            Record(1 + prompt, span, 9, name, at, at + SECOND, call, scope="com.anthropic.claude_code.tracing")
            for prompt in range(prompts)
            for at, call in [(START + 9 * prompt * SECOND, {"session.id": "s", "tool_use_id": f"t{prompt}"})]
            for span, name in enumerate(["claude_code.tool", "claude_code.tool.execution"], 1)
        ]
        assert audited(records).summary.tool_calls == prompts
        monkeypatch.undo()
        return len(compared)

    assert comparisons(200) == 10 * comparisons(20) > 0


def test_messages_on_a_websocket_are_apart_before_its_span_has_come():
    spans = []
    for message in range(7):
        asked, call, answered, *_ = run(1, [Call("get_cart")] * 2, start=START + 20 * message * SECOND)
        for span in asked, call, answered:
            span.span_id += 100 * message
        spans += [asked, call, answered]
    summary = served([[span] for span in spans]).summary
    assert (summary.runs, summary.loops) == (7, 0)


def test_a_loop_that_is_lost_for_want_of_its_agents_span_is_warned_of():
    *steps, agent = run(1, [each for call in STUCK for each in (call, Call("final_answer"))])
    for span in *steps, agent:
        span.start, span.end = (START + 6 * (time - START) for time in (span.start, span.end))
    late = served([[span] for span in (*steps, agent)])
    assert (audited([*steps, agent]).summary.loops, late.summary.loops) == (1, 0)
    assert [warning.kind for warning in late.warnings] == ["late_spans"]


def test_services_whose_calls_have_the_same_ids_at_the_same_time_each_keep_their_calls():
    spans = []
    for number, name in enumerate(("shop", "desk"), 1):
        for index, span in enumerate(run(number, STUCK, service=name)):
            span.scope, span.attributes = name, {**span.attributes, "gen_ai.tool.call.id": f"call_{index}"}
            spans.append(span)
    summary = served([spans]).summary
    assert (summary.tool_calls, summary.loops) == (10, 2)
