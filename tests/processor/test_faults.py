"""Whatever happens, the application is not harmed."""

import gc
import os
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.trace import StatusCode

from otel_loop_guard import LoopGuardSpanProcessor
from otel_loop_guard.dialects import DIALECTS
from tests.support.process import program
from tests.support.rig import Rig, Script

SECRET = "hunter2"


@pytest.fixture
def busy_scheduler():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("busy_scheduler")
def test_eight_threads_on_one_trace_announce_each_loop_once():
    rig = Rig(keep_spans=False)

    def work(number, root):
        with trace.use_span(root):
            for _ in range(20):
                with rig.agent(f"agent {number}"):
                    rig.turns(6)
            rig.turns(40)

    with rig.agent("lead") as root, ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8), [root] * 8))
    assert rig.total("loop_guard.loops", agent="lead") == 1
    assert rig.total("loop_guard.loops") == len(rig.events()) == rig.total("loop_guard.runs") == 8 * 20 + 1
    assert rig.total("loop_guard.tool_calls") == 8 * (20 * 6 + 40)
    assert rig.total("loop_guard.errors") == rig.total("loop_guard.run.active") == 0


class Listener:
    """A log processor that does whatever it is told to."""

    def __init__(self, action):
        self.on_emit = lambda record: action()


@pytest.mark.parametrize("source", ["on_decision", "telemetry"])
def test_spans_made_by_a_callback_or_an_exporter_neither_deadlock_nor_recurse(source):
    rig = Rig(events="all", on_decision=(lambda decision: rig.turns(3)) if source == "on_decision" else None)
    if source == "telemetry":
        rig.logger_provider.add_log_record_processor(Listener(lambda: rig.turns(3)))
    with rig.agent():
        rig.turns(4)
    assert rig.total("loop_guard.tool_calls") == 4
    assert rig.total("loop_guard.spans", reason="ignored") > 0
    assert rig.total("loop_guard.errors") == 0


def test_spans_that_the_garbage_collector_ends_are_all_judged():
    rig = Rig(keep_spans=False)

    class Garbage:
        def __init__(self, span):
            self.span, self.cycle = span, self

        def __del__(self):
            self.span.end()

    thresholds = gc.get_threshold()
    try:
        with rig.agent():
            for number in range(400):
                gc.set_threshold(1 + number % 40, 10**6)
                Garbage(rig.start_tool("read", {"page": number}, f"The text of page {number}"))
                rig.turns(1, "write", {"page": number}, "ok")
            gc.collect()
    finally:
        gc.set_threshold(*thresholds)
    assert rig.total("loop_guard.tool_calls") + rig.total("loop_guard.spans", reason="ignored") == 800
    assert (rig.codes(), rig.total("loop_guard.errors")) == ([], 0)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_forked_child_starts_clean_though_the_lock_was_held():
    printed = program("""
        import os, signal, threading
        from tests.support.rig import Rig, wait_until
        rig, held, done = Rig(), threading.Event(), threading.Event()
        with rig.agent():
            rig.turns(2)
            threading.Thread(target=rig.processor._lock.do, args=[lambda: (held.set(), done.wait())]).start()
            held.wait()
            if os.fork() == 0:
                signal.alarm(60)
                rig.turns(2)
                print(rig.codes(), rig.total("loop_guard.tool_calls"), flush=True)
                os._exit(0)
            os.wait()
            done.set()
            rig.turns(1)
        print(rig.codes())
    """)
    assert printed.stdout.splitlines() == ["[] 2", "['STAGNANT_RESULT']"]


@pytest.mark.parametrize("shared", [False, True])
def test_two_processors_both_report(shared):
    first, second = Rig(), Rig(processor=False)
    second.provider.add_span_processor(LoopGuardSpanProcessor(**(first if shared else second).providers))
    for rig in (first, second):
        with rig.agent():
            rig.turns(3)
    assert [rig.total("loop_guard.tool_calls") for rig in (first, second)] == ([6, 0] if shared else [3, 3])
    assert first.total("loop_guard.loops") + second.total("loop_guard.loops") == 2


