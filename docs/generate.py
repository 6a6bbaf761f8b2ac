"""Writes the manual's two references from the code, and copies the package's version to the chart and the image.

    python docs/generate.py

A test fails if any of them is out of date.
"""

import json
import re
import tomllib
from collections.abc import Container, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from otel_loop_guard import config
from otel_loop_guard.dialects.mapped import AttributeNames
from otel_loop_guard.guard import schema
from otel_loop_guard.guard.options import PRESETS, Thresholds, ToolOptions
from otel_loop_guard.telemetry import catalog, series

ROOT = Path(__file__).parents[1]

OPTIONS = """# Options

<!-- Written by docs/generate.py. -->

An option has one spelling everywhere. A keyword or flag beats the environment, which beats the file.

| As | Example |
|---|---|
| keyword | `LoopGuardSpanProcessor(max_calls=200)` |
| flag | `--max-calls 200` |
| environment variable | `OTEL_LOOP_GUARD_MAX_CALLS=200` |
| key of the TOML file that `config` names | `max_calls = 200` |

`None` turns a rule off; as text, that is `false`. In a flag or a variable, a table is inline TOML or JSON. A misspelt
key or variable is an error that names its nearest match. `LoopGuard` takes only the rules' options, only as keywords,
and defaults to `strict`.

A config file may look like this:

```toml
max_calls = 200
trace_url = "https://jaeger.example.com/trace/{{trace_id}}"

[services."batch-*"]
max_wait = 7200

[agents.researcher.tools.think]
ignore = true

[prices."my-model-*"]
input = 2.5
output = 10

[attributes]
tool = "app.tool.name"
```

## The rules

{rules}

## Everything else

{others}

## For one tool

Under `[tools."<name or glob>"]`. Globs apply in the order written, and the tool's own name last. Also allowed here:
{thresholds}.

{tools}

## For one service or agent

`[services."<name or glob>"]` and `[agents."<name or glob>"]` take the rules' options, `preset` and `tools`. They beat
the options for all, wherever those were set, and an agent's section beats its service's. `serve` may learn an agent's
name [too late](serve.md#the-agent-unknown) for its section to apply.

## Prices

A model call costs the first of these that applies:

1. What its telemetry reports.
2. Its tokens at the rates under `[prices."<model name or glob>"]`. Without `cached_input` or `cache_write`, those
   tokens cost as much as other input.
3. Its tokens at the rates of the package `genai-prices`, which the `serve` extra installs. Only the tables that it
   ships are used, and nothing is fetched. The rate is that of the provider which the span names, else that of the
   model's maker. A model on Ollama, vLLM, LM Studio or llama.cpp has no price here.

In 2 and 3 the model that was asked for is looked up first, and then the one that answered, as for an Azure deployment.

{prices}

If the model, a token count or a rate that the call needs is missing, its cost is unknown, never zero.

## Home-made spans

Under `[attributes]`, each names a span attribute. See [frameworks](frameworks.md#home-made-spans).

{attributes}
"""

TELEMETRY = """# Telemetry

<!-- Written by docs/generate.py. -->

The **stagnation rate** is `loop_guard.wasted.calls` over `loop_guard.tool_calls`, in a time window.

## Metrics

The metrics down to `loop_guard.enforcements` also have the attributes `loop_guard.service` and `gen_ai.agent.name`.

{metrics}

- `loop_guard.content` is `full`, `partial` or `none`.
- `loop_guard.runs` also counts a run that looped with no tool call of its own, such as [a team's](agents.md).
- In a loop of agents or of a model, `gen_ai.tool.name` is the name of the agent or the model that repeats.
- `loop_guard.spans` counts log records too.
- `loop_guard.outcome` is `clean`, `recovered`, `stuck`, `halted`, or `unchecked` if no call's arguments could be read.
- `loop_guard.decisions` has no tool where the code is `OK`. `loop_guard.loops` has exemplars that lead to the span.
- The buckets of `loop_guard.loop.length` end at {buckets}.
- An agent with no name is `unknown`, and so is the model of wasted calls. `loop_guard.release.runs` leaves out a
  version, environment or model that the telemetry lacks.
- Content is never an attribute, and the only id is the `trace_id` of `loop_guard.stuck.age`.
- A forked child starts at zero on every metric.
- Prometheus writes dots as underscores and adds the unit and `_total`: `loop_guard_wasted_duration_seconds_total`.

### Money

A model call whose [price](options.md#prices) or token count is unknown adds nothing to `loop_guard.wasted.cost`. So a
model with wasted time and no series for its cost is unpriced, not free.

### The cap on series

`max_series` caps each metric. The default holds 40 services of 3 agents with 8 tools each.

- Up to half the cap, the series of an agent or a tool begin at zero with its first call, so that an alert sees its
  first loop.
- From nine tenths of the cap, new tools, models and versions count under `_other`, and soon new agents too. Each such
  count adds to `loop_guard.evictions` with the reason `series`, and the log names the metric once.
- A service keeps its name even beyond the cap, up to {services:,} services.
- Past half the cap, `loop_guard.release.runs` stops reporting releases that have had no run for a day.
- From 1.45.2 the SDK has its own limit of 2,000 series. `serve` lifts it. To go higher in your own process, give the
  `MeterProvider` a `View(meter_name="otel_loop_guard", aggregation_cardinality_limit=...)` too.

### Reasons

These are the values of `loop_guard.reason` on each metric.

{reasons}

## Events

Each event has these attributes, and those listed under it. An attribute whose value is unknown is left out.

{of_the_run}

{events}

## The log

The Python logger `otel_loop_guard` warns of each loop, with a link if `trace_url` is set. Past 20 a minute, one line at
the end of the minute says how many were left out. With `include_content`, the line of an `ERROR_LOOP` quotes the first
200 characters of the error. For a message in chat, see [notifications](notifications.md).

The logger also warns once for each service whose content is absent, hidden, cut off or binary, or whose model's calls
or agents' answers are not recorded, and gives the remedy. It also logs
[when it starts](in-process.md#is-it-working).

## On the trace

In the process, the span that tripped a loop gets the attribute `loop_guard.code` and the span event
`loop_guard.decision`. Before SDK 1.46 an ending span cannot be written to, so its nearest open ancestor gets them.
A Langfuse span also gets [a level and a status message](backends.md#show-verdicts-in-your-backend).
"""


