"""Lets callers that would queue for a transaction each share one.

A transaction is dozens of statements, and each of those waits for a turn of the event loop. So a
busy process makes only a few a second, however little each one writes.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar

from stepwire.turnlog.db.faults import Outage

Work = TypeVar("Work")

_MOST_AT_ONCE = 50


@dataclass(eq=False, slots=True)
class _Asked(Generic[Work]):
    work: Work
    outage: Outage | None = None


class SharedWrites(Generic[Work]):
    def __init__(self) -> None:
        # What has yet to be written, oldest first.
        self._waiting: dict[_Asked[Work], None] = {}
        self._turn = asyncio.Lock()

    async def run(self, work: Work, write: Callable[[list[Work]], Awaitable[None]]) -> None:
        """Return once `work` is written. `write` takes any callers' work, in one transaction.

        Whoever has the turn writes for all who wait. They share an outage, and no other error.
        """
        own = _Asked(work)
        self._waiting[own] = None
        try:
            async with self._turn:
                if own in self._waiting:
                    await self._write_for_all(own, write)
        finally:
            self._waiting.pop(own, None)
        if own.outage:
            raise Outage(own.outage.trouble, own.outage.cause)

    async def _write_for_all(
        self, own: _Asked[Work], write: Callable[[list[Work]], Awaitable[None]]
    ) -> None:
        # The lock is fair, so the caller's own work is the oldest.
        together, outage = list(islice(self._waiting, _MOST_AT_ONCE)), None
        try:
            await write([each.work for each in together])
        except Outage as error:
            outage = error
        except Exception:
            if len(together) == 1:
                raise
            await write([own.work])
            return
        for each in together:
            each.outage = outage
            self._waiting.pop(each, None)