KEYS = [marker for dialect in DIALECTS for marker in dialect.markers]
KEYS += ["gen_ai.tool.call.arguments", "gen_ai.tool.call.result", "gen_ai.tool.call.id", "gen_ai.agent.name"]
KEYS += ["input.value", "output.value", "tool.name", "metadata", "gen_ai.usage.input_tokens", "mlflow.spanInputs"]
KINDS = [
    {"gen_ai.operation.name": "execute_tool"},
    {"gen_ai.operation.name": "execute_tool", "traceloop.span.kind": "tool"},
    {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.status": "error"},
    {"gen_ai.operation.name": "chat"},
    {"gen_ai.operation.name": "invoke_agent"},
    {"openinference.span.kind": "TOOL"},
    {"mlflow.spanType": '"TOOL"'},
]
AWKWARD = [
    *('{"a": [1, 2', "[" * 5000 + "]" * 5000, '{"a":' * 900 + "1" + "}" * 900, '{"n": ' + "9" * 5000 + "}", "\ud800"),
    *(
        '{"a": NaN}',
        '{"a": 1e999}',
        '{"a": "\\ud800"}',
        '{"type": "tool", "data": 3}',
        '{"input_str": 1}',
        '{"args": 1}',
    ),
    *("", 10**30, float("nan"), b"\xff", ("a", "b"), True),
]
values = st.sampled_from(AWKWARD) | st.text() | st.floats() | st.lists(st.integers())


@settings(max_examples=400)
@given(
    st.sampled_from(KINDS),
    st.dictionaries(st.sampled_from(KEYS), values, max_size=8),
    st.sampled_from(["test", *(scope for dialect in DIALECTS for scope in dialect.scopes)]),
    st.booleans(),
)
def test_attributes_of_any_type_neither_raise_nor_cost_a_call(kind, attributes, scope, failed):
    rig = Rig(keep_spans=False, include_content=True)
    tracer = rig.provider.get_tracer(scope)
    with tracer.start_as_current_span("root", attributes=attributes):
        for _ in range(3):
            span = tracer.start_span("\ud800", attributes={**attributes, **kind})
            span.set_status(StatusCode.ERROR if failed else StatusCode.OK)
            span.end()
    assert rig.total("loop_guard.errors") == 0
    assert rig.total("loop_guard.spans") == 4


def test_a_throwing_callback_and_a_dead_exporter_are_counted_and_logged_at_a_limited_rate(caplog):
    rig = Rig(on_decision=lambda decision: 1 / 0)
    rig.logger_provider.add_log_record_processor(Listener(lambda: 1 / 0))
    with rig.agent():
        rig.turns(50)
    assert rig.total("loop_guard.errors", reason="callback") == 100
    assert rig.total("loop_guard.loops") == 1
    assert caplog.text.count("ZeroDivisionError") < 10


@pytest.mark.parametrize("include_content", [False, True])
def test_a_secret_leaves_the_process_only_with_include_content(include_content, caplog):
    def fail(decision):
        heard.append(decision)
        raise ValueError(SECRET)

    heard = []
    rig = Rig(events="all", on_decision=fail, include_content=include_content)
    with rig.agent():
        rig.turns(4, "login", {"password": SECRET}, f"The password {SECRET} is wrong")
        rig.turns(1, "read", result="The handbook says how to get a key.")
        rig.turns(4, "fetch", {"key": SECRET}, None, error=f"The key {SECRET} has expired")
    assert rig.total("loop_guard.loops") == 2
    marks = [dict(event.attributes) for span in rig.spans() for event in span.events]
    assert SECRET not in f"{heard} {marks} {rig.metrics()}"
    assert [line.split()[0] for line in caplog.messages if SECRET in line] == ["ERROR_LOOP"] * include_content
    events = [(event.body, dict(event.attributes)) for event in rig.events() + rig.events("loop_guard.run")]
    assert (SECRET in str(events)) is include_content


def test_an_open_run_keeps_no_content():
    rig = Rig(keep_spans=False)
    with rig.agent():
        rig.turns(4, args={"key": SECRET}, result=f"{SECRET}\n" * 100)
        rig.turns(1, "other", args={"key": SECRET}, result=f"{SECRET} and more\n" * 100)
        [run] = rig.processor._tracker.table.runs.values()
        seen, waiting = set(), [run.detector]
        while waiting:
            if id(item := waiting.pop()) not in seen and not callable(item):
                seen.add(id(item))
                assert not isinstance(item, str | bytes) or SECRET not in repr(item)
                waiting += gc.get_referents(item) + [getattr(item, n) for n in getattr(item, "__struct_fields__", ())]
    assert id(run.detector.last.step.result) in seen


def test_a_processor_that_is_let_go_of_is_freed_and_its_thread_is_a_daemon():
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(processor := LoopGuardSpanProcessor())
    Script(provider.get_tracer("test")).tool()
    reference = weakref.ref(processor)
    provider.shutdown()
    del provider, processor
    gc.collect()
    assert reference() is None
    assert [thread.daemon for thread in threading.enumerate() if thread.name == "otel-loop-guard"] == [True]


def test_runs_that_are_open_at_exit_are_reported():
    printed = program("""
        from opentelemetry import trace
        from tests.support.rig import Rig
        rig = Rig(on_decision=None)
        class Printer:
            def on_emit(self, record): print(record.log_record.event_name)
        rig.logger_provider.add_log_record_processor(Printer())
        with trace.use_span(root := rig.tracer.start_span("never ends")):
            rig.turns(3)
    """)
    assert printed.stdout.split() == ["loop_guard.decision", "loop_guard.run"]


def test_a_provider_behind_a_wrapper_is_watched_beside_a_plain_one():
    rig = Rig()

    class Wrapper(SpanProcessor):
        def on_start(self, span, parent_context=None):
            rig.processor.on_start(span, parent_context)

        def on_end(self, span):
            rig.processor.on_end(span)

    wrapped = TracerProvider(shutdown_on_exit=False)
    wrapped.add_span_processor(Wrapper())
    for script in (rig, Script(wrapped.get_tracer("test")), rig):
        with script.agent():
            script.turns(3)
    assert (rig.total("loop_guard.loops"), rig.total("loop_guard.tool_calls")) == (3, 9)


def test_nothing_is_kept_of_spans_that_ended_in_any_order():
    rig = Rig(keep_spans=False)
    with rig.agent() as agent:
        late = rig.start_tool()
        rig.turns(2)
    assert rig.total("loop_guard.runs") == 0
    late.end()
    assert not agent.is_recording()
    assert (rig.total("loop_guard.runs"), rig.total("loop_guard.tool_calls")) == (1, 3)
    assert not (rig.processor._spans.nodes or rig.processor._tracker.table.groups or rig.processor._tracker.table.under)
