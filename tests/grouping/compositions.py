"""Agents that are written in several styles and composed in several ways, through the real SDK.

An agent is a generator that yields wherever a real one would wait, so that several can take turns. The healthy ones all
make the same two look-ups, so any three of them that are taken for one run make a loop.
"""

import json
from contextlib import contextmanager
from dataclasses import dataclass

from opentelemetry import trace
from opentelemetry.context import Context

from tests.support.traces import SECOND, START

HEALTHY = [("get_policy", "Refunds are given within 30 days."), ("get_hours", "We are open from nine to five.")]
STUCK = [("search", "No article matches this search.")] * 6
ITEMS = ["kettle", "toaster", "blender", "lamp", "sofa", "mirror", "carpet", "fridge"]
PARENTS = ["open", "ended", "remote", "missing", "none"]
ARRANGEMENTS = ["one after another", "side by side", "nested"]


@dataclass(frozen=True)
class Style:
    around: str | None
    """The span around the loop is an "agent" or "plain", if there is one."""
    messages: bool
    tool_spans: bool
    numbered_ids: bool = False


STYLES = [
    Style("agent", messages=False, tool_spans=True),
    Style("agent", messages=True, tool_spans=True),
    Style("agent", messages=True, tool_spans=False, numbered_ids=True),
    Style("plain", messages=False, tool_spans=True),
    Style("plain", messages=True, tool_spans=True, numbered_ids=True),
    Style(None, messages=True, tool_spans=True),
    Style(None, messages=True, tool_spans=False),
    Style(None, messages=True, tool_spans=False, numbered_ids=True),
]


class Stage:
    def __init__(self, provider, chance, make_call=lambda tool, result, context: None):
        """`make_call` stands for the body of each tool, and is given the context in which that runs."""
        self.make_call = make_call
        self.tracer, self.chance, self.now = provider.get_tracer("app"), chance, START
        self.calls = 0

    def tick(self):
        self.now += SECOND // 20
        return self.now

    @contextmanager
    def span(self, name, context, attributes=None):
        span = self.tracer.start_span(name, context, attributes=attributes, start_time=self.tick())
        yield trace.set_span_in_context(span, Context())
        span.end(self.tick())

    @contextmanager
    def parent(self, kind):
        if kind in ("remote", "missing"):
            ids = self.chance.getrandbits(128), self.chance.getrandbits(64)
            unseen = trace.SpanContext(*ids, kind == "remote", trace.TraceFlags(trace.TraceFlags.SAMPLED))
            yield trace.set_span_in_context(trace.NonRecordingSpan(unseen), Context())
        elif kind == "none":
            yield Context()
        else:
            with self.span("request", Context()) as context:
                if kind == "open":
                    yield context
            if kind == "ended":
                yield context

    def agent(self, style, item, calls, context, within_first_call=None):
        if style.around is None:
            yield from self._loop(style, item, calls, context, within_first_call)
            return
        identity = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "clerk"}
        with self.span("clerk", context, identity if style.around == "agent" else None) as inside:
            yield from self._loop(style, item, calls, inside, within_first_call)

    def _loop(self, style, item, calls, context, within_first_call):
        history = [{"role": "user", "parts": [{"type": "text", "content": f"Can I return the {item}?"}]}]
        for number, (tool, result) in enumerate(calls):
            call_id = f"call_{number}" if style.numbered_ids else f"call_{self.chance.getrandbits(96):x}"
            asked = {"type": "tool_call", "id": call_id, "name": tool, "arguments": {}}
            yield from self._chat(style, history, asked, context)
            self.calls += 1
            yield  # Another agent's model may answer before the call is made.
            if style.tool_spans:
                call = {"name": tool, "call.id": call_id, "call.arguments": "{}", "call.result": result}
                attributes = {f"gen_ai.tool.{key}": value for key, value in call.items()}
                with self.span(tool, context, {"gen_ai.operation.name": "execute_tool", **attributes}) as inside:
                    self.make_call(tool, result, inside)
                    yield from within_first_call(inside) if within_first_call and not number else [None]
            else:
                self.make_call(tool, result, context)
                if within_first_call and not number:
                    yield from within_first_call(context)
            answered = {"type": "tool_call_response", "id": call_id, "response": result}
            history.append({"role": "tool", "parts": [answered]})
        yield from self._chat(style, history, {"type": "text", "content": f"Bring the {item} back."}, context)

    def _chat(self, style, history, part, context):
        said, attributes = {"role": "assistant", "parts": [part]}, {"gen_ai.operation.name": "chat"}
        if style.messages:
            attributes |= {"gen_ai.input.messages": json.dumps(history), "gen_ai.output.messages": json.dumps([said])}
        with self.span("chat", context, attributes):
            yield
        history.append(said)

    def play(self, arrangement, parent, scripts):
        """Runs an agent for each style and list of calls in `scripts`."""
        with self.parent(parent) as context:
            if arrangement == "nested":
                going = [self._nested(scripts, context)]
            else:
                going = [self.agent(style, ITEMS[n], calls, context) for n, (style, calls) in enumerate(scripts)]
            while going:
                turn = self.chance.choice(going) if arrangement == "side by side" else going[0]
                if next(turn, "done") == "done":
                    going.remove(turn)

    def _nested(self, scripts, context):
        (style, calls), *inner = scripts
        within = (lambda inside: self._nested(inner, inside)) if inner else None
        return self.agent(style, ITEMS[len(inner)], calls, context, within)
