"""Warns of sections of the config that applied to nothing in an audit, which is what a misspelt name does."""

from otel_loop_guard.config import Settings
from otel_loop_guard.guard.schema import did_you_mean
from otel_loop_guard.report.findings import Caveat
from otel_loop_guard.report.model import Report
from otel_loop_guard.runs import events


class Names:
    """Listens for the names of services, agents and tools, to suggest the nearest."""

    def __init__(self) -> None:
        self._seen: dict[str, set[str]] = {"services": set(), "agents": set(), "tools": set()}

    def on_event(self, event: events.RunEvent) -> None:
        if isinstance(event, events.CallJudged):
            self._seen["tools"].add(event.call.tool)
        elif isinstance(event, events.RecordSeen):
            self._seen["services"].add(event.service)
        elif isinstance(event, events.RunEnded):
            self._seen["services"].add(event.run.info.resource.service)
            self._seen["agents"].update(filter(None, [event.run.info.agent]))

    def warn_of_unmatched(self, settings: Settings, report: Report) -> None:
        for section in settings.unmatched_sections():
            table, pattern = section[-1]
            heading = ".".join(f'{table}."{pattern}"' for table, pattern in section)
            others = sorted(self._seen[table] - {pattern})
            hint = f"; {did_you_mean(pattern, others)}" if others else "."
            message = f"The section [{heading}] matched none of the {table} that it could apply to{hint}"
            report.findings.warnings.append(Caveat("unmatched_section", message))
            report.warnings.append(message)
