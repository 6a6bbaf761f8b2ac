"""Every metric and event. The manual's reference is generated from this file."""

from typing import Literal, NamedTuple

SERVICE = "loop_guard.service"
AGENT = "gen_ai.agent.name"
TOOL = "gen_ai.tool.name"
CODE = "loop_guard.code"
PHASE = "loop_guard.phase"
REASON = "loop_guard.reason"
OUTCOME = "loop_guard.outcome"
VERSION = "loop_guard.version"
ENVIRONMENT = "loop_guard.environment"
MODEL = "gen_ai.request.model"
CONVERSATION = "gen_ai.conversation.id"
USER = "user.id"

OUTCOMES = ("clean", "unchecked", "recovered", "stuck", "halted")
LOOP_LENGTH_BUCKETS = (3, 5, 10, 20, 50, 100, 500)
STUCK_LISTED, STUCK_SECONDS = 10, 60


class Metric(NamedTuple):
    name: str
    kind: Literal["counter", "up-down counter", "gauge", "histogram"]
    unit: str
    description: str
    attributes: tuple[str, ...]


def _of_agent(
    name: str, kind: Literal["counter", "up-down counter", "gauge", "histogram"], unit: str, about: str, *more: str
) -> Metric:
    return Metric(f"loop_guard.{name}", kind, unit, about, (SERVICE, AGENT, *more))


TOOL_CALLS = _of_agent(
    "tool_calls", "counter", "{call}", "Tool calls, by how much of their content was known.", TOOL, "loop_guard.content"
)
DECISIONS = _of_agent("decisions", "counter", "{decision}", "Decisions: two for each call.", TOOL, CODE, PHASE)
LOOPS = _of_agent("loops", "counter", "{loop}", "Loops, counted once, when they are detected.", TOOL, CODE)
RUNS = _of_agent("runs", "counter", "{run}", "Ended runs that made a tool call.", OUTCOME)
ACTIVE = _of_agent("run.active", "up-down counter", "{run}", "Open runs that made a tool call.", "loop_guard.looping")
LOOP_AGE = _of_agent("loop.age", "gauge", "s", "Time since the oldest loop still going was detected; 0 for none.")
STUCK_AGE = _of_agent(
    "stuck.age", "gauge", "s", "The age of each of the ten oldest loops, after their first minute.", TOOL, "trace_id"
)
LOOP_LENGTH = _of_agent("loop.length", "histogram", "{call}", "Calls in a loop, recorded when it ends.", CODE)
WASTED_CALLS = _of_agent("wasted.calls", "counter", "{call}", "Calls of a loop that brought nothing new.", TOOL)
WASTED_DURATION = _of_agent("wasted.duration", "counter", "s", "Time spent in wasted calls.")
WASTED_TOKENS = _of_agent("wasted.tokens", "counter", "{token}", "Tokens of the model calls that asked for them.")
WASTED_MODEL_DURATION = _of_agent("wasted.model_duration", "counter", "s", "Time spent in those model calls.", MODEL)
WASTED_COST = _of_agent("wasted.cost", "counter", "{USD}", "The cost of those model calls, where it is known.", MODEL)
ENFORCEMENTS = _of_agent(
    "enforcements", "counter", "{action}", "Warnings, blocks and halts.", TOOL, CODE, "loop_guard.action"
)
RELEASE_RUNS = Metric(
    "loop_guard.release.runs",
    "counter",
    "{run}",
    "The runs of `loop_guard.runs`, by release.",
    (SERVICE, VERSION, ENVIRONMENT, MODEL, OUTCOME),
)
SERVICE_RECORDS = Metric(
    "loop_guard.service.records",
    "counter",
    "{record}",
    "Each service's spans and log records, with the reasons of `loop_guard.spans`.",
    (SERVICE, REASON),
)
SPANS = Metric("loop_guard.spans", "counter", "{span}", "Spans seen, by what they were taken for.", (REASON,))
EVICTIONS = Metric("loop_guard.evictions", "counter", "{eviction}", "State dropped early at a cap.", (REASON,))
ERRORS = Metric("loop_guard.errors", "counter", "{error}", "Faults that the guard contained.", (REASON,))

METRICS = tuple(value for value in list(globals().values()) if isinstance(value, Metric))

