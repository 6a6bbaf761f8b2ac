"""Missing content never looks like a loop, and is never passed over in silence."""

import json

import pytest
from opentelemetry.sdk.trace import SpanLimits

from tests.support.rig import Rig


@pytest.mark.parametrize("hidden", [None, "__REDACTED__", "[REDACTED]", "<redacted>", "[Scrubbed due to 'auth']"])
def test_hidden_content_is_no_loop_and_one_warning_names_the_switch(hidden, caplog):
    rig = Rig()
    for _ in range(2):
        with rig.agent():
            rig.turns(20, args=hidden, result=hidden)
    assert rig.codes() == []
    assert rig.total("loop_guard.tool_calls") == rig.total("loop_guard.tool_calls", content="none") == 40
    assert ["CAPTURE_MESSAGE_CONTENT=SPAN_ONLY" in message for message in caplog.messages] == [True]


def test_content_that_the_sdk_cuts_short_is_unknown():
    rig = Rig(provider_options={"span_limits": SpanLimits(max_span_attribute_length=40)})
    with rig.agent():
        for number in range(10):
            rig.turns(1, args=json.dumps({"text": "x" * 50, "n": number}), result="y" * 50 + str(number))
    assert rig.codes() == []
    assert rig.total("loop_guard.tool_calls", content="none") == 10


def test_with_arguments_alone_it_takes_more_repeats():
    rig = Rig()
    with rig.agent():
        rig.turns(5, result=None)
        assert rig.codes() == []
        rig.turns(1, result=None)
    assert rig.codes() == ["REPEATED_CALL"]
    assert rig.total("loop_guard.tool_calls", content="partial") == 6


@pytest.mark.parametrize(("error", "codes"), [("the table orders is locked", ["ERROR_LOOP"]), ("", []), ("Error", [])])
def test_with_no_content_only_a_specific_error_can_be_judged(error, codes):
    rig = Rig()
    with rig.agent():
        rig.turns(8, args=None, result=None, error=error)
    assert rig.codes() == codes
