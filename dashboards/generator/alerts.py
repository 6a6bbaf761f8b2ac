"""The Prometheus rules. Each alert has an entry in docs/alerts.md and cases in dashboards/prometheus/tests/."""

from collections.abc import Iterator
from dataclasses import dataclass

from . import links, settings
from . import promql as q

Rule = dict[str, object]

# With `job` kept apart, an agent that is watched both in its process and by `serve` is not counted twice.
_PER_AGENT = ("job", q.SERVICE, q.AGENT)

_THE_AGENT = f'{{{{ $labels.{q.AGENT} | printf "%q" }}}} of {{{{ $labels.{q.SERVICE} | printf "%q" }}}}'
_THE_JOB = '{{ $labels.job | printf "%q" }}'
_THE_INSTANCE = f'{{{{ $labels.instance | printf "%q" }}}} of job {_THE_JOB}'
_THE_REASON = f'{{{{ $labels.{q.REASON} | printf "%q" }}}}'
_PERCENT = "{{ $value | humanizePercentage }}"
_COUNT = '{{ $value | printf "%.0f" }}'

_AGENT_PAGE = links.from_alert(links.AGENT_UID, job="job", service=q.SERVICE, agent=q.AGENT)
_HEALTH_PAGE = links.from_alert(links.HEALTH_UID, job="job")
_WHOLE_HEALTH_PAGE = links.from_alert(links.HEALTH_UID)


def rule_file() -> dict[str, object]:
    agents = [*_stagnation(), *_looping_runs(), _run_stuck(), _budget_exhausted()]
    guard = [_no_spans(), _no_tool_calls(), *_no_content(), _down(), _absent(), _evicting(), _failing()]
    return {"groups": [{"name": "loop-guard-agents", "rules": agents}, {"name": "loop-guard-health", "rules": guard}]}


def _alert(
    name: str, expr: str, *, hold: str, summary: str, description: str, page: str, severity: str = "warning"
) -> Rule:
    return {
        "alert": name,
        "expr": expr,
        "for": hold,
        "labels": {"severity": severity},
        "annotations": {
            "summary": summary,
            "description": description,
            "runbook_url": f"{settings.RUNBOOK_URL}#{name.lower()}",
            "dashboard_url": page,
        },
    }


@dataclass(frozen=True)
class _Recorded:
    """A counter's growth per agent, kept as a recording rule so that an alert's own query stays short."""

    what: str
    counter: q.Series
    window: str

    def __str__(self) -> str:
        return f"agent:loop_guard_{self.what}:increase{self.window}"

    def rule(self) -> Rule:
        return {"record": str(self), "expr": q.growth(self.counter, self.window, *_PER_AGENT)}


def _share_above(level: float, part: _Recorded, whole: _Recorded, *, floor: int) -> str:
    return f"clamp_max({part} / ({whole} >= {floor}), 1) > {level}"


def _stagnation() -> Iterator[Rule]:
    wasted = _Recorded("wasted_calls", q.WASTED_CALLS, settings.STAGNATION_WINDOW)
    calls = _Recorded("tool_calls", q.TOOL_CALLS, settings.STAGNATION_WINDOW)
    yield wasted.rule()
    yield calls.rule()
    for severity, level in settings.STAGNATION_TIERS.items():
        yield _alert(
            "LoopGuardStagnationRateHigh",
            _share_above(level, wasted, calls, floor=settings.STAGNATION_MIN_CALLS),
            hold=settings.STAGNATION_HOLD,
            severity=severity,
            summary="An agent keeps wasting its tool calls in loops.",
            description=f"Agent {_THE_AGENT} wasted {_PERCENT} of its tool calls in the last {calls.window}.",
            page=_AGENT_PAGE,
        )


def _looping_runs() -> Iterator[Rule]:
    looped = _Recorded("looped_runs", q.LOOPED_RUNS, settings.LOOPING_RUNS_WINDOW)
    runs = _Recorded("runs", q.RUNS, settings.LOOPING_RUNS_WINDOW)
    yield looped.rule()
    yield runs.rule()
    for severity, level in settings.LOOPING_RUNS_TIERS.items():
        yield _alert(
            "LoopGuardLoopingRunsHigh",
            _share_above(level, looped, runs, floor=settings.LOOPING_RUNS_MIN_RUNS),
            hold=settings.LOOPING_RUNS_HOLD,
            severity=severity,
            summary="Many of an agent's runs loop.",
            description=f"Agent {_THE_AGENT} looped in {_PERCENT} of the runs that ended in the last {runs.window}.",
            page=_AGENT_PAGE,
        )


def _run_stuck() -> Rule:
    per_process = (*_PER_AGENT, "instance")
    age = q.aggregate("max", q.LOOP_AGE, *per_process)
    wasted = q.growth(q.WASTED_CALLS, settings.STUCK_WINDOW, *per_process)
    return _alert(
        "LoopGuardRunStuck",
        f"{age} > {settings.STUCK_SECONDS}\nand\n{wasted} > 0",
        hold=settings.STUCK_HOLD,
        summary="A run has been in one loop for minutes and is still calling tools.",
        description=f"A run of agent {_THE_AGENT} has been looping for {{{{ $value | humanizeDuration }}}}.",
        page=_AGENT_PAGE,
    )


