"""The parts that dashboards are made of: the page with its variables, and three kinds of panel."""

from collections.abc import Mapping
from dataclasses import dataclass
from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, text, timeseries
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from . import promql as q

TAG = "loop-guard"
WORST = 10

_SOURCE = styles.DataSourceRef(type_val="prometheus", uid="${datasource}")
# The SDK exports metrics once a minute unless told otherwise; a finer graph or a faster refresh shows nothing more.
_EXPORT_INTERVAL = "1m"
_HEADINGS = {q.SERVICE: "Service", q.AGENT: "Agent", q.TOOL: "Tool", q.CODE: "Code"}


def page(uid: str, question: str, purpose: str) -> dashboard.Dashboard:
    """A dashboard with the variables that all of them have, and a line on what it is for."""
    siblings = dashboard.DashboardLink("Loop guard").type(model.DashboardLinkType.DASHBOARDS).tags([TAG])
    return (
        dashboard.Dashboard(f"Loop guard / {question}")
        .uid(uid)
        .tags([TAG])
        .readonly()
        .refresh(_EXPORT_INTERVAL)
        .time("now-3h", "now")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(siblings.include_vars(True).keep_time(True))
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(variable("job", q.SPANS, "job"))
        .with_variable(variable("instance", q.SPANS.where('job=~"$job"'), "instance"))
        .with_panel(
            text.Panel().title(question).description("What this page is for.").content(purpose).span(24).height(3)
        )
    )


def variable(name: str, series: q.Series, label: str) -> dashboard.QueryVariable:
    """A choice among a label's values. Grafana escapes a value for `=~` only if several can be chosen."""
    return (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(_SOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .all_value(".+")
        .current(model.VariableOption(selected=True, text=["All"], value=["$__all"]))
    )


def number(
    title: str, description: str, query: str, *, unit: str = "short", tiers: Mapping[str, float] | None = None
) -> stat.Panel:
    """One figure. It is coloured only from the level of a `warning` or `critical` tier."""
    colours = {"warning": "orange", "critical": "red"}
    steps = [model.Threshold(value=level, color=colours[tier]) for tier, level in (tiers or {}).items()]
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .datasource(_SOURCE)
        .with_target(_target(0, query).instant())
        .unit(unit)
        .decimals(1 if unit == "percentunit" else 0)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(styles.BigValueGraphMode.NONE)
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.THRESHOLDS))
        .thresholds(
            dashboard.ThresholdsConfig()
            .mode(model.ThresholdsMode.ABSOLUTE)
            .steps([model.Threshold(color="text"), *steps])
        )
        .span(6)
        .height(4)
    )


def graph(
    title: str, description: str, lines: Mapping[str, str], *, unit: str = "short", exemplars: bool = False
) -> timeseries.Panel:
    """Lines over time, from a query for each legend."""
    return (
        timeseries.Panel()
        .title(title)
        .description(description)
        .datasource(_SOURCE)
        .targets(
            [
                _target(index, query).range().legend_format(legend).interval(_EXPORT_INTERVAL).exemplar(exemplars)
                for index, (legend, query) in enumerate(lines.items())
            ]
        )
        .unit(unit)
        .min(0)
        .legend(common.VizLegendOptions().show_legend(True).placement(styles.LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI).sort(styles.SortOrder.DESCENDING))
        .span(12)
        .height(8)
    )


def legend(label: str) -> str:
    return f"{{{{{label}}}}}"


@dataclass(frozen=True)
class Column:
    heading: str
    query: str
    unit: str = "short"


def ranking(title: str, description: str, labels: tuple[str, ...], *columns: Column) -> table.Panel:
    """The rows that are highest in the first column. Every column's query has exactly these labels."""
    values = ["Value"] if len(columns) == 1 else [f"Value #{ascii_uppercase[index]}" for index in range(len(columns))]
    order = {field: index for index, field in enumerate([*labels, *values])}
    panel = (
        table.Panel()
        .title(title)
        .description(description)
        .datasource(_SOURCE)
        .targets([_target(i, column.query).instant().format(PromQueryFormat.TABLE) for i, column in enumerate(columns)])
        .transformations(
            [
                model.DataTransformerConfig("merge", options={}),
                model.DataTransformerConfig("sortBy", options={"sort": [{"field": values[0], "desc": True}]}),
                model.DataTransformerConfig("limit", options={"limitField": WORST}),
                model.DataTransformerConfig(
                    "organize", options={"excludeByName": {"Time": True}, "indexByName": order}
                ),
            ]
        )
        .unit("string")  # Or a name made of digits would be shown, and linked to, as a rounded number.
        .span(12)
        .height(9)
    )
    for label in labels:
        if label in _HEADINGS:
            _override(panel, label, displayName=_HEADINGS[label])
    for field, column in zip(values, columns, strict=True):
        decimals = 1 if column.unit == "percentunit" else 0
        _override(panel, field, displayName=column.heading, unit=column.unit, decimals=decimals)
    return panel


def linked(panel: table.Panel, label: str, *, title: str, url: str, heading: str | None = None) -> table.Panel:
    """Makes each cell of the label's column a link."""
    _override(panel, label, links=[{"title": title, "url": url}], **({"displayName": heading} if heading else {}))
    return panel


def _override(panel: table.Panel, field: str, **properties: object) -> None:
    panel.override_by_name(field, [model.DynamicConfigValue(name, value) for name, value in properties.items()])


def _target(index: int, query: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(ascii_uppercase[index]).datasource(_SOURCE).expr(query)
