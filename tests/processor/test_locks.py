"""The guard never waits for a lock of the SDK that will not be released. Each program ends itself if it hangs."""

import os

import pytest

from tests.support.process import program

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork, and no alarm, here")

WAYS = {
    "processor": "rig, enforcer = Rig(keep_spans=False), None",
    "enforcer": "rig = Rig(keep_spans=False, processor=False); enforcer = Enforcer(**rig.providers)",
}


@pytest.mark.parametrize("way", WAYS)
def test_a_looping_run_that_the_garbage_collector_ends_anywhere_in_an_export_is_reported(way):
    printed = program(f"""
        import gc, logging, signal
        from opentelemetry import trace
        from otel_loop_guard import Enforcer
        from tests.support.rig import Rig
        logging.disable()
        signal.alarm(120)
        {WAYS[way]}

        def traced():
            span = rig.tracer.start_span("agent", attributes={{"gen_ai.operation.name": "invoke_agent"}})
            try:
                for _ in range(4):
                    rig.tool(context=trace.set_span_in_context(span))
                yield
            finally:
                span.end()

        def enforced():
            with enforcer.run() as run:
                for _ in range(4):
                    run.after_call("search", {{}}, "No articles match.")
                yield

        gc.collect()
        gc.freeze()
        for allocations in range(1, 400):
            gc.collect()
            gc.disable()
            cycle = [enforced() if enforcer else traced()]
            next(cycle[0])
            cycle.append(cycle)
            del cycle
            gc.set_threshold(gc.get_count()[0] + allocations)
            gc.enable()
            rig.metrics()
        gc.collect()
        for _ in enforced() if enforcer else traced():
            pass
        print(sum(point.count for point in rig.points("loop_guard.loop.length")), len(rig.events("loop_guard.run")))
    """)
    assert printed.stdout.split() == ["400", "400"]


def test_children_forked_while_metrics_are_collected_can_report_a_loop():
    printed = program("""
        import logging, os, signal, sys, threading
        os.register_at_fork(after_in_child=lambda: signal.alarm(20))
        from tests.support.rig import Rig
        logging.disable()
        sys.setswitchinterval(1e-4)
        rig = Rig(keep_spans=False)
        for number in range(40):
            rig.tool(f"tool_{number}")

        def export():
            while True:
                rig.metrics()

        threading.Thread(target=export, daemon=True).start()
        for _ in range(60):
            if not (child := os.fork()):
                with rig.agent():
                    rig.turns(4)
                os._exit(len(rig.events()))
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
        print("done")
    """)
    assert printed.stdout == "done\n"