def _budget_exhausted() -> Rule:
    exhausted = q.DECISIONS.where(f'{q.CODE}="BUDGET_EXHAUSTED"')
    return _alert(
        "LoopGuardBudgetExhausted",
        f"{q.growth(exhausted, settings.BUDGET_WINDOW, *_PER_AGENT)} > 0",
        hold="0m",
        summary="A run used up its budget of tool calls.",
        description=f"Agent {_THE_AGENT} went over budget {_COUNT} time(s) in the last {settings.BUDGET_WINDOW}.",
        page=_AGENT_PAGE,
    )


def _no_spans() -> Rule:
    return _alert(
        "LoopGuardSeesNoSpans",
        f"{q.growth(q.SPANS, settings.BLIND_WINDOW, 'job')} == 0",
        hold=settings.BLIND_HOLD,
        severity="info",
        summary="The guard is running, but no spans reach it.",
        description=f"Job {_THE_JOB} gets no spans. Either its agents are idle or their traces go elsewhere.",
        page=_HEALTH_PAGE,
    )


def _no_tool_calls() -> Rule:
    spans = q.growth(q.SPANS, settings.BLIND_WINDOW, "job")
    tool_spans = q.growth(q.SPANS.where(f'{q.REASON}="tool"'), settings.NO_TOOL_CALLS_WINDOW, "job")
    return _alert(
        "LoopGuardSeesNoToolCalls",
        f"{spans} >= {settings.BLIND_MIN_SPANS}\nunless\n{tool_spans} > 0",
        hold=settings.BLIND_HOLD,
        summary="Spans reach the guard, but it recognises no tool call among them.",
        description=(
            f"Job {_THE_JOB} saw {_COUNT} spans in the last {settings.BLIND_WINDOW}, "
            f"and no tool call in the last {settings.NO_TOOL_CALLS_WINDOW}."
        ),
        page=_HEALTH_PAGE,
    )


def _no_content() -> Iterator[Rule]:
    hidden = _Recorded("calls_without_content", q.CALLS_WITHOUT_CONTENT, settings.BLIND_WINDOW)
    calls = _Recorded("calls_seen", q.TOOL_CALLS, settings.BLIND_WINDOW)
    yield hidden.rule()
    yield calls.rule()
    yield _alert(
        "LoopGuardSeesNoContent",
        _share_above(settings.BLIND_SHARE_WITHOUT_CONTENT, hidden, calls, floor=settings.BLIND_MIN_CALLS),
        hold=settings.BLIND_HOLD,
        summary="An agent's tool spans carry no arguments or results, so most loops cannot be seen.",
        description=f"Agent {_THE_AGENT} recorded no content for {_PERCENT} of its tool calls.",
        page=_HEALTH_PAGE,
    )


def _down() -> Rule:
    return _alert(
        "LoopGuardDown",
        f'up{{job=~"{settings.SCRAPE_JOBS}"}} == 0',
        hold=settings.DOWN_HOLD,
        summary="A receiver, or the Collector that exposes the guard's metrics, does not answer scrapes.",
        description=f"Prometheus cannot scrape instance {_THE_INSTANCE}.",
        page=_WHOLE_HEALTH_PAGE,
    )


def _absent() -> Rule:
    return _alert(
        "LoopGuardAbsent",
        f"absent({q.SPANS})",
        hold=settings.ABSENT_HOLD,
        summary="No guard reports to this Prometheus.",
        description=f"There has been no {q.SPANS} series for {settings.ABSENT_HOLD}, so no loop alert can fire.",
        page=_WHOLE_HEALTH_PAGE,
    )


def _evicting() -> Rule:
    return _alert(
        "LoopGuardEvicting",
        f"{q.growth(q.EVICTIONS, settings.FAULT_WINDOW, 'job', q.REASON)} > 0",
        hold=settings.FAULT_HOLD,
        summary="The guard keeps dropping state to stay within its caps, and may miss loops.",
        description=f"Job {_THE_JOB} had {_COUNT} eviction(s) of {_THE_REASON} in the last {settings.FAULT_WINDOW}.",
        page=_HEALTH_PAGE,
    )


def _failing() -> Rule:
    return _alert(
        "LoopGuardErrors",
        f"{q.growth(q.ERRORS, settings.FAULT_WINDOW, 'job', q.REASON)} > 0",
        hold=settings.FAULT_HOLD,
        summary="The guard keeps running into errors, and may miss loops.",
        description=f"Job {_THE_JOB} had {_COUNT} error(s) of kind {_THE_REASON} in the last {settings.FAULT_WINDOW}.",
        page=_HEALTH_PAGE,
    )
