"""Traces of several services and releases, with models, users and costs."""

import json

from tests.support import traces
from tests.support.traces import SECOND, START


def request(spans, version=None, environment=None, cost=None, **on_every_span):
    """One line of OTLP. `cost` is what each model call reports."""
    for span in spans:
        span.attributes.update(on_every_span)
        if span.name == "chat":
            span.attributes["gen_ai.request.model"] = "house-model"
    document = traces.otlp(spans)
    [resource] = document["resourceSpans"]
    for key, value in (("service.version", version), ("deployment.environment.name", environment)):
        if value:
            resource["resource"]["attributes"].append({"key": key, "value": {"stringValue": value}})
    for span in resource["scopeSpans"][0]["spans"]:
        if cost is not None and span["name"] == "chat":
            span["attributes"].append({"key": "gen_ai.usage.cost", "value": {"doubleValue": cost}})
    return json.dumps(document) + "\n"


def only_model_calls(number, service):
    return [span for span in traces.run(number, traces.HEALTHY, service=service) if span.name != "search"]


def ping_pong(number, laps=5, service="newsroom", start=START):
    """A team whose two agents each make the same call and give the same answer whenever the task comes back to them."""
    calls = {"writer": traces.CYCLING[0], "editor": traces.CYCLING[1]}
    [team] = traces.run(number, [], "desk", service, start)
    spans = [team]
    for turn, (agent, call) in enumerate(list(calls.items()) * laps, 1):
        *steps, answer, _, root = traces.run(number, [call, call], agent, service, start + 5 * turn * SECOND)
        said = {"role": "assistant", "parts": [{"type": "text", "content": f"The {agent} cannot go on with this."}]}
        answer.attributes["gen_ai.output.messages"] = json.dumps([said])
        for span in (*steps, answer, root):
            span.span_id += turn << 32
            span.parent_id = span.parent_id + (turn << 32) if span.parent_id else team.span_id
            spans.append(span)
    team.end = spans[-1].end + SECOND
    return [*spans[1:], team]


def cheap_and_dear():
    """`chatty` wastes the most calls, in 1 of 4 runs of its release. `dear` wastes the most money, in 1 of 2."""
    content = request(traces.run(1, traces.STUCK * 4, "chatty", "chat"), "1.0", cost=0.01)
    content += request(traces.run(2, traces.STUCK, "dear", "bank"), "2.0", cost=50)
    for number, (service, version) in enumerate([("chat", "1.0")] * 3 + [("bank", "2.0")], 3):
        content += request(traces.run(number, traces.HEALTHY, service=service), version)
    return content + request(traces.run(9, traces.STUCK[:3], "new", "fresh"), "3.0", cost=0.04)
