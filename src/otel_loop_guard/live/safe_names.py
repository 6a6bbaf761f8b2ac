"""Keeps content out of the guard's own metrics and events under `strip_content`.

If no attribute names an agent or a tool, the guard uses the span's name, which may quote content: "Refund Ada's order".
Such a name is replaced with a digest, so that different names stay different and the verdicts stay the same.
"""

import re
from typing import Any

from msgspec.structs import replace

from otel_loop_guard.dialects.facts import Dialect, Fact
from otel_loop_guard.dialects.privacy import PLAIN_NAME, STRIPPED
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.live.open_spans import LiveNode, OpenSpans
from otel_loop_guard.live.stripping import SAFE
from otel_loop_guard.runs.reader import RecordReader


class SafeNameReader(RecordReader):
    def read(self, record: Record) -> tuple[Fact, Dialect] | None:
        if (found := super().read(record)) is None:
            return None
        fact, dialect = found
        for field in ("agent", "tool"):
            name = getattr(fact, field, None)
            if isinstance(name, str) and name in record.name and (safe := _safe_name(name)) != name:
                kept = SAFE.attributes(record.attributes)
                if name not in kept.values() and SAFE.span_name(record.name, record.attributes, kept) != record.name:
                    fact = replace(fact, **{field: safe})
        return fact, dialect


class SafeNameSpans(OpenSpans):
    def start(self, span: Any) -> LiveNode:
        node = super().start(span)
        node.safe_name = _safe_name(node.name)
        return node


def _safe_name(name: str) -> str:
    return name if not name or re.fullmatch(PLAIN_NAME, name) else f"{STRIPPED}-{hash(name) % 16**8:08x}"