def table(header: str, rows: Iterable[Iterable[str]]) -> str:
    lines = [header.split("|"), ["---"] * (header.count("|") + 1), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def described(meanings: dict[str, str], but: Container[str] = ()) -> Iterable[list[str]]:
    return ([f"`{name}`", meaning] for name, meaning in meanings.items() if name not in but)


def option_rows(declaration: Any, names: Iterable[str], *defaults: Any) -> Iterable[list[str]]:
    for name in names:
        kind, option = schema.declared(declaration)[name]
        values = "a path" if name == "config" else schema.describe(kind).removesuffix(" or off").replace("'", "`")
        values += f", {option.valid[1]}" if option.valid else ""
        shown = ["" if (value := of.get(name)) is None else f"`{json.dumps(value)}`" for of in defaults]
        yield [f"`{name}`", option.description, values, *shown]


def options() -> str:
    rules = [name for name in schema.declared(config.Options) if name in PRESETS["balanced"]]
    others = [name for name in schema.declared(config.Options) if name not in rules]
    own = [name for name in schema.declared(ToolOptions) if name not in schema.declared(Thresholds)]
    header = "Option|Meaning|Values"
    return OPTIONS.format(
        rules=table("|".join([header, *PRESETS]), option_rows(config.Options, rules, *PRESETS.values())),
        others=table(f"{header}|Default", option_rows(config.Options, others, config.DEFAULTS)),
        thresholds=code(schema.declared(Thresholds)),
        tools=table(header, option_rows(ToolOptions, own)),
        prices=table(header, option_rows(config.Price, schema.declared(config.Price))),
        attributes=table(header, option_rows(AttributeNames, schema.declared(AttributeNames))),
    )


def telemetry() -> str:
    def own(attributes: tuple[str, ...]) -> tuple[str, ...]:
        return attributes[2:] if catalog.AGENT in attributes else attributes

    metrics = (
        [f"`{m.name}`", f"{m.kind}, `{m.unit}`", m.description, code(own(m.attributes))] for m in catalog.METRICS
    )
    reasons = (table(f"`{m.name}`|Meaning", described(of)) for m, of in catalog.REASONS.items())
    events = (
        f"### `{event.name}`\n\n{event.description}\n\n"
        + table("Attribute|Meaning", described(event.attributes, but=catalog.OF_THE_RUN))
        for event in (catalog.DECISION_EVENT, catalog.RUN_EVENT, catalog.EVALUATION_EVENT)
    )
    return TELEMETRY.format(
        metrics=table("Metric|Kind, unit|Meaning|More attributes", metrics),
        buckets=", ".join(map(str, catalog.LOOP_LENGTH_BUCKETS)),
        services=series.MOST_SERVICES,
        reasons="\n\n".join(reasons),
        of_the_run=table("Attribute|Meaning", described(catalog.OF_THE_RUN)),
        events="\n\n".join(events),
    )


def with_version(name: str) -> str:
    """Gives the file with the version from pyproject.toml wherever it names ours."""
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    ours = r"(?m)(^version: |^appVersion: |image\.version=|otel-loop-guard[: ])\d+\.\d+\.\d+"
    return re.sub(ours, rf"\g<1>{version}", (ROOT / name).read_text("utf-8"))


VERSIONED = (
    "Dockerfile",
    "collector-config/chart/Chart.yaml",
    "collector-config/chart/values.yaml",
    "docs/in-process.md",
    "docs/kubernetes.md",
)
FILES = {
    "docs/options.md": options,
    "docs/telemetry.md": telemetry,
    **{name: partial(with_version, name) for name in VERSIONED},
}

if __name__ == "__main__":
    for name, write in FILES.items():
        (ROOT / name).write_text(write(), encoding="utf-8")
