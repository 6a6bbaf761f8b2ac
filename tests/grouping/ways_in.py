"""Gives records to `audit` and to `serve`, on a clock that the test moves."""

import math

from otel_loop_guard.audit.judging import judge
from otel_loop_guard.config import Settings
from otel_loop_guard.otlp.batch import Batch
from otel_loop_guard.report.collector import Collector
from tests.serve.test_settling import Served


def audited(records):
    """Gives the findings of the JSON report."""
    collector, unreadable = Collector(all_runs=True), []
    judge(records, Settings({}), collector.on_event, on_unreadable=unreadable.append, on_judged=lambda *_: None)
    assert unreadable == []
    return collector.report().findings


def in_batches(records, chance):
    """Cuts the records, in the order in which they ended, into batches of any size."""
    batches, cut = [[]], chance.choice([1, 0.5, 0.1])
    for record in sorted(records, key=lambda record: record.end):
        batches[-1].append(record)
        if chance.random() < cut:
            batches.append([])
    return [batch for batch in batches if batch]


def served(batches, **options):
    """Sends each batch when its last record ends, and gives the findings of `/loops.json` at the end."""
    server, began = Served(**options), batches[0][-1].end
    for batch in [*batches, None]:
        arrival = server.now + 30 if batch is None else (batch[-1].end - began) / 1e9
        for second in range(math.ceil(server.now), math.ceil(arrival)):
            server.pipeline.release(second)
        server.now = arrival
        server.pipeline.add(Batch(batch or [], []), arrival)
    server.pipeline.release_all(server.now)
    assert server.total("loop_guard.errors") == 0
    return server.pipeline.report().findings
