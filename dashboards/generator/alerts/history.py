"""Alerts that look back over days: an agent with little traffic, and a release beside the one before it."""

from collections.abc import Iterator

from .. import links, settings
from .. import promql as q
from .rule import AGENT_PAGE, PERCENT, THE_AGENT, Recorded, Rule, alert, if_label, quoted, share_above, with_highest

_PREVIOUS = "loop_guard_previous_version"
_PER_DEPLOYMENT = ("job", q.SERVICE, q.ENVIRONMENT)
_DEPLOYMENT = ", ".join(_PER_DEPLOYMENT)

_FIRST_SEEN = "release:loop_guard_first_seen:timestamp"
_NEWEST = "release:loop_guard_newest:timestamp"
_BASELINE = "service:loop_guard_previous_release_looped:ratio"


def rules() -> list[Rule]:
    return [*_always_looping(), *_release_regressed()]


def _always_looping() -> Iterator[Rule]:
    shares = []
    for window, level in settings.ALWAYS_LOOPING_SHARES.items():
        looped, runs = Recorded("looped_runs", q.LOOPED_RUNS, window), Recorded("runs", q.CHECKED_RUNS, window)
        yield looped.rule()
        yield runs.rule()
        shares.append(share_above(level, looped, runs, floor=settings.ALWAYS_LOOPING_MIN_RUNS))
    yield alert(
        "LoopGuardAlwaysLooping",
        "\nor\n".join(shares),
        hold=settings.ALWAYS_LOOPING_HOLD,
        summary="An agent loops in all, or nearly all, of its runs.",
        description=f"Agent {THE_AGENT} looped in {PERCENT} of its latest runs.",
        page=AGENT_PAGE,
    )


def _of_release(what: str, window: str, *matchers: str) -> Recorded:
    versioned = q.RELEASE_RUNS.where(f'{q.VERSION}!~"|unknown|_other"', *matchers)
    return Recorded(what, versioned, window, "release", (*_PER_DEPLOYMENT, q.VERSION))


def _release_regressed() -> Iterator[Rule]:
    """Versions are text that PromQL cannot compare, so releases are put in the order in which they were first seen."""
    window, history, floor = settings.RELEASE_WINDOW, settings.RELEASE_HISTORY, settings.RELEASE_MIN_RUNS
    runs, all_runs = _of_release("runs", window, q.CHECKED), _of_release("runs", history, q.CHECKED)
    looped, all_looped = _of_release("looped_runs", window, q.LOOPED), _of_release("looped_runs", history, q.LOOPED)
    failed = _of_release("failed_runs", window, q.FAILED)
    yield from (series.rule() for series in (runs, looped, failed, all_runs, all_looped))

    yield {"record": _FIRST_SEEN, "expr": f"min_over_time(timestamp({runs})[{history}:1m])"}
    yield {"record": _NEWEST, "expr": f"topk by ({_DEPLOYMENT}) (1, {_FIRST_SEEN} and {runs} >= {floor})"}
    older = f"{_FIRST_SEEN} < on ({_DEPLOYMENT}) group_left {_NEWEST}"
    previous = (
        f"({all_looped} or 0 * {all_runs}) / {all_runs}\n"
        f"and\ntopk by ({_DEPLOYMENT}) (1, {older} and {all_runs} >= {floor})"
    )
    renamed = f'label_replace(\n{previous},\n"{_PREVIOUS}", "$1", "{q.VERSION}", "(.*)")'
    yield {"record": _BASELINE, "expr": q.aggregate("max", renamed, *_PER_DEPLOYMENT, _PREVIOUS)}

    above = f"> on ({_DEPLOYMENT}) group_left ({_PREVIOUS})"
    baseline = with_highest(_BASELINE, _PER_DEPLOYMENT, "{{ .Value | humanizePercentage }}")
    for severity, part, verb in (("warning", looped, "looped"), ("critical", failed, "never left a loop")):
        yield alert(
            "LoopGuardReleaseRegressed",
            f"({part} / {runs} and {_NEWEST})\n"
            f"{above} {_BASELINE} * {settings.RELEASE_FACTOR}\n"
            f"{above} {_BASELINE} + {settings.RELEASE_MARGIN}",
            hold=settings.RELEASE_HOLD,
            severity=severity,
            summary="A new release loops far more than the one before it.",
            description=(
                f"Release {quoted(q.VERSION)} of {quoted(q.SERVICE)}"
                f"{if_label(q.ENVIRONMENT, f' in {quoted(q.ENVIRONMENT)}')} {verb} in {PERCENT} of its runs "
                f"in the last {window}. Release {quoted(_PREVIOUS)} looped in {baseline}."
            ),
            page=links.from_alert(links.AGENT_UID, job="job", service=q.SERVICE),
        )
