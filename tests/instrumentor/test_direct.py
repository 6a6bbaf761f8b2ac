import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio

from otel_loop_guard import LoopGuardInstrumentor, LoopGuardSpanProcessor
from tests.support.rig import Rig, Script


@pytest.fixture
def instrumentor():
    yield LoopGuardInstrumentor()
    LoopGuardInstrumentor().uninstrument()


def stuck(provider):
    script = Script(provider.get_tracer("test"))
    with script.agent():
        script.turns(3)


def test_it_attaches_once_to_each_provider_until_it_is_removed(instrumentor):
    rig, original = Rig(processor=False), TracerProvider.get_tracer
    instrumentor.instrument(**rig.providers)
    LoopGuardInstrumentor().instrument(**rig.providers)
    providers = [rig.provider, TracerProvider(shutdown_on_exit=False)]
    for provider in providers * 2:
        stuck(provider)
    assert (rig.total("loop_guard.tool_calls"), len(rig.spans())) == (12, 14)

    instrumentor.uninstrument()
    stuck(rig.provider)
    assert (rig.total("loop_guard.loops"), TracerProvider.get_tracer) == (4, original)

    instrumentor.instrument(**rig.providers)
    stuck(rig.provider)
    assert rig.total("loop_guard.loops") == 5


def test_the_applications_own_processor_takes_its_place(instrumentor):
    ours = Rig(processor=False)
    instrumentor.instrument(**ours.providers)
    theirs = Rig()
    stuck(theirs.provider)
    assert (ours.codes(), theirs.codes()) == ([], ["STAGNANT_RESULT"])


def test_bad_configuration_raises_for_a_direct_caller(instrumentor):
    with pytest.raises(TypeError, match="did you mean 'max_calls'"):
        instrumentor.instrument(max_call=3)
    assert not instrumentor.is_instrumented_by_opentelemetry
    with pytest.raises(ValueError, match="record_unsampled needs LoopGuardInstrumentor"):
        LoopGuardSpanProcessor(record_unsampled=True)


def test_at_one_percent_sampling_it_can_see_every_call_and_export_no_more(instrumentor):
    sampler = ParentBasedTraceIdRatio(0.01)
    rig = Rig(processor=False, provider_options={"sampler": sampler})
    instrumentor.instrument(record_unsampled=True, **rig.providers)
    for _ in range(300):
        stuck(rig.provider)
    assert rig.total("loop_guard.loops") == 300
    sampled = [e.trace_id for e in rig.events() if sampler.should_sample(None, e.trace_id, "").decision.is_sampled()]
    assert {span.context.trace_id for span in rig.spans()} == set(sampled)
    instrumentor.uninstrument()
    assert rig.provider.sampler is sampler
