"""`strip_content` on the real SDK, with the exporter added before the guard."""

import gc
import logging
import re

import pytest
from opentelemetry.sdk.trace import SpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.trace import StatusCode

from otel_loop_guard import Enforcer, LoopGuardInstrumentor, LoopGuardSpanProcessor
from otel_loop_guard.dialects import DIALECTS
from otel_loop_guard.live import safe_parts
from tests.dialects.recordings import EXPECTED, replay, spans_of
from tests.privacy.samples import MODEL_SPANS, PLAIN, SAFE_LIST, SECRET, TOOL, write_model_span, write_plain_span
from tests.support.rig import Rig

OPERATION = "gen_ai.operation.name"
CALL = {"args": {"customer": SECRET}, "result": f"There are no orders for {SECRET}."}


def guarded(rig=None, **options):
    rig = rig or Rig(processor=False)
    rig.processor = LoopGuardSpanProcessor(**rig.providers, **{"strip_content": True, **options})
    rig.provider.add_span_processor(rig.processor)
    return rig


def exported(rig):
    assert rig.spans()
    return "".join(span.to_json() for span in rig.spans())


def get_stuck(rig):
    with rig.agent():
        rig.turns(4, **CALL)


@pytest.mark.parametrize("guard_first", [True, False])
def test_the_loop_is_found_and_marked_and_no_content_is_exported(guard_first):
    get_stuck(rig := Rig(strip_content=True) if guard_first else guarded())
    assert rig.codes() == ["STAGNANT_RESULT"]
    assert SECRET not in exported(rig)
    [mark] = [event for span in rig.spans() for event in span.events][:1]
    assert (mark.name, mark.attributes["loop_guard.reason"]) == ("loop_guard.decision", rig.events()[0].body)


@pytest.mark.parametrize(("name", "kept", "exported_name"), MODEL_SPANS)
def test_only_what_is_known_to_be_safe_is_kept(name, kept, exported_name):
    rig = guarded()
    write_model_span(rig.tracer, name, kept | SAFE_LIST)
    [span] = rig.spans()
    assert SECRET not in exported(rig)
    assert (span.name, span.attributes, span.status.status_code) == (exported_name, kept | SAFE_LIST, StatusCode.ERROR)
    assert [(event.name, event.attributes.get("exception.type")) for event in span.events] == [
        ("stripped", None),
        ("exception", "LookupError"),
    ]
    assert [link.context.span_id for link in span.links] == [2]


def test_http_spans_stay_as_they_are_within_an_agent_and_unknown_spans_only_outside_one():
    rig = guarded()
    rig.tracer.start_span("check out", attributes={"basket": "3 hats"}).end()
    with rig.agent(), rig.tracer.start_as_current_span("step"):
        write_plain_span(rig.tracer)
        rig.tracer.start_span("plan", attributes={"thought": SECRET}).end()
    own, request, plan, *_ = rig.spans()
    assert (own.name, own.attributes) == ("check out", {"basket": "3 hats"})
    assert (request.name, request.attributes, request.status.description) == ("GET /orders?page=2", PLAIN, "timed out")
    assert request.events[0].attributes == {"key": "orders 2"}
    assert (plan.name, plan.attributes) == ("plan", {})


def test_a_tools_exception_is_also_taken_off_the_request_that_it_ends():
    rig = guarded()
    span = rig.tracer.start_as_current_span
    with (
        pytest.raises(LookupError, match=SECRET),
        span("GET /", attributes=PLAIN),
        span("x"),
        span("y", attributes=TOOL),
    ):
        raise LookupError(SECRET)
    assert SECRET not in exported(rig)
    assert (rig.spans()[-1].attributes, rig.spans()[-1].status.status_code) == (PLAIN, StatusCode.ERROR)


