"""Which tokens (U5) and console sessions were ended. SQL keeps that; each process has a copy."""

import asyncio
import math
import time
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from stepwire.turnlog.access import LogReader
from stepwire.turnlog.db import keys
from stepwire.turnlog.db.clock import now_ms
from stepwire.turnlog.db.tables import revocations
from stepwire.turnlog.log import TurnLog
from stepwire.turnlog.privacy import audit

_PAGE = 1000
# The clock that signs the next token may be this many seconds behind this one.
_CLOCK_MARGIN = 0.1
# No organisation has the empty name, so it is free for the lock of this table and for sessions.
_NO_ORG = ""
_ANY_LATER = "SELECT 1 FROM revocations WHERE position > ? LIMIT 1"


class _Revocation(NamedTuple):
    # This is in Unix seconds, as `iat` is.
    issued_before: int
    ends_undated: bool


class Revocations:
    def __init__(self, log: TurnLog) -> None:
        self._log = log
        self._known: dict[int, _Revocation] = {}
        # The copy has every row up to this `position`.
        self.position = 0
        self.is_loaded = False

    def ends(self, org: str, user_id: str, issued_at: float | None) -> bool:
        found = self._known.get(keys.digest(org, user_id)) if self._known else None
        if found is None:
            return False
        return found.ends_undated if issued_at is None else issued_at < found.issued_before

    async def refresh(self) -> None:
        if not self._log.database.is_ready:
            return
        if self.is_loaded and self._log.database.surely_finds_nothing(_ANY_LATER, self.position):
            return
        while True:
            query = select(revocations).where(revocations.c.position > self.position)
            async with self._log.database.read() as connection:
                found = await connection.execute(query.order_by("position").limit(_PAGE))
            rows = found.all()
            for row in rows:
                # Of two refreshes at once, the one with the older rows may end last.
                if row.position > self.position:
                    self._known[row.person] = _Revocation(row.issued_before, row.ends_undated)
                    self.position = row.position
            if len(rows) < _PAGE:
                self.is_loaded = True
                return

    async def revoke(self, reader: LogReader, user_id: str) -> int:
        """End all the person's tokens, and give the time from which a new one works."""
        async with self._log.database.write_turns([_NO_ORG]) as connection:
            await audit.add(connection, reader, "user.revoke", [user_id])
            second = await self._end(connection, reader.org, user_id, ends_undated=True)
        await self._wait_for(second)
        return second * 1000

    async def revoke_dated(self, org: str, user_id: str) -> None:
        """End the tokens of an erased person. If undated ones ended, they could never come back."""
        async with self._log.database.write_turns([_NO_ORG]) as connection:
            second = await self._end(connection, org, user_id, ends_undated=False)
        await self._wait_for(second)

    async def end_session(self, session_id: str) -> None:
        async with self._log.database.write_turns([_NO_ORG]) as connection:
            await self._end(connection, _NO_ORG, session_id, ends_undated=True)
        await self.refresh()

    def has_session_ended(self, session_id: str) -> bool:
        return self.ends(_NO_ORG, session_id, None)

    async def _end(
        self, connection: AsyncConnection, org: str, user_id: str, *, ends_undated: bool
    ) -> int:
        """Give the second from which a new token works.

        The caller holds the lock of `_NO_ORG`. Under that one lock, positions rise in the order of
        the commits, so a process that asks for the later ones misses none.
        """
        person = keys.digest(org, user_id)
        last = await connection.scalar(select(func.max(revocations.c.position))) or 0
        old = (await connection.execute(select(revocations).filter_by(person=person))).first()
        # `iat` counts whole seconds. So every token of this second ends, and the reply waits
        # for the next second.
        next_second = math.floor(time.time()) + 1
        row = {
            "person": person,
            "issued_before": max(next_second, old.issued_before if old else 0),
            "ends_undated": ends_undated or bool(old and old.ends_undated),
            # With the time in it, it also rises after a back-up was restored.
            "position": max(last + 1, now_ms()),
        }
        await connection.execute(self._log.database.upsert(revocations), row)
        return next_second

    async def _wait_for(self, second: int) -> None:
        await self.refresh()
        await asyncio.sleep(second + _CLOCK_MARGIN - time.time())
