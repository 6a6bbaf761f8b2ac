"""The short cuts of the hot path change no verdict and no count."""

import json
from contextlib import ExitStack
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from otel_loop_guard.guard.balanced import BalancedRules
from otel_loop_guard.live.lane import Lane
from tests.guard.scenarios import PAGE
from tests.support.rig import Rig

RESULTS = [
    *(PAGE, f"{PAGE}\nOne more line", f"{PAGE}\nFetched at 10:01:00", f"{PAGE}\nFetched at 10:02:00", "x" * 300),
    *(f"{PAGE} [truncated]", f"{PAGE}\n\nLoop guard: stop.", json.dumps({"text": PAGE}), '{"cut": "' + PAGE[:20]),
    *("ok", "[REDACTED]", None),
]
ARGUMENTS = ['{"a": 1, "b": 2}', '{"b":2,"a":1.0}', '{"run": "sleep 5"}', '{"key": "[REDACTED]"}', "text", "", None]
calls = st.tuples(
    st.sampled_from(["search", "wait", "final_answer", ""]),
    st.sampled_from(ARGUMENTS) | st.integers(0, 9).map(lambda n: f'{{"n": {n}}}'),
    st.sampled_from(RESULTS),
    st.integers(1, 3),
)


def outcome(run, short_cuts):
    # A rule that changes nothing takes a tool off the quick way of digesting.
    rig = Rig(keep_spans=False, max_calls=12, tools={} if short_cuts else {"*": {"ignore": False}})
    with ExitStack() as stack:
        if not short_cuts:
            stack.enter_context(patch.object(Lane, "take", return_value=None))
            stack.enter_context(patch.object(BalancedRules, "admit", return_value=False))
        with rig.agent():
            for tool, args, result, times in run:
                rig.turns(times, tool, args, result)
    counted = ("tool_calls", "decisions", "wasted.calls", "wasted.tokens", "runs", "spans", "errors")
    points = {(name, *p.attributes.values()): p.value for name in counted for p in rig.points(f"loop_guard.{name}")}
    return [event.body for event in rig.events()], points


@given(st.lists(calls, min_size=4, max_size=16))
def test_the_long_way_gives_the_same(run):
    assert outcome(run, short_cuts=True) == outcome(run, short_cuts=False)