def test_a_name_that_the_guard_takes_from_a_span_quotes_no_content():
    rig = guarded()
    graph_node = {"openinference.span.kind": "TOOL", "metadata": '{"langgraph_node": "tools", "langgraph_step": %d}'}
    with rig.tracer.start_as_current_span(f"invoke_agent for {SECRET}", attributes={OPERATION: "invoke_agent"}):
        for _ in range(3):
            call = {OPERATION: "execute_tool", "gen_ai.tool.call.arguments": "{}", "gen_ai.tool.call.result": "No."}
            rig.model()
            rig.tracer.start_span(f"execute_tool find {SECRET}", attributes=call).end()
    tracer = rig.provider.get_tracer("openinference.instrumentation.langchain")
    with tracer.start_as_current_span(f"Reply to {SECRET}"):
        for step in range(3):
            call = {**graph_node, "tool.name": "search", "input.value": "hats", "output.value": "There are none."}
            with tracer.start_as_current_span("tools"):
                tracer.start_span("search", attributes=call | {"metadata": call["metadata"] % step}).end()
    assert rig.codes() == ["STAGNANT_RESULT"] * 2
    assert all(event.attributes["gen_ai.agent.name"].startswith("stripped-") for event in rig.events())
    assert SECRET not in exported(rig) + str(rig.metrics()) + str(
        [(event.body, dict(event.attributes)) for event in rig.events()]
    )


def test_home_made_spans_keep_their_names_and_tokens():
    rig = guarded(attributes={"tool": "my.action", "arguments": "my.in", "tokens": "my.spent"})
    rig.tracer.start_span("act", attributes={"my.action": "search", "my.in": SECRET}).end()
    rig.tracer.start_span("think", attributes={"my.spent": 5, "my.prompt": SECRET}).end()
    assert [span.attributes for span in rig.spans()] == [{"my.action": "search"}, {"my.spent": 5}]


def test_another_provider_is_left_alone():
    private, other = guarded(), Rig()
    get_stuck(private)
    get_stuck(other)
    assert (SECRET in exported(private), SECRET in exported(other)) == (False, True)


class TestItFailsClosed:
    def test_after_a_fault_in_judging(self, monkeypatch):
        rig = guarded()
        monkeypatch.setattr(rig.processor._reader, "nodes", None)
        get_stuck(rig)
        assert rig.total("loop_guard.errors") > 0
        assert SECRET not in exported(rig)

    def test_after_a_fault_in_stripping(self, monkeypatch):
        rig = guarded()
        monkeypatch.setattr(safe_parts, "_matches", None)
        write_model_span(rig.tracer, SECRET, TOOL)
        rig.logger_provider.get_logger("openai").emit(body=SECRET)
        assert SECRET not in exported(rig)
        assert [record.body for record in rig.events(None)] == ["stripped"]

    def test_for_an_ignored_tool(self):
        get_stuck(rig := guarded(tools={"search": {"ignore": True}}))
        assert SECRET not in exported(rig)

    def test_after_shutdown(self):
        rig = guarded()
        rig.processor.shutdown()
        get_stuck(rig)
        assert SECRET not in exported(rig)

    def test_for_a_span_that_began_before_the_guard_which_still_judges_it(self):
        rig = Rig(processor=False)
        span = rig.start_tool(**CALL)
        guarded(rig)
        span.end()
        rig.processor.shutdown()
        assert SECRET not in exported(rig)
        assert (rig.total("loop_guard.tool_calls"), rig.total("loop_guard.tool_calls", content="none")) == (1, 0)

    def test_for_two_spans_with_the_same_ids(self):
        ids = RandomIdGenerator()
        ids.generate_trace_id = ids.generate_span_id = lambda: 7
        rig = guarded(Rig(processor=False, provider_options={"id_generator": ids}))
        first = rig.start_tool(**CALL)
        rig.tool(**CALL)
        gc.collect()
        first.end()
        assert SECRET not in exported(rig)

    def test_within_a_processor_that_passes_on_only_ended_spans(self):
        rig, wrapper = Rig(processor=False), SpanProcessor()
        wrapper.on_end = LoopGuardSpanProcessor(strip_content=True, **rig.providers).on_end
        rig.provider.add_span_processor(wrapper)
        get_stuck(rig)
        assert SECRET not in exported(rig)

    def test_with_only_an_enforcer(self):
        rig, enforcer = Rig(processor=False), Enforcer(strip_content=True)
        with enforcer.run():
            get_stuck(rig)
        assert SECRET not in exported(rig)

    def test_when_the_guard_was_instrumented_without_it_and_until_uninstrument(self):
        before, after = Rig(processor=False), Rig(processor=False)
        try:
            LoopGuardInstrumentor().instrument(**before.providers)
            LoopGuardInstrumentor().instrument(strip_content=True)
            get_stuck(before)
        finally:
            LoopGuardInstrumentor().uninstrument()
        get_stuck(after)
        assert (SECRET in exported(before), SECRET in exported(after)) == (False, True)


