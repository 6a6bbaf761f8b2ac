"""Gives a request that has ended to its conversation, which judges it as one step.

Most conversations never repeat a request, so at first only a few digests are kept of each. The first repeat opens a
`Conversation`, which is then told of the requests that those digests stand for.
"""

import time
from collections import OrderedDict

import msgspec

from otel_loop_guard.guard.digests import request_step
from otel_loop_guard.guard.options import Policy
from otel_loop_guard.guard.tuning import LONGEST_RETRY_SECONDS
from otel_loop_guard.runs.blind_spots import BlindSpot
from otel_loop_guard.runs.events import Evicted, Unseen
from otel_loop_guard.runs.judging.run import Run, RunInfo
from otel_loop_guard.runs.judging.waste import Source
from otel_loop_guard.runs.requests.whole import Request, as_request, conversation_of, is_whole_request, source_of
from otel_loop_guard.runs.threads.traced_run import Shared, TracedRun
from otel_loop_guard.runs.upkeep.table import RunTable

_REQUESTS_KEPT = 6
"""A conversation that goes round more different requests than this is not seen to repeat."""
_CONVERSATIONS_PER_RUN = 10
_UNREAD_BEFORE_WARNING = 5
"""So many alike requests are the fewest that could have been a loop."""
_OVERDUE_PAUSES = 3
"""Backoff may double a pause. A loop whose next request takes this many times the last pause has probably stopped."""
_OVERDUE_SECONDS = 180

# A schedule may find nothing for ever, so neither a drought nor a long wait is a loop. The options and presets are for
# tool calls: `strict` would flag a user who asks twice.
_POLICY = Policy({"no_progress_threshold": None, "max_wait": None})
_unpack = msgspec.msgpack.Decoder(list[Request]).decode


class Conversation(Run):
    """A run whose only steps are requests."""

    __slots__ = ("_last_start", "_unread_work", "unread_repeats")

    def __init__(self, info: RunInfo, shared: Shared) -> None:
        super().__init__(info, _POLICY, shared.listener, shared.price)
        self._last_start = 0.0
        self._unread_work: int | None = None
        self.unread_repeats = 0
        """This many requests in a row did the same work, and had a task or an answer that was not recorded."""

    def add_request(self, request: Request, source: Source) -> None:
        if request.is_unread:  # It may have been asked, or have answered, something new.
            self.unread_repeats = self.unread_repeats + 1 if request.digest == self._unread_work else 1
            self._unread_work = request.digest
            self.forget_rounds()
            return
        self.unread_repeats = 0
        if not self.loops:  # From then on, its counts must keep their labels.
            self.info.agent = request.agent
        step = request_step(request.agent, request.digest, request.failed)
        self.judge_round(step, source, at=request.start, seconds=request.seconds)
        if self.loop is not None:
            pause = max(0.0, request.start - self._last_start)
            self.loop.overdue_at = time.monotonic() + _OVERDUE_PAUSES * pause + _OVERDUE_SECONDS
        self._last_start = request.start


class Conversations:
    """Its caps are apart from that of the open runs, so no run ever makes room for a conversation."""

    def __init__(self, shared: Shared) -> None:
        self.repeating: RunTable[Conversation] = RunTable(
            shared.listener, shared.settings.max_runs, LONGEST_RETRY_SECONDS
        )
        self._recent: OrderedDict[int, bytes] = OrderedDict()
        """These are the last requests of each other conversation, packed. The least recently active comes first."""
        self._shared = shared

    def add(self, run: TracedRun, now: float) -> None:
        """Is told of every run that is over, and judges those that are whole requests of a conversation."""
        if run.request_source is not None or (name := conversation_of(run)) is None:
            return
        if not (run.loops or is_whole_request(run)):
            return
        run.request_source = source_of(run)
        key = hash((run.info.resource.service, name))
        if (request := as_request(run)) is None:
            self._recent.pop(key, None)
            if (conversation := self.repeating.runs.get(key)) is not None:
                conversation.forget_rounds()
            return
        if (conversation := self.repeating.runs.get(key)) is None:
            earlier = _unpack(packed) if (packed := self._recent.pop(key, None)) else []
            if all(request.digest != old.digest for old in earlier):
                self._remember(key, [*earlier, request][-_REQUESTS_KEPT:])
                return
            conversation = self._open(key, name, run.info, earlier, now)
        self.repeating.touch(conversation, now)
        conversation.info.sampled = run.info.sampled
        conversation.add_request(request, run.request_source)
        if conversation.unread_repeats == _UNREAD_BEFORE_WARNING:
            self._shared.listener(Unseen(run, BlindSpot("answers", hint=run.anchor.hint)))

    def _open(self, key: int, name: str, latest: RunInfo, earlier: list[Request], now: float) -> Conversation:
        info = RunInfo(key, latest.resource, model=latest.model, conversation=name, user=latest.user)
        conversation = Conversation(info, self._shared)
        self.repeating.max_runs = self._shared.settings.max_runs
        self.repeating.add(conversation, now)
        for request in earlier:
            conversation.add_request(request, Source(calls=0))  # Each of these was new, and so wasted nothing.
        return conversation

    def _remember(self, key: int, requests: list[Request]) -> None:
        """Keeps a conversation's requests, and drops up to two conversations that are too old or too many."""
        recent, most = self._recent, self._shared.settings.max_runs * _CONVERSATIONS_PER_RUN
        recent[key] = msgspec.msgpack.encode(requests)
        for _ in range(2):
            oldest = _unpack(next(iter(recent.values())))[-1]
            is_too_old = requests[-1].start - oldest.start > LONGEST_RETRY_SECONDS
            if not is_too_old and len(recent) <= most:
                return
            recent.popitem(last=False)
            if oldest.failed and not is_too_old:  # Its retry may have been about to come.
                self._shared.listener(Evicted("runs"))
