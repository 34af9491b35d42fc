"""Background work that ends with the service."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import structlog

from stepwire.protocol.errors import Refusal

logger = structlog.get_logger()

# Waking costs a process more than most rounds of periodic work do. So each interval is a multiple
# of this one where it can be, and the rounds that are due then share one waking.
TICK = 0.4
# Each process has its own ticks, so that not all of them ask Redis at the same moment.
_FIRST_TICK = time.monotonic()


def until_next_round(interval: float) -> float:
    """Give the seconds until the multiple of the interval that is nearest to one interval away.

    So a process that is too busy to keep the beat still rests for one interval on average.
    """
    if not interval:
        return 0
    return 1.5 * interval - (time.monotonic() - _FIRST_TICK + interval / 2) % interval


class Tasks:
    """Runs tasks side by side. Unlike in a TaskGroup, one that fails stops no other."""

    def __init__(self) -> None:
        self._running: dict[asyncio.Task[None], Callable[[], None] | None] = {}

    def spawn(
        self, work: Coroutine[Any, Any, None], on_failure: Callable[[], None] | None = None
    ) -> asyncio.Task[None]:
        """`on_failure` tells whoever depends on the work that it ended with an error."""
        task = asyncio.create_task(work)
        self._running[task] = on_failure
        task.add_done_callback(self._ended)
        return task

    def every(self, seconds: float, work: Callable[[], Awaitable[object]]) -> None:
        """Repeat the work until the service ends, whatever one round raises."""

        async def repeat() -> None:
            while True:
                try:
                    await work()
                except Refusal:
                    pass  # The store that refused has logged why, and the next round tries again.
                except (Exception, asyncio.CancelledError) as error:
                    if isinstance(error, asyncio.CancelledError) and task.cancelling():
                        raise
                    logger.exception("A periodic task failed")
                await asyncio.sleep(until_next_round(seconds))

        task = self.spawn(repeat())

    async def close(self) -> None:
        # A library may swallow a cancellation that meets one of its own timeouts.
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running, timeout=0.1)

    def _ended(self, task: asyncio.Task[None]) -> None:
        on_failure = self._running.pop(task)
        if not task.cancelled():
            error = task.exception()
        elif task.cancelling():
            error = None
        else:
            error = RuntimeError("Something that the task waited for was cancelled.")
        if error:
            logger.error("A background task failed", exc_info=error)
            if on_failure:
                on_failure()
