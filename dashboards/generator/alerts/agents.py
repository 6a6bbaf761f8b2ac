"""Alerts on what an agent has done in the last few minutes."""

from collections.abc import Iterator

from .. import promql as q
from .. import settings
from .rule import (
    AGENT_PAGE,
    COUNT,
    PER_AGENT,
    PERCENT,
    THE_AGENT,
    Recorded,
    Rule,
    alert,
    if_label,
    quoted,
    share_above,
    with_highest,
)

_WASTED_CALLS = Recorded("wasted_calls", q.WASTED_CALLS, settings.STAGNATION_WINDOW)
_CALLS = Recorded("tool_calls", q.TOOL_CALLS, settings.STAGNATION_WINDOW)
_LOOPED_RUNS = Recorded("looped_runs", q.LOOPED_RUNS, settings.LOOPING_RUNS_WINDOW)
_FAILED_RUNS = Recorded("failed_runs", q.RUNS.where(q.FAILED), settings.LOOPING_RUNS_WINDOW)
_RUNS = Recorded("runs", q.CHECKED_RUNS, settings.LOOPING_RUNS_WINDOW)
_TOKENS = Recorded("wasted_tokens", q.WASTED_TOKENS, settings.RUNAWAY_WINDOW)
_COST = Recorded("wasted_cost", q.WASTED_COST, settings.RUNAWAY_WINDOW)


def rules() -> list[Rule]:
    recorded = (_WASTED_CALLS, _CALLS, _LOOPED_RUNS, _FAILED_RUNS, _RUNS, _TOKENS, _COST)
    alerts = (*_stagnation(), *_looping_runs(), _run_stuck(), _runaway(), _budget_exhausted())
    return [*(series.rule() for series in recorded), *alerts]


def _stagnating(severity: str) -> str:
    level = settings.STAGNATION_TIERS[severity]
    return share_above(level, _WASTED_CALLS, _CALLS, floor=settings.STAGNATION_MIN_CALLS)


def _stagnation() -> Iterator[Rule]:
    failing = share_above(settings.STAGNATION_FAILED_RUNS, _FAILED_RUNS, _RUNS, floor=settings.STAGNATION_MIN_RUNS)
    tiers = {"warning": _stagnating("warning"), "critical": f"{_stagnating('critical')}\nand\n{failing}"}
    for severity, expr in tiers.items():
        yield alert(
            "LoopGuardStagnationRateHigh",
            expr,
            hold=settings.STAGNATION_HOLD,
            severity=severity,
            summary="An agent keeps wasting its tool calls in loops.",
            description=f"Agent {THE_AGENT} wasted {PERCENT} of its tool calls in the last {_CALLS.window}.",
            page=AGENT_PAGE,
        )


def _looping_runs() -> Iterator[Rule]:
    for severity, runs, verb in (("warning", _LOOPED_RUNS, "looped"), ("critical", _FAILED_RUNS, "never left a loop")):
        yield alert(
            "LoopGuardLoopingRunsHigh",
            share_above(settings.LOOPING_RUNS_TIERS[severity], runs, _RUNS, floor=settings.LOOPING_RUNS_MIN_RUNS),
            hold=settings.LOOPING_RUNS_HOLD,
            severity=severity,
            summary="Many of an agent's runs loop.",
            description=f"Agent {THE_AGENT} {verb} in {PERCENT} of the runs that ended in the last {_RUNS.window}.",
            page=AGENT_PAGE,
        )


def _run_stuck() -> Rule:
    """A process names only its ten oldest loops. An agent with none among them still alerts, with no tool or trace.

    The Collector shows a loop's series for minutes after it ends, so the agent's own gauge must agree.

    A loop of requests may be slow, or make no calls, so the guard itself takes it off the gauges when it stops. Such a
    loop is known by having its agent's name in place of a tool's.
    """
    per_process = (*PER_AGENT, "instance")
    on = f"on ({', '.join(per_process)})"
    named = f"{q.aggregate('max', q.STUCK_AGE, *per_process, q.TOOL, q.TRACE_ID)} > {settings.STUCK_SECONDS}"
    unnamed = f"{q.aggregate('max', q.LOOP_AGE, *per_process)} > {settings.STUCK_SECONDS}"
    wasted = q.growth(q.WASTED_CALLS, settings.STUCK_WINDOW, *per_process)
    agents = q.aggregate("max", q.STUCK_AGE, *per_process)
    as_tool = f'label_replace({agents}, "{q.TOOL}", "$1", "{q.AGENT}", "(.*)")'
    of_requests = f"{as_tool}\n  and on ({', '.join((*per_process, q.TOOL))}) {q.STUCK_AGE}"
    goes_on = f"(\n{wasted} > 0\nor\n{of_requests}\n)"
    return alert(
        "LoopGuardRunStuck",
        f"(\n  {named}\n  or {on}\n  {unnamed}\n)\nand {on}\n{unnamed}\nand {on}\n{goes_on}",
        hold=settings.STUCK_HOLD,
        summary="A run has been in one loop for minutes and is still calling tools.",
        description=(
            f"A run of agent {THE_AGENT} has been looping{if_label(q.TOOL, f' on {quoted(q.TOOL)}')} "
            "for {{ $value | humanizeDuration }}."
            + if_label(q.TRACE_ID, f" Its trace is {{{{ $labels.{q.TRACE_ID} }}}}.")
        ),
        page=AGENT_PAGE,
    )


def _runaway() -> Rule:
    """A busy agent can waste as much in rare, short loops, so the waste must be a large share or in an old loop."""
    burning = f"{_TOKENS} > {settings.RUNAWAY_TOKENS} or {_COST} > {settings.RUNAWAY_DOLLARS}"
    old_loop = f"{q.aggregate('max', q.LOOP_AGE, *PER_AGENT)} > {settings.RUNAWAY_LOOP_SECONDS}"
    tokens = with_highest(_TOKENS, PER_AGENT, "{{ if .Value }} Tokens: {{ .Value | humanize }}.{{ end }}")
    money = with_highest(_COST, PER_AGENT, '{{ if .Value }} Money: ${{ .Value | printf "%.2f" }}.{{ end }}')
    oldest = (
        f' Its oldest loop is on {{{{ .Labels.{q.TOOL} | printf "%q" }}}}'
        f"{{{{ with .Labels.{q.TRACE_ID} }}}}, in trace {{{{ . }}}}{{{{ end }}}}."
    )
    return alert(
        "LoopGuardRunaway",
        f"({burning})\nand\n({old_loop} or {_stagnating('warning')})",
        hold=settings.RUNAWAY_HOLD,
        severity="critical",
        summary="An agent's loops are burning tokens or money.",
        description=(
            f"Agent {THE_AGENT} wasted this in the last {settings.RUNAWAY_WINDOW}.{tokens}{money}"
            + with_highest(q.STUCK_AGE, PER_AGENT, oldest)
        ),
        page=AGENT_PAGE,
    )


def _budget_exhausted() -> Rule:
    exhausted = q.DECISIONS.where(f'{q.CODE}="BUDGET_EXHAUSTED"')
    return alert(
        "LoopGuardBudgetExhausted",
        f"{q.growth(exhausted, settings.BUDGET_WINDOW, *PER_AGENT)} > 0",
        hold="0m",
        summary="A run used up its budget of tool calls.",
        description=f"Agent {THE_AGENT} went over budget {COUNT} time(s) in the last {settings.BUDGET_WINDOW}.",
        page=AGENT_PAGE,
    )