def test_it_is_refused_with_include_content():
    with pytest.raises(ValueError, match="strip_content cannot be set with include_content"):
        LoopGuardSpanProcessor(strip_content=True, include_content=True)


def test_the_log_records_of_models_are_stripped_and_the_applications_are_not():
    rig = guarded()
    logger = rig.logger_provider.get_logger("shop")
    logger.emit(event_name="gen_ai.user.message", body={"content": SECRET})
    logger.emit(attributes={"gen_ai.input.messages": SECRET, "gen_ai.usage.input_tokens": 7})
    rig.logger_provider.get_logger("openai._base_client").emit(body=f"Request options: {SECRET}")
    logger.emit(body="Order 7 has shipped", attributes={"order": 7})
    records = [log.log_record for log in rig._logs.get_finished_logs()]
    assert [(record.event_name, record.body, dict(record.attributes)) for record in records] == [
        ("gen_ai.user.message", "stripped", {}),
        (None, "stripped", {"gen_ai.usage.input_tokens": 7}),
        (None, "stripped", {}),
        (None, "Order 7 has shipped", {"order": 7}),
    ]


def test_the_spans_of_every_dialects_scope_are_stripped():
    rig = guarded()
    for scope in {scope for dialect in DIALECTS for scope in dialect.scopes}:
        rig.provider.get_tracer(scope).start_span("step", attributes={"state": SECRET}).end()
    assert SECRET not in exported(rig)


@pytest.mark.parametrize("name", [name for name in EXPECTED if "/stuck" in name])
def test_a_recording_is_judged_as_before_and_keeps_its_tree_times_and_tokens(name):
    def watched(**options):
        rig = guarded(**options)
        replay(spans_of(name), rig.provider)
        rig.processor.shutdown()
        spans = rig.spans()
        place = {span.context.span_id: number for number, span in enumerate(spans)}
        tree = [(span.parent and place.get(span.parent.span_id), span.start_time, span.end_time) for span in spans]
        tokens = [v for span in spans for key, v in span.attributes.items() if "token" in key and type(v) is int]
        return (
            [event.attributes for event in rig.events()],
            rig.total("loop_guard.wasted.tokens"),
            tree,
            tokens,
        ), exported(rig)

    (before, _), (after, text) = watched(strip_content=False), watched()
    assert after == before
    assert not re.search("refund.policy|Help me|No results for", text)


def test_the_hint_to_record_content_says_where_it_goes(caplog):
    rig = Rig()
    with caplog.at_level(logging.WARNING), rig.agent():
        rig.turns(2, args=None, result=None)
    assert re.search("To record them.*your backend.*OTEL_LOOP_GUARD_STRIP_CONTENT=true.*private.yaml", caplog.text)


@pytest.mark.parametrize("message", ["search gave the same result.", "No orders for ann@example.com"])
def test_langfuses_status_message_is_kept_only_if_the_guard_wrote_it(message):
    rig, key, reason = Rig(strip_content=True), "langfuse.observation.status_message", "search gave the same result."
    rig.tracer.start_span("search", attributes={key: message, "loop_guard.reason": reason}).end()
    assert rig.spans()[0].attributes.get(key) == (reason if message == reason else None)
