"""Groups records by trace or session, however they are spread over the input.

A trace is known to be whole only when the input ends, so what is kept of each record waits in a temporary database.
SQLite holds that in memory while it is small, and removes its file however the process ends. Only this process ever
reads what it has pickled there.
"""

import pickle
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from otel_loop_guard.dialects.facts import AgentSpan
from otel_loop_guard.runs.reader import session_run
from otel_loop_guard.runs.tree.node import Key, Node

_Row = tuple[int, int, Node]
_BUFFERED_NODES = 512
_TABLES = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE nodes (family BLOB, start REAL, rows BLOB);
    CREATE TABLE members (trace BLOB PRIMARY KEY, session BLOB);
"""
_JOIN_TEAMS = """
    UPDATE nodes SET family = (SELECT session FROM members WHERE trace = family)
    WHERE family IN (SELECT trace FROM members);
    CREATE INDEX by_family ON nodes (family);
    CREATE TABLE families AS SELECT family FROM nodes GROUP BY family ORDER BY MIN(start), family;
"""
_IN_ORDER = "SELECT family, rows FROM families CROSS JOIN nodes USING (family) ORDER BY families.rowid"


class NodeStore:
    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript(_TABLES)
        self._buffer: defaultdict[int, list[_Row]] = defaultdict(list)
        self.added = 0

    def add(self, node: Node, end: int, detail: int) -> None:
        """Of the copies of one span, the one that ends last is kept, and of those the one with the most `detail`."""
        self._buffer[node.key[0]].append((end, detail, node))
        if node.fact.session and type(node.fact) is AgentSpan:  # Its whole trace is judged with its team's.
            ids = node.key[0].to_bytes(16), session_run(node.resource, node.fact)[0].to_bytes(16)
            self._database.execute("INSERT OR IGNORE INTO members VALUES (?, ?)", ids)
        self.added += 1
        if self.added % _BUFFERED_NODES == 0:
            self._flush()

    def groups(self) -> Iterator[list[Node]]:
        """Gives the nodes of each trace or session, once each and linked to their parents.

        The earliest group comes first, since a run may go on from one trace to the next.
        """
        self._flush()
        self._database.executescript(_JOIN_TEAMS)
        for _, chunks in groupby(self._database.execute(_IN_ORDER), itemgetter(0)):
            best: dict[Key, _Row] = {}
            for _, chunk in chunks:
                for row in pickle.loads(chunk):
                    if (rival := best.setdefault(row[2].key, row)) is not row and row[:2] >= rival[:2]:
                        best[row[2].key] = row
            nodes = [node for _, _, node in best.values()]
            for node in nodes:
                parent = best.get((node.key[0], node.parent_id))
                node.parent = parent[2] if parent else None
            yield nodes

    def close(self) -> None:
        self._database.close()

    def _flush(self) -> None:
        rows = [
            (group.to_bytes(16), float(min(node.start for _, _, node in nodes)), pickle.dumps(nodes))
            for group, nodes in self._buffer.items()
        ]
        self._database.executemany("INSERT INTO nodes VALUES (?, ?, ?)", rows)
        self._buffer.clear()
