"""Alerts on a guard that cannot see, or cannot keep up."""

from collections.abc import Iterator

from .. import links, settings
from .. import promql as q
from .rule import COUNT, PERCENT, THE_AGENT, Recorded, Rule, alert, if_label, quoted, share_above

_THE_JOB = quoted("job")
_THE_SOURCE = if_label(q.SERVICE, f"Service {quoted(q.SERVICE)} in job", "Job") + f" {_THE_JOB}"

_PAGE = links.from_alert(links.HEALTH_UID, job="job")
_WHOLE_PAGE = links.from_alert(links.HEALTH_UID)


def rules() -> list[Rule]:
    blind = (_no_spans(), *_no_tool_calls(), *_no_content())
    return [*blind, _down(), _absent(), _evicting(), _overflowing(), _failing()]


def _no_spans() -> Rule:
    job = q.growth(q.SPANS, settings.BLIND_WINDOW, "job")
    service = q.growth(q.SERVICE_RECORDS, settings.BLIND_WINDOW, "job", q.SERVICE)
    return alert(
        "LoopGuardSeesNoSpans",
        f"{job} == 0\nor on (job)\n{service} == 0",
        hold=settings.BLIND_HOLD,
        severity="info",
        summary="The guard is running, but no spans reach it.",
        description=(
            f"{_THE_SOURCE} {if_label(q.SERVICE, 'sends', 'gets')} no spans. "
            "Either its agents are idle or their traces go elsewhere."
        ),
        page=_PAGE,
    )


def _no_tool_calls() -> Iterator[Rule]:
    """`serve` also gets the spans of services that have no agents, so a service is a ticket only if it shows one."""
    recent, long = settings.BLIND_WINDOW, settings.NO_TOOL_CALLS_WINDOW

    def of_service(what: str, reasons: str, window: str) -> Recorded:
        records = q.SERVICE_RECORDS.where(f'{q.REASON}=~"{reasons}"')
        return Recorded(what, records, window, "service", ("job", q.SERVICE))

    records = of_service("records", ".+", recent)
    of_agents, of_tools = of_service("agent_records", "agent|model", recent), of_service("tool_records", "tool", long)
    yield from (series.rule() for series in (records, of_agents, of_tools))

    blind_service = f"{of_agents} >= {settings.BLIND_MIN_AGENT_SPANS} unless {of_tools} > 0"
    spans, tool_spans = q.growth(q.SPANS, recent, "job"), q.growth(q.SPANS.where(f'{q.REASON}="tool"'), long, "job")
    blind_job = f"{spans} >= {settings.BLIND_MIN_SPANS}\nunless\n{tool_spans} > 0"
    unrecognised = f"{records} >= {settings.BLIND_MIN_SPANS} unless {of_tools} > 0 unless {of_agents} > 0"
    for severity, expr in (("warning", f"({blind_service})\nor on (job)\n({blind_job})"), ("info", unrecognised)):
        yield alert(
            "LoopGuardSeesNoToolCalls",
            expr,
            hold=settings.BLIND_HOLD,
            severity=severity,
            summary="Spans reach the guard, but it recognises no tool call among them.",
            description=f"{_THE_SOURCE} saw {COUNT} spans in the last {recent}, and no tool call in the last {long}.",
            page=_PAGE,
        )


def _no_content() -> Iterator[Rule]:
    """A call with a result and no arguments counts as `partial`, so such an agent shows only in its unchecked runs."""
    hidden = Recorded("calls_without_content", q.CALLS_WITHOUT_CONTENT, settings.BLIND_WINDOW)
    calls = Recorded("calls_seen", q.TOOL_CALLS, settings.BLIND_WINDOW)
    unchecked = Recorded("unchecked_runs", q.UNCHECKED_RUNS, settings.BLIND_WINDOW)
    runs = Recorded("runs_seen", q.RUNS, settings.BLIND_WINDOW)
    yield from (series.rule() for series in (hidden, calls, unchecked, runs))

    share = settings.BLIND_SHARE_WITHOUT_CONTENT
    of_calls = share_above(share, hidden, calls, floor=settings.BLIND_MIN_CALLS)
    of_runs = share_above(share, unchecked, runs, floor=settings.BLIND_MIN_RUNS)
    yield alert(
        "LoopGuardSeesNoContent",
        f"{of_calls}\nor\n{of_runs}",
        hold=settings.BLIND_HOLD,
        summary="An agent's tool spans carry no arguments, so most loops cannot be seen.",
        description=f"Agent {THE_AGENT} recorded no arguments for {PERCENT} of its tool calls or runs.",
        page=_PAGE,
    )


def _down() -> Rule:
    return alert(
        "LoopGuardDown",
        f'up{{job=~"{settings.SCRAPE_JOBS}"}} == 0',
        hold=settings.DOWN_HOLD,
        summary="A receiver, or the Collector that exposes the guard's metrics, does not answer scrapes.",
        description=f"Prometheus cannot scrape instance {quoted('instance')} of job {_THE_JOB}.",
        page=_WHOLE_PAGE,
    )


def _absent() -> Rule:
    return alert(
        "LoopGuardAbsent",
        f"absent({q.SPANS})",
        hold=settings.ABSENT_HOLD,
        summary="No guard reports to this Prometheus.",
        description=f"There has been no {q.SPANS} series for {settings.ABSENT_HOLD}, so no loop alert can fire.",
        page=_WHOLE_PAGE,
    )


def _evicting() -> Rule:
    evictions, window = q.EVICTIONS.where(f'{q.REASON}!="series"'), settings.FAULT_WINDOW
    return alert(
        "LoopGuardEvicting",
        f"{q.growth(evictions, window, 'job', q.REASON)} > 0",
        hold=settings.FAULT_HOLD,
        summary="The guard keeps dropping state to stay within its caps, and may miss loops.",
        description=f"Job {_THE_JOB} had {COUNT} eviction(s) of {quoted(q.REASON)} in the last {window}.",
        page=_PAGE,
    )


def _overflowing() -> Rule:
    """A process never frees a series, so the counter's value matters here and not its growth."""
    overflow = q.EVICTIONS.where(f'{q.REASON}="series"')
    return alert(
        "LoopGuardSeriesOverflow",
        f"{q.aggregate('sum', overflow, 'job')} > 0",
        hold=settings.OVERFLOW_HOLD,
        summary="The guard has more names than series for them, so some are counted together.",
        description=f"Job {_THE_JOB} has reached max_series, and counts further agents, tools or releases as _other.",
        page=_PAGE,
    )


def _failing() -> Rule:
    """Coding agents post metrics to `serve` all day, which is harmless. A bad config counts once, and stays bad."""
    repeated = q.growth(q.ERRORS.where(f'{q.REASON}!~"unserved|config"'), settings.FAULT_WINDOW, "job", q.REASON)
    config = q.growth(q.ERRORS.where(f'{q.REASON}="config"'), settings.BAD_CONFIG_WINDOW, "job", q.REASON)
    window = (
        f'{{{{ if eq $labels.{q.REASON} "config" }}}}{settings.BAD_CONFIG_WINDOW}'
        f"{{{{ else }}}}{settings.FAULT_WINDOW}{{{{ end }}}}"
    )
    return alert(
        "LoopGuardErrors",
        f"{repeated} > 0\nor\n{config} > 0",
        hold=settings.FAULT_HOLD,
        summary="The guard keeps running into errors, and may miss loops.",
        description=f"Job {_THE_JOB} had {COUNT} error(s) of kind {quoted(q.REASON)} in the last {window}.",
        page=_PAGE,
    )
