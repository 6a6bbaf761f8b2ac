"""Wraps internal functions of the OpenAI Agents SDK, to do what none of its hooks can do without harm.

A halted run ends as if its model had answered with the guard's last message. `tool_use_behavior` is asked only after
function tools, and merely setting it changes how healthy runs are resumed and saved. A function tool's call is refused
as a guardrail would refuse it. A real guardrail would have to be put on the tool, which other agents may share, and
would show in the results and saved state of healthy runs.

Every run of the process comes through these wrappers, and they act only on one that the guard intervenes in.
"""

import copy
import functools
import inspect
import weakref
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import Any, NamedTuple

import agents
import wrapt
from agents.models.fake_id import FAKE_RESPONSES_ID
from openai.types import responses

from otel_loop_guard.enforce.enforcement import Enforcement
from otel_loop_guard.enforce.openai_runs import Invocation
from otel_loop_guard.enforce.openai_tools import after_function_call, before_function_call

_TOOLS = "agents.run_internal.tool_execution"
_OF_A_TURN = ("bindings", "context_wrapper", "run_config")

Arguments = dict[str, Any]

_enforcements: weakref.WeakSet[Enforcement] = weakref.WeakSet()
"""These rely on the wrappers, and are told of a fault in one."""


class _Internal(NamedTuple):
    """This is a function or a class of the SDK, and those of its parameters that the guard reads or sets.

    `before` may change the arguments of each call of a function, and `after` gives its result.
    """

    module: str
    name: str
    parameters: tuple[str, ...]
    before: Callable[[Arguments], None] | None = None
    after: Callable[[Arguments, Any], Any] | None = None


def install(enforcement: Enforcement) -> None:
    """Raises `RuntimeError`, and changes nothing, if the SDK lacks something that stopping a run needs."""
    _wrap_internals()
    _enforcements.add(enforcement)


@functools.cache
def _wrap_internals() -> None:
    parameters = {internal: _parameters_of(internal) for internal in _INTERNALS}
    for internal, names in parameters.items():
        if internal.before or internal.after:
            wrapt.wrap_function_wrapper(internal.module, internal.name, functools.partial(_call, internal, names))


def _parameters_of(internal: _Internal) -> list[str]:
    with suppress(ImportError, AttributeError):
        found = getattr(import_module(internal.module), internal.name)
        names = [*inspect.signature(found).parameters, *getattr(found, "__dataclass_fields__", ())]
        if set(internal.parameters) <= set(names) and (inspect.isclass(found) or inspect.iscoroutinefunction(found)):
            return names
    raise RuntimeError(
        f"openai-agents {agents.__version__} has no {internal.module}.{internal.name} with "
        f"{', '.join(internal.parameters)}, which the modes 'block' and 'halt' need. Upgrade otel-loop-guard, install "
        "an earlier openai-agents, or use mode='warn'."
    )


async def _call(internal: _Internal, names: list[str], function: Any, _: object, args: Any, kwargs: Arguments) -> Any:
    arguments = dict(zip(names, args, strict=False)) | kwargs
    try:
        if internal.before:
            internal.before(arguments)
    except Exception as error:
        _report(error)
    result = await function(**arguments)
    try:
        return internal.after(arguments, result) if internal.after else result
    except Exception as error:
        _report(error)
        return result


def _report(error: Exception) -> None:
    """The fault may have hidden whose run it is, so it is counted once in each set of metrics."""
    for reporter in {each.reporter.instruments: each.reporter for each in list(_enforcements)}.values():
        reporter.fault("internal", error)


def _refuse_call(call: Arguments, rejection: str | None) -> str | None:
    return before_function_call(call["tool_context"]) if rejection is None else rejection


def _add_suggestion(call: Arguments, checked: Any) -> Any:
    """The SDK would write a dict or a list as text anyway. Anything else may be an image or a file."""
    text = after_function_call(call["tool_context"], checked.output)
    if text is None or type(checked.output) not in (str, dict, list):
        return checked
    return replace(checked, output=f"{checked.output}\n\n{text}", is_rejection=True)


def _answer_if_halted(turn: Arguments) -> None:
    context, bindings = turn["context_wrapper"], turn["bindings"]
    if (invocation := Invocation.of_turn(context, bindings.public_agent)) and (
        halt := invocation.end_turn()
    ) is not None:
        invocation.end()
        invocation.own_words = halt.text
        agent = copy.copy(bindings.execution_agent)
        agent.output_type = None
        turn["bindings"] = replace(bindings, execution_agent=agent)
        turn["run_config"] = copy.copy(turn["run_config"])
        turn["run_config"].model = _LastMessage(halt.text)


def _skip_output_guardrail(check: Arguments) -> None:
    """A guardrail expects the agent's `output_type`, and has nothing to check in the guard's own words."""
    output, invocation = check["agent_output"], Invocation.find(check["context"])
    if type(output) is str and invocation is not None and invocation.own_words == output:
        passed = agents.GuardrailFunctionOutput(None, tripwire_triggered=False)
        check["guardrail"] = agents.OutputGuardrail(lambda *_: passed, check["guardrail"].get_name())


_INTERNALS = (
    _Internal("agents.run", "run_single_turn", _OF_A_TURN, before=_answer_if_halted),
    _Internal("agents.run_internal.run_loop", "run_single_turn_streamed", _OF_A_TURN, before=_answer_if_halted),
    _Internal("agents.run_internal.agent_bindings", "AgentBindings", ("public_agent", "execution_agent")),
    _Internal(
        "agents.run_internal.guardrails",
        "run_single_output_guardrail",
        ("guardrail", "agent_output", "context"),
        before=_skip_output_guardrail,
    ),
    _Internal(_TOOLS, "_execute_tool_input_guardrails", ("tool_context",), after=_refuse_call),
    _Internal(_TOOLS, "_execute_tool_output_guardrails", ("tool_context",), after=_add_suggestion),
    _Internal(_TOOLS, "_ToolOutputGuardrailExecutionResult", ("output", "is_rejection")),
    _Internal("agents", "RunContextWrapper", ("_tool_invocations",)),
)


class _LastMessage(agents.Model):
    def __init__(self, text: str) -> None:
        self._text = text
        content = responses.ResponseOutputText(type="output_text", text=text, annotations=[])
        self._message = responses.ResponseOutputMessage(
            id=FAKE_RESPONSES_ID, type="message", role="assistant", status="completed", content=[content]
        )

    async def get_response(self, *args: Any, **kwargs: Any) -> agents.ModelResponse:
        return agents.ModelResponse([self._message], agents.Usage(), None)

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        yield responses.ResponseTextDeltaEvent(
            type="response.output_text.delta",
            delta=self._text,
            item_id=self._message.id,
            content_index=0,
            output_index=0,
            sequence_number=0,
            logprobs=[],
        )
        response = responses.Response.model_construct(id=None, output=[self._message], status="completed")
        yield responses.ResponseCompletedEvent(type="response.completed", response=response, sequence_number=1)
