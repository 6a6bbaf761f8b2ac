"""Keeps the state of one enforced run in its enforcer's table, where caps and expiry can reach it."""

import time
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from otel_loop_guard.dialects.record import Resource, clean_name
from otel_loop_guard.enforce.enforcement import Enforcement, current_span
from otel_loop_guard.enforce.judged_run import JudgedRun
from otel_loop_guard.enforce.modes import Intervention
from otel_loop_guard.guard.decision import Decision
from otel_loop_guard.guard.options import Policy
from otel_loop_guard.runs.judging.run import RunInfo

T = TypeVar("T")


class RunState:
    """The table may drop a run that is idle, which then goes on afresh. A run that is let go of is ended."""

    def __init__(self, enforcement: Enforcement, agent: str | None) -> None:
        self.halt: Intervention | None = None
        """Once this is set it stays set, also after the run has expired or ended."""
        self.loop: Decision | None = None
        """This is the decision that flagged the loop that is going on."""
        self.running = 0
        """This many calls have been let through and have not come back. Meanwhile the run is not idle."""
        self.reported = True
        self._enforcement, self._agent = enforcement, clean_name(agent)
        self._resource = Resource()
        self._policy: Policy | None = None
        self._key = weakref.ref(self, enforcement.end)
        hash(self._key)  # A weak reference can be hashed after its object has gone only if it was before.

    @property
    def is_open(self) -> bool:
        return self._key in self._enforcement.table.runs

    @property
    def policy(self) -> Policy:
        """The service is not looked up until the run has something to judge."""
        if self._policy is None:
            self._resource = self._enforcement.resource()
            self._policy = self._enforcement.settings.policy_for(self._resource.service, self._agent)
        return self._policy

    def do(self, work: Callable[..., T], *args: Any) -> T | None:
        """Gives the work the `JudgedRun`, under the lock. After a fault, the result is `None`."""
        results: list[T] = []
        with self._enforcement.contained:
            self._enforcement.do(self._do, self.policy, work, args, results)
        return results[0] if results else None

    def end(self) -> None:
        self._enforcement.end(self._key)

    def discard(self) -> None:
        """Drops the run without reporting its end."""
        self._enforcement.do(self._enforcement.table.remove, self._key)

    def _do(self, policy: Policy, work: Callable[..., T], args: tuple[Any, ...], results: list[T]) -> None:
        table = self._enforcement.table
        if not isinstance(run := table.runs.get(self._key), JudgedRun):
            context = current_span().get_span_context()
            trace = context.trace_id, context.span_id, context.trace_flags.sampled
            run = JudgedRun(RunInfo(self._key, self._resource, self._agent, *trace), policy, self._enforcement)
            self._enforcement.add(run)
        run.set_reported(self.reported)
        try:
            results.append(work(run, *args))
            self.halt, self.loop = self.halt or run.halt_if_due(), run.loop.decision if run.loop else None
        finally:
            run.set_reported(True)
            table.touch(run, time.monotonic())
