"""Groups spans by trace, however they are spread over the input.

A trace is known to be whole only when the input ends, so what is kept of each span waits in a temporary database.
SQLite holds that in memory while it is small, and removes its file however the process ends.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

import msgspec

from otel_loop_guard.runs.facts import NOTHING, Facts
from otel_loop_guard.runs.lineage import Node

_Row = tuple[int, int, int, int, bool, str, str, int, Facts | None]
_RANK = itemgetter(0, 1)
_BUFFERED_SPANS = 512


class TraceStore:
    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript("PRAGMA journal_mode = OFF; CREATE TABLE spans (trace BLOB, rows BLOB)")
        self._buffer: defaultdict[int, list[_Row]] = defaultdict(list)
        self.added = 0

    def add(self, node: Node, detail: int) -> None:
        """Of the copies of one span, the one that ends last is kept, and of those the one with the most `detail`."""
        trace_id, span_id = node.key
        facts = None if node.facts is NOTHING else node.facts
        row = node.end, detail, span_id, node.parent_id, node.remote, node.name, node.service, node.start, facts
        self._buffer[trace_id].append(row)
        self.added += 1
        if self.added % _BUFFERED_SPANS == 0:
            self._flush()

    def traces(self) -> Iterator[list[Node]]:
        """Each trace's spans, once each and linked to their parents."""
        self._flush()
        self._database.execute("CREATE INDEX by_trace ON spans (trace)")
        decode = msgspec.msgpack.Decoder(list[_Row]).decode
        for trace, chunks in groupby(self._database.execute("SELECT * FROM spans ORDER BY trace"), itemgetter(0)):
            trace_id = int.from_bytes(trace)
            rows = sorted((row for _, chunk in chunks for row in decode(chunk)), key=_RANK)
            nodes = {
                span_id: Node((trace_id, span_id), parent_id, remote, name, service, start, end, facts or NOTHING)
                for end, _, span_id, parent_id, remote, name, service, start, facts in rows
            }
            for node in nodes.values():
                node.parent = nodes.get(node.parent_id)
            yield list(nodes.values())

    def close(self) -> None:
        self._database.close()

    def _flush(self) -> None:
        rows = [(trace.to_bytes(16), msgspec.msgpack.encode(spans)) for trace, spans in self._buffer.items()]
        self._database.executemany("INSERT INTO spans VALUES (?, ?)", rows)
        self._buffer.clear()
