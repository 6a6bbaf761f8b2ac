"""A guarded call, from before it is made until its result is known."""

import time
from collections.abc import Hashable
from typing import Any

from otel_loop_guard.dialects.record import UNNAMED, clean_name
from otel_loop_guard.enforce.enforcement import current_span
from otel_loop_guard.guard.content import UNKNOWN
from otel_loop_guard.guard.options import Policy
from otel_loop_guard.guard.snapshots import Snapshots
from otel_loop_guard.guard.steps import ToolCall
from otel_loop_guard.guard.values import copied_request, python_answer, signed_request
from otel_loop_guard.runs.calls.claims import Claim
from otel_loop_guard.runs.judging.run import RunInfo
from otel_loop_guard.runs.judging.waste import Source
from otel_loop_guard.runs.reader import excerpt
from otel_loop_guard.runs.tree.node import Excerpt

Request = tuple[Hashable, str, Any]
"""A request is a call's id, its tool and its arguments."""


class Call:
    def __init__(self, policy: Policy, snapshots: Snapshots, info: RunInfo, request: Request, at: float | None) -> None:
        self.id, self.tool, args = request[0], tool_name(request[1]), request[2]
        self._policy, self._snapshots = policy, snapshots
        # The tool may change its arguments. Only the user's `signature` is shown them as they are.
        self._args = args if policy.signature else snapshots.of_arguments(args)
        self._asked = (signed_request if policy.signature else copied_request)(policy, self.tool, self._args)
        self.unanswered = self._asked.call
        self.source = source_now()
        self.source.at = at
        self.claim = Claim(self.tool, self.source, info, self.id if isinstance(self.id, str) else None)

    def answered(self, result: Any, failed: bool, include_content: bool) -> ToolCall:
        source, snapshots = self.source, self._snapshots
        source.end = time.time_ns()
        source.seconds = (source.end - source.start) / 1e9
        self.claim.finish()
        step = python_answer(self._policy, self._asked, result, failed, snapshots)
        self.claim.result = None if failed else step.result
        if include_content:
            shown = UNKNOWN if step.result is None else snapshots.of_result(result)
            source.excerpt = Excerpt(excerpt(snapshots.of_arguments(self._args)), excerpt(shown))
        return step


def tool_name(name: object) -> str:
    return clean_name(name) or UNNAMED


def source_now() -> Source:
    context, now = current_span().get_span_context(), time.time_ns()
    return Source(context.trace_id, context.span_id, now, now)
