"""`audit --explain`: a line for each step of one trace or conversation, saying what it was taken for and why."""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from otel_loop_guard.guard.entries import Entry, Kind
from otel_loop_guard.report.wording import one_line
from otel_loop_guard.runs import events
from otel_loop_guard.runs.judging.run import Run
from otel_loop_guard.runs.judging.waste import Source

_HEADINGS = ("run", "turn", "step", "name", "taken for", "row", "score", "drought")
_LONGEST_EXCERPT = 200


@dataclass
class _Line:
    """Its cells leave out the run's number, which is known only when all are printed."""

    cells: tuple[str, ...]
    notes: list[str] = field(default_factory=list)


class Explanation:
    """Listens to all runs, and keeps the steps of those that belong to one trace or conversation."""

    def __init__(self, wanted: str) -> None:
        self._wanted = wanted
        self._chosen: dict[Run, list[_Line]] = {}
        # A run may learn its conversation only after its first steps, so those of every open run are kept.
        self._open: WeakKeyDictionary[Run, list[_Line]] = WeakKeyDictionary()
        self._early_notes: WeakKeyDictionary[Run, str] = WeakKeyDictionary()

    def on_event(self, event: events.RunEvent) -> None:
        if isinstance(event, events.CallJudged):
            self._add(event.run, event.run.detector.last, event.source)
        elif isinstance(event, events.RoundJudged):
            self._add(event.run, event.entry, event.source)
        elif isinstance(event, events.LoopStarted):
            decision = event.loop.decision
            note = f"LOOP {decision.code.value}: {decision.reason}"
            if decision.phase == "before":  # A repeated call is announced before its own step is.
                self._early_notes[event.run] = note
            elif lines := self._open.get(event.run):
                lines[-1].notes.append(note)
        elif isinstance(event, events.RunEnded):
            self._choose_if_wanted(event.run, 0)
            self._open.pop(event.run, None)

    def render(self) -> bytes:
        if not self._chosen:
            raise ValueError(
                f"no step belongs to a trace or conversation with the id {self._wanted!r}; "
                "--all-runs --format json lists the ids of every run"
            )
        runs = [*enumerate(self._chosen.items(), 1)]
        rows = [((str(number), *line.cells), line.notes) for number, (_, lines) in runs for line in lines]
        widths = [max(map(len, column)) for column in zip(_HEADINGS, *(cells for cells, _ in rows), strict=True)]
        text = [f"Run {number}: {run.info.agent or 'unknown'}, {run.outcome}" for number, (run, _) in runs]
        text.append("")
        for cells, notes in [(_HEADINGS, []), *rows]:
            text.append("  ".join(map(str.ljust, cells, widths)).rstrip())
            text += [f"     {note}" for note in notes]
        return "".join(f"{line}\n" for line in text).encode("utf-8", "replace")

    def _add(self, run: Run, entry: Entry, source: Source) -> None:
        line = _Line(_cells(entry, run.policy.balanced))
        if entry.unknown:
            line.notes.append(f"some of its content is unknown ({entry.unknown})")
        if (excerpt := source.excerpt) is not None:  # There is one only under `include_content`.
            line.notes += [f"arguments: {_shown(excerpt.arguments)}", f"result: {_shown(excerpt.result)}"]
        if note := self._early_notes.pop(run, None):
            line.notes.append(note)
        self._open.setdefault(run, []).append(line)
        self._choose_if_wanted(run, source.trace_id)

    def _choose_if_wanted(self, run: Run, trace_id: int) -> None:
        traces = {f"{known:032x}" for known in (trace_id, run.info.trace_id) if known}
        is_wanted = self._wanted == run.info.conversation or self._wanted.lower().zfill(32) in traces
        if is_wanted and run in self._open:
            self._chosen[run] = self._open[run]


def _cells(entry: Entry, is_balanced: bool) -> tuple[str, ...]:
    name = entry.tool if entry.step.level == "tool" else f"{entry.step.level} {entry.tool}"
    if not is_balanced:  # The other presets know no turns, rows or scores.
        return "-", str(entry.number), name, "repeat" if entry.stale else "-", "-", "-", "-"
    taken_for = entry.kind.value
    if entry.kind is Kind.REPEAT and entry.like is not None:
        taken_for += f" of {entry.like}"
    return str(entry.turn), str(entry.number), name, taken_for, entry.row, f"{entry.score:.2f}", f"{entry.drought:.2f}"


def _shown(content: str | None) -> str:
    return "(not recorded)" if content is None else one_line(content, _LONGEST_EXCERPT)
