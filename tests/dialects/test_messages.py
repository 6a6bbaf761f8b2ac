"""What the dialects read from the messages of a model's span."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_loop_guard.dialects.messages import history, inputs
from otel_loop_guard.dialects.messages.shapes import message_of
from otel_loop_guard.guard.content import UNKNOWN, parse
from tests.dialects.facts import fact_of, record

ARGS = {"q": "refunds"}


def user(text):
    return {"role": "user", "content": text}


def answer(text):
    return {"role": "assistant", "content": text}


def chat(call_id, result):
    call = {"id": call_id, "type": "function", "function": {"name": "search", "arguments": json.dumps(ARGS)}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": call_id, "content": result}]


def responses(call_id, result):
    call = {"type": "function_call", "id": "fc_1", "call_id": call_id, "name": "search", "arguments": json.dumps(ARGS)}
    return [{"type": "reasoning"}, call, {"type": "function_call_output", "call_id": call_id, "output": result}]


def anthropic(call_id, result):
    call = {"type": "tool_use", "id": call_id, "name": "search", "input": ARGS}
    outcome = {"type": "tool_result", "tool_use_id": call_id, "content": [{"type": "text", "text": result}]}
    return [answer([{"type": "text", "text": "Let me look."}, call]), user([outcome])]


def genai(call_id, result):
    return [
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "fc_1", "name": "search", "arguments": ARGS}]},
        {"role": "user", "parts": [{"type": "tool_call_response", "id": call_id, "response": result}]},
    ]


def bedrock(call_id, result):
    return [
        answer([{"toolUse": {"toolUseId": call_id, "name": "search", "input": ARGS}}]),
        user([{"toolResult": {"toolUseId": call_id, "content": [{"text": result}]}}]),
    ]


def model_span(messages, **fields):
    return record({"gen_ai.operation.name": "chat", "gen_ai.input.messages": json.dumps(messages)}, **fields)


def input_of(span):
    return fact_of(span).read_input(span)


@pytest.mark.parametrize("shape", [chat, responses, anthropic, genai, bedrock])
def test_only_the_last_calls_are_new(shape):
    [call] = input_of(model_span([user("Help."), *shape("a", "old"), *shape("b", "new")])).calls
    assert (call.tool, parse(call.args), call.result, call.call_id) == ("search", ARGS, "new", "b")


def test_results_find_their_calls_in_any_order():
    first, second = responses("a", "one"), responses("b", "two")
    second[1]["name"] = "fetch"
    calls = input_of(model_span([user("Help."), first[1], second[1], second[2], first[2]])).calls
    assert [(call.tool, call.result) for call in calls] == [("search", "one"), ("fetch", "two")]


def test_a_failure_shows():
    messages = anthropic("a", "No such tool.")
    messages[1]["content"][0]["is_error"] = True
    assert [call.failed for call in input_of(model_span(messages)).calls] == [True]


def test_a_question_is_known_by_its_words_and_the_system_prompt():
    def asked(system, question):
        return input_of(model_span([{"role": "system", "content": system}, user(question)]))

    assert asked("Be brief.", "Why?").message == asked("Be brief.", "Why?").message
    assert len({asked(system, question).message for system in "ab" for question in "cd"}) == 4
    assert not asked("Be brief.", "Why?").follows_answer
    assert input_of(model_span([user("Why?"), answer("Because."), user("But why?")])).follows_answer


def test_a_hidden_question_is_equal_to_none():
    given = input_of(model_span([user("__REDACTED__")]))
    assert (given.message, given.unread) == (None, True)


def test_results_of_calls_that_the_provider_keeps_are_said_to_be_unread():
    given = input_of(model_span(responses("a", "one")[2:]))
    assert (given.calls, given.hint) == ((), inputs.STORED_HISTORY_HINT)


FLATTENED = {
    "openinference.span.kind": "LLM",
    "llm.input_messages.0.message.role": "assistant",
    "llm.input_messages.0.message.tool_calls.0.tool_call.function.name": "search",
    "llm.input_messages.1.message.role": "tool",
    "llm.input_messages.1.message.content": "flattened",
}


@pytest.mark.parametrize(
    ("whole", "dropped", "results", "hint"),
    [
        (json.dumps({"messages": chat("a", "whole"), "tools": []}), 9, ["whole"], ""),
        (json.dumps({"messages": chat("a", "whole")})[:-20], 0, ["flattened"], ""),
        ("", 9, [], inputs.COUNT_LIMIT_HINT),
    ],
)
def test_either_form_stands_in_for_the_other(whole, dropped, results, hint):
    given = input_of(record({**FLATTENED, "input.value": whole}, dropped_attributes=dropped))
    assert ([call.result for call in given.calls], given.hint) == (results, hint)


def test_the_newest_messages_are_read_where_the_sdk_has_dropped_the_oldest():
    newest = {
        key.replace("messages.0", "messages.70").replace("messages.1.", "messages.71."): value
        for key, value in FLATTENED.items()
    }
    span = record({"llm.input_messages.69.message.content": "a remnant", **newest}, dropped_attributes=30)
    assert [call.result for call in input_of(span).calls] == ["flattened"]


def test_an_answer_that_the_cap_on_attributes_dropped_names_that_cap():
    span = record(FLATTENED, dropped_attributes=9)
    assert fact_of(span).hint == inputs.COUNT_LIMIT_HINT


def test_a_history_that_is_cut_off_names_the_limit():
    span = model_span(chat("a", "one") + chat("b", "two"))
    span.attributes["gen_ai.input.messages"] = span.attributes["gen_ai.input.messages"].rpartition("]")[0]
    assert input_of(span).hint == inputs.LENGTH_LIMIT_HINT


@pytest.mark.parametrize("shape", [chat, responses, anthropic, genai, bedrock])
def test_an_input_names_the_one_that_it_follows(shape):
    history = [user("Help."), *shape("a", "one"), *shape("b", "two")]
    first, second, third = (input_of(model_span(history[: 1 + turns * len(shape("a", ""))])) for turns in range(3))
    assert (first.earlier_ending, second.earlier_ending, third.earlier_ending) == (None, first.ending, second.ending)
    assert len({None, first.ending, second.ending, third.ending}) == 4


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
@pytest.mark.parametrize(
    ("tools", "said"),
    [([], "Hello."), (["search"], UNKNOWN), (["a", "b"], UNKNOWN), (["transfer_to_x"], ["Hello.", {}])],
)
def test_an_answer_is_kept_unless_a_tool_is_called(tools, said, separators):
    calls = [{"type": "tool_call", "id": "a", "name": tool, "arguments": "{}"} for tool in tools]
    output = [{"role": "assistant", "parts": [{"type": "text", "content": "Hello."}, *calls], "finish_reason": "stop"}]
    text = json.dumps(output, separators=separators)
    fact = fact_of(record({"gen_ai.operation.name": "chat", "gen_ai.output.messages": text}))
    assert fact.output.requested == len(tools)
    assert fact.output.answer == said


@pytest.mark.parametrize(
    ("provider", "reason", "requested"),
    [("openai", "tool_calls", 1), ("openai", "stop", 0), ("gcp.gemini", "stop", None), ("anthropic", "end_turn", 0)],
)
def test_the_finish_reason_stands_in_for_hidden_output(provider, reason, requested):
    attributes = {"gen_ai.provider.name": provider, "gen_ai.response.finish_reasons": (reason,)}
    assert fact_of(record({"gen_ai.operation.name": "chat", **attributes})).output.requested == requested


LOOKALIKES = st.sampled_from(['}, {"role": "user"}]', "}, {'role': 'user'}]", "\\", '"', "x" * 700])
CONTENT = st.one_of(LOOKALIKES, st.lists(LOOKALIKES.map(user), max_size=6))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(CONTENT.map(user), min_size=1, max_size=30), st.sampled_from(["list", "request", "repr"]))
def test_reading_from_the_end_gives_what_reading_it_all_does(messages, form):
    request = {"model": "m", "messages": messages, "tools": [{"name": "a"}, {"name": "b"}]}
    text = repr(messages) if form == "repr" else json.dumps(request if form == "request" else messages)
    assert list(history.backwards(text)) == [message_of(message) for message in reversed(messages)]


def test_the_text_decoded_for_a_turn_does_not_grow_with_the_run(monkeypatch):
    decode, lengths = history.decoded, []
    monkeypatch.setattr(history, "decoded", lambda text: lengths.append(len(text)) or decode(text))
    messages, costs = [user("Help.")], []
    for turn in range(200):
        messages += chat(f"call_growing{turn:04}", "Nothing was found. " * 20)
        span = model_span(messages, parent_id=0)
        lengths.clear()
        assert len(input_of(span).calls) == 1
        costs.append(sum(lengths))
    assert costs[-1] <= costs[20]


JSON = st.recursive(
    st.sampled_from([None, 1, True, "", "tool", "user", "assistant", "tool_call", "tool_result", "text", "\ud800"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                ["role", "type", "content", "parts", "tool_calls", "id", "text", "function", "lc", "message"]
            ),
            inner,
            max_size=4,
        )
    ),
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(JSON, max_size=3))
def test_messages_of_any_shape_are_read_without_an_error(messages):
    for recorded in (messages, json.dumps(messages)):
        attributes = {"gen_ai.input.messages": recorded, "gen_ai.output.messages": recorded}
        given = input_of(record({"gen_ai.operation.name": "chat", **attributes}, parent_id=0))
        assert len(given.calls) <= str(messages).count("tool")
