"""Tells whether the input holds only some pages of an export."""

from dataclasses import dataclass
from typing import Any

from otel_loop_guard.report.findings import Caveat


@dataclass
class _Export:
    file: str
    """This file has the latest page that points to another."""
    pages: int = 0
    expected: int = 0
    has_last: bool = False


class Pages:
    """Any missing page is noticed if pages are numbered. With cursors, which are opaque, only the last page is."""

    def __init__(self) -> None:
        self._exports: dict[str, _Export] = {}

    def add(self, envelope: dict[str, Any], file: str) -> None:
        expected = 0
        match envelope:
            case {"next_cursor": following}:  # Phoenix, and the second version of LangSmith's API
                field = "next_cursor"
            case {"cursors": dict(cursors)}:  # the first version of LangSmith's API
                field, following = "cursors.next", cursors.get("next")
            case {"meta": {"page": int(page), "totalPages": int(expected)}}:  # Langfuse
                field, following = "meta.totalPages", page < expected
            case {"meta": dict(meta)}:  # the second version of Langfuse's API
                field, following = "meta.cursor", meta.get("cursor")
            case _:
                return
        export = self._exports.setdefault(field, _Export(file))
        export.pages, export.expected = export.pages + 1, max(export.expected, expected)
        export.has_last |= not following
        export.file = file if following else export.file

    def caveats(self) -> list[Caveat]:
        return [
            Caveat(
                "partial_export",
                f"{export.file} is one page of a longer export, as its `{field}` shows, so a loop can go unseen. "
                "Fetch every page, and audit them together.",
                export.file,
            )
            for field, export in self._exports.items()
            if not export.has_last or export.pages < export.expected
        ]