REASONS = {
    SPANS: {
        "tool": "A tool call.",
        "agent": "One invocation of an agent.",
        "model": "A model call.",
        "other": "Any other span.",
        "duplicate": "A second record of a call or span that is already counted.",
        "ignored": "A handoff, a final answer, a tool with `ignore` set, or a call made from inside our own callback.",
        "invalid": "Sent to `serve` in a form that cannot be read.",
    },
    EVICTIONS: {
        "runs": "An open run was ended to make room.",
        "spans": "An open span was forgotten, or a waiting one was judged early.",
        "lines": "A run forgot its older results.",
        "series": "A count went under `_other`, since its metric was near `max_series`.",
    },
    ERRORS: {
        "internal": "A fault in the guard, or in a `signature` function. The call was not judged.",
        "callback": "`on_decision` or `on_warn` raised.",
        "telemetry": "Sending an event or marking a span failed.",
        "webhook": "A message could not be delivered to `webhook_url`.",
        "no_scope": "An enforcer was asked about a call that belongs to no run.",
        "request": "`serve` refused a request as malformed, too large or unauthorised.",
        "overload": "`serve` asked a sender to try again later.",
        "unserved": "`serve` was sent something at a path or gRPC method that it does not serve, such as metrics.",
        "config": "`serve` could not reload its config file, and kept the old one.",
    },
}


class Event(NamedTuple):
    name: str
    description: str
    attributes: dict[str, str]


OF_THE_RUN = {
    SERVICE: "The watched service.",
    AGENT: "The agent.",
    VERSION: "The service's `service.version`.",
    ENVIRONMENT: "Its `deployment.environment.name`.",
    MODEL: "The run's model.",
    CONVERSATION: "The conversation, session or thread.",
    USER: "The user.",
}
DECISION_EVENT = Event(
    "loop_guard.decision",
    'A log record on the context of the tool span: one for each loop or exhausted budget, or under `events = "all"` '
    "one for each decision.",
    {
        **OF_THE_RUN,
        TOOL: "The tool; above the level `tool`, the model or agent that repeats.",
        "loop_guard.level": "What repeats: `tool`, `model`, `agent` or `request`.",
        "loop_guard.evidence": "How sure the finding is: `exact`, `similar` or `arguments_only`.",
        CODE: "The decision's code.",
        PHASE: "`before` or `after`.",
        "loop_guard.allowed": "Whether the code is `OK`.",
        REASON: "Which rule, which calls, how many times. Also the record's body.",
        "loop_guard.suggested_action": "`change_approach` or `stop`.",
        "loop_guard.suggestion_detail": "What the agent might try, worded for the model.",
        "loop_guard.stagnant": "Whether the code is `STAGNANT_RESULT`.",
        "loop_guard.cycle_length": "Calls in one lap of a cycle.",
        "loop_guard.pattern": "The tools of the loop, such as `read_file -> run_tests`.",
        "gen_ai.tool.call.arguments": "Only with `include_content`: the first 1,000 characters.",
        "gen_ai.tool.call.result": "Likewise, of the result or error.",
    },
)
RUN_EVENT = Event(
    "loop_guard.run",
    "A log record on the context of the run's span, sent when a run that looped ends.",
    {
        **OF_THE_RUN,
        OUTCOME: "`recovered`, `stuck` or `halted`.",
        "loop_guard.loops": "Loops in the run.",
        "loop_guard.total_calls": "Its tool calls.",
        "loop_guard.unique_call_signatures": "The different calls among them.",
        "loop_guard.budget_remaining": "Calls left, if there is a budget.",
        "loop_guard.wasted.calls": "Wasted calls.",
        "loop_guard.wasted.duration": "Seconds spent in them.",
        "loop_guard.wasted.tokens": "Tokens of the model calls that asked for them.",
        "loop_guard.wasted.model_duration": "Seconds spent in those model calls.",
        "loop_guard.wasted.cost": "Their cost in US dollars, if it is known for all of them.",
    },
)
EVALUATION_EVENT = Event(
    "gen_ai.evaluation.result",
    "Only with `evaluations`: the conventions' log record, on the context of the run's span, for each run that ends.",
    {
        **OF_THE_RUN,
        OUTCOME: "As in `loop_guard.runs`.",
        "gen_ai.evaluation.name": "Always `loop_guard`.",
        "gen_ai.evaluation.target": "The agent, by which Logfire groups evaluations.",
        "gen_ai.evaluation.score.value": "1.0 for a clean run; 0.0 for one that looped or was halted.",
        "gen_ai.evaluation.score.label": "`pass` or `fail`, to match.",
        "gen_ai.evaluation.explanation": "How the run ended, and what it wasted. Also the record's body.",
        "error.type": "`unchecked`, in place of a score, if the run could not be judged.",
    },
)
