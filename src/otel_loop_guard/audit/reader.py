"""Reads the spans and log records out of files, and keeps account of what it could not read."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from otel_loop_guard.audit import formats
from otel_loop_guard.audit.formats import aws_content
from otel_loop_guard.audit.formats.pages import Pages
from otel_loop_guard.audit.inputs import limits, splitting
from otel_loop_guard.audit.inputs.entries import Broken, Json, Protobuf
from otel_loop_guard.audit.inputs.files import TraceFile
from otel_loop_guard.audit.losses import Losses
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.otlp.batch import Batch
from otel_loop_guard.report.findings import Caveat
from otel_loop_guard.report.wording import count

EXPECTED = (
    "Expected OTLP spans or logs as JSON or protobuf; JSON from Tempo, Jaeger, Langfuse, LangSmith, Phoenix, MLflow, "
    "CloudWatch or the Collector's ClickHouse tables; Phoenix's CSV; session files of Claude Code or Codex; a flat "
    "list of spans; an ATIF trajectory; or the Python console exporter's output. Each may be plain, gzip or zstd."
)


class Reader:
    """Iterating raises `ValueError` for input that cannot be used."""

    def __init__(self, files: Sequence[TraceFile], on_read: Callable[[int], None] = lambda size: None) -> None:
        self._files = files
        self._on_read = on_read
        self._memory = formats.Memory()
        self._current: _FileReader
        self._has_sessions = False
        self._other_files, self._broken_in_other_files = Losses(), Losses()
        self.skipped_records = Losses()
        self.skipped_files = Losses()
        self.pages = Pages()
        self.paths_used: list[Path] = []

    def __iter__(self) -> Iterator[Record]:
        yield from aws_content.restored(self._records())
        self.skipped_records.extend(self._current.take_losses())

    def skip_span(self, reason: str) -> None:
        """Counts the record that was given last as skipped."""
        self._current.skip(reason)

    def _records(self) -> Iterator[Record]:
        for file in self._files:
            try:
                with file.open() as opened:
                    contents = splitting.split(opened, self._on_read, formats.ENVELOPES)
                    self._current = _FileReader(file.name, contents, self._memory, self.pages)
                    yield from self._current.records(is_last=file is self._files[-1])
            except OSError as error:
                raise ValueError(f"cannot read {file.name}: {error.strerror}") from None
            except limits.Refused as error:
                raise ValueError(f"{file.name}: {error}") from None
            self._account_for(file)
        self._account_for_other_files()
        if self.skipped_files.count == len(self._files):
            raise ValueError(f"no file holds spans. {self.skipped_files.listed[0].message}\n{EXPECTED}")

    def _account_for(self, file: TraceFile) -> None:
        self._has_sessions |= self._current.is_session
        records = self.skipped_records
        if problem := self._current.problem():
            if not file.in_folder:
                raise ValueError(f"{file.name}: {problem}.\n{EXPECTED}")
            files = self.skipped_files
            if not self._current.has_rejects:
                files, records = self._other_files, self._broken_in_other_files
            files.add(Caveat("skipped_file", f"{file.name}: {problem}.", file.name))
        elif file.path:
            self.paths_used.append(file.path)
        records.extend(self._current.take_losses())

    def _account_for_other_files(self) -> None:
        """Beside its sessions a coding agent keeps notes and long output, which may well be JSON that is cut off."""
        others = self._other_files
        if self._has_sessions and others.count:
            example = others.listed[0].file
            message = f"{count(others.count, 'file')} in which there is no session and no span, such as {example}."
            self.skipped_files.add(Caveat("skipped_file", message, example))
        else:
            self.skipped_files.extend(others)
            self.skipped_records.extend(self._broken_in_other_files)


class _FileReader:
    def __init__(self, name: str, contents: splitting.Contents, memory: formats.Memory, pages: Pages) -> None:
        self._name = name
        self._contents = contents
        self._memory = memory
        self._pages = pages
        self._position = 0
        self._looks_like = ""
        self.is_session = False
        self.has_rejects = False
        """Something in the file was recognised as a record, and could not be read."""
        self._has_records = self._is_recognised = self._is_log = False
        self._broken, self._broken_or_stray = Losses(), Losses()

    def records(self, is_last: bool) -> Iterator[Record]:
        for entry in self._contents.entries:
            self._position = entry.position
            if isinstance(entry, Broken):
                self.skip(entry.reason, entry.stray)
            elif batch := self._read(entry):
                self._is_recognised = True
                self._has_records |= bool(batch.records)
                yield from self._take(batch)
            if not self._is_recognised and self._broken_or_stray.count >= limits.STRAYS_BEFORE_A_RECORD:
                break
        yield from self._take(self._memory.end_file(is_last))

    def _take(self, batch: Batch) -> list[Record]:
        for reason in batch.rejected:
            self.has_rejects = True
            self.skip(reason)
        return batch.records

    def skip(self, reason: str, stray: bool = False) -> None:
        line = self._position if self._contents.kind == "text" else None
        place = f"{self._name}:{line}" if line else f"{self._name}, batch {self._position}"
        caveat = Caveat("skipped_record", f"{place}: {reason}.", self._name, line)
        self._broken_or_stray.add(caveat)
        if not stray:
            self._broken.add(caveat)

    def take_losses(self) -> Losses:
        """Lines that are not JSON are normal in an application's log. In a file of traces they are lost records."""
        losses = self._broken if self._is_log or not self._has_records else self._broken_or_stray
        self._broken, self._broken_or_stray = Losses(), Losses()
        return losses

    def problem(self) -> str | None:
        """Why the file is of no use, if it is not."""
        if self._has_records:
            return None
        if self._contents.kind == "archive":
            return "it is an archive, which must be unpacked first"
        if self._broken.count:
            return f"no span in it could be read ({self._broken.listed[0].message.removesuffix('.')})"
        is_unknown = self._broken_or_stray.count and not self._is_recognised
        if not is_unknown:
            return "it holds no spans"
        return f"it is in no known format, and looks like {self._looks_like or self._contents.looks_like}"

    def _read(self, entry: Json | Protobuf) -> Batch | None:
        try:
            if isinstance(entry, Protobuf):
                from otel_loop_guard.audit.formats import protobuf  # Loading it is slow.

                return protobuf.read(entry.data)
            found = formats.read(entry.value, self._memory)
        except ValueError as error:
            self.skip(str(error))
            return None
        if found.unknown and not found.known:
            self._looks_like = self._looks_like or found.looks_like or "other JSON"
            self.skip("the JSON holds no spans in a known format", stray=True)
            return None
        if type(entry.value) is dict and not formats.ENVELOPES.isdisjoint(entry.value):
            self._pages.add(entry.value, self._name)
        self._has_records |= found.has_records
        self._is_log |= found.printed
        self.is_session |= found.is_session
        found.batch.rejected += ["an item of a list is in no known format"] * found.unknown
        return found.batch
