"""Knows the calls that `asyncio.gather` or a task group started together, even if each returns without waiting."""

import asyncio


class GatheredCalls:
    """Calls by different tasks in one pass of the event loop are a batch: no model can have answered between them."""

    def __init__(self) -> None:
        self.tasks: set[int] = set()
        """These have made the calls of the batch. The event loop empties the set when no more can join."""
        self._start = 0

    def join(self, start: int) -> int | None:
        """Takes in a call that begins at this time. If the call joins a batch, it gives the start of that batch."""
        if (task := task_id()) is not None and self.tasks and task not in self.tasks:
            self.tasks.add(task)
            return self._start
        self.tasks, self._start = set(), start
        if task is not None:
            self.tasks.add(task)
            asyncio.get_running_loop().call_soon(self.tasks.clear)
        return None


def task_id() -> int | None:
    try:
        return id(asyncio.current_task())
    except RuntimeError:
        return None
