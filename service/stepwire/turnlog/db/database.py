"""Connections to SQLite or PostgreSQL. Whatever fails on one of them becomes a `Refusal`."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager

import structlog
from sqlalchemy import Executable, Table, bindparam, func, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from stepwire.protocol.errors import Refusal
from stepwire.turnlog.db import engines, faults, migrate
from stepwire.turnlog.db.faults import FAILURES, Outage, Trouble
from stepwire.turnlog.db.glance import Glance
from stepwire.turnlog.db.keys import digest
from stepwire.turnlog.db.tables import turns

logger = structlog.get_logger()

# Reads still work under these, so only a write can show that one is over.
_OF_WRITES = (Trouble.DISK_FULL, Trouble.BAD_FILE, Trouble.READ_ONLY, Trouble.NO_RIGHTS)
_LOCK_TURNS = (
    select(turns.c.message_id)
    .where(turns.c.message_id.in_(bindparam("ids")))
    .order_by(turns.c.message_id)
    .with_for_update()
)


class Collision(Exception):
    """Another node wrote the same new row meanwhile. Nothing is stored, so try `write_turns`."""


class Database:
    def __init__(self, url: str) -> None:
        self.url = url
        self.is_sqlite = engines.is_sqlite(url)
        # The latest outage, until the database works again.
        self.outage: Outage | None = None
        self._reader = engines.reader(url)
        self._writer = engines.writer(url)
        self._glance = Glance(engines.sqlite_path(url)) if self.is_sqlite else None
        self._upserts: dict[Table, Executable] = {}
        self._migrated = False
        self._migration_failure: Outage | None = None
        # Writers queue here, so that only one of a process waits for the database's own lock.
        self._turn_writer = asyncio.Lock()

    async def close(self) -> None:
        if self._glance:
            self._glance.close()
        await self._reader.dispose()
        await self._writer.dispose()

    @property
    def is_ready(self) -> bool:
        """Whether it was migrated and answered, when it was last used."""
        return self._migrated

    async def require_ready(self) -> None:
        """This costs nothing while the last statement went well."""
        if not self._migrated:
            async with self.read():
                pass

    async def migrate(self) -> bool:
        """Bring the database up to this release, and say whether that changed it."""
        try:
            changed = await migrate.upgrade(self.url)
        except FAILURES as error:
            failure = faults.outage_of(error)
            self._migration_failure = failure
            raise failure or Outage(Trouble.NOT_MIGRATED, faults.cause_of(error)) from None
        self._migration_failure = None
        return changed

    def read(self) -> AbstractAsyncContextManager[AsyncConnection]:
        """Give a connection on which each statement sees what was committed before it."""
        return self._connect(self._reader)

    def surely_finds_nothing(self, query: str, *parameters: str | int) -> bool:
        """Run a query in SQLite's dialect without waiting. False may mean that it was not run."""
        glance = self._glance
        return self._migrated and glance is not None and glance.finds_nothing(query, *parameters)

    @asynccontextmanager
    async def write(self) -> AsyncIterator[AsyncConnection]:
        """Give a transaction, which is committed when the block ends."""
        async with self._connect(self._writer) as connection:
            yield connection
            await connection.commit()

    @asynccontextmanager
    async def write_holding(
        self, kind: str, names: Iterable[str]
    ) -> AsyncIterator[AsyncConnection]:
        """Give a transaction that waits for any other, on any node, that holds one of the names.

        SQLite has one writer in any case.
        """
        async with self.write() as connection:
            # All take their locks in one order, so two cannot wait for each other.
            locks = () if self.is_sqlite else sorted(set(names))
            if locks:
                held = (func.pg_advisory_xact_lock(digest(kind, name)) for name in locks)
                await connection.execute(select(*held))
            yield connection

    @asynccontextmanager
    async def write_turns(self, orgs: Iterable[str]) -> AsyncIterator[AsyncConnection]:
        """Give the only transaction, on all nodes, that may change these organisations' turns.

        It is for work on many turns or on their settings, such as an erasure: no drain can store
        a turn just as that is being erased.
        """
        async with self._turn_writer, self.write_holding("turns", orgs) as connection:
            yield connection

    @asynccontextmanager
    async def write_some_turns(
        self, orgs: Iterable[str], message_ids: Collection[str]
    ) -> AsyncIterator[tuple[AsyncConnection, Collection[str]]]:
        """Give a transaction that runs beside others of its kind, and waits for `write_turns`.

        With it come the ids of the turns that it holds, and may load and change. It must treat
        the others as new. If one of them is not, inserting it raises `Collision`.
        """
        async with self._turn_writer, self.write() as connection:
            if self.is_sqlite:
                yield connection, message_ids
                return
            try:
                for org in sorted(set(orgs)):
                    shared = func.pg_advisory_xact_lock_shared(digest("turns", org))
                    await connection.execute(select(shared))
                held = await connection.scalars(_LOCK_TURNS, {"ids": list(message_ids)})
                yield connection, held.all()
            except FAILURES as error:
                if faults.is_collision(error):
                    raise Collision from None
                raise

    @asynccontextmanager
    async def write_turn(self, org: str, message_id: str) -> AsyncIterator[AsyncConnection]:
        """Give a transaction in which nobody else stores, changes or erases this turn."""
        async with self.write_some_turns([org], [message_id]) as (connection, held):
            if held:
                yield connection
                return
        # It has no row to hold, and might get one at any moment.
        async with self.write_turns([org]) as connection:
            yield connection

    def insert(self, table: Table) -> sqlite.Insert | postgresql.Insert:
        """An INSERT that takes ON CONFLICT."""
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    def upsert(self, table: Table) -> Executable:
        """An INSERT that replaces the row with its key."""
        # Building one takes longer than running it.
        if table not in self._upserts:
            insert = self.insert(table)
            values = {c.name: insert.excluded[c.name] for c in table.c if not c.primary_key}
            self._upserts[table] = insert.on_conflict_do_update(
                index_elements=table.primary_key, set_=values
            )
        return self._upserts[table]

    async def scrub(self) -> None:
        """Empty SQLite's write-ahead log, which still holds the old pages after an erasure."""
        if self.is_sqlite:
            async with self._turn_writer, self.read() as connection:
                await connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    @asynccontextmanager
    async def _connect(self, engine: AsyncEngine) -> AsyncIterator[AsyncConnection]:
        try:
            async with engine.connect() as connection:
                if not self._migrated:
                    await self._require_migrated(connection)
                yield connection
        except FAILURES as error:
            outage = faults.outage_of(error)
            if outage is None:
                logger.error("An SQL statement failed", exception=faults.traceback_of(error))
                raise Refusal("internal", "The service failed. Its log says why.") from None
            if outage.trouble is Trouble.READ_ONLY:
                # After a failover, only a new connection reaches the new primary.
                await self.close()
            raise self._noted(outage) from None
        if self.outage and (engine is self._writer or self.outage.trouble not in _OF_WRITES):
            self.outage = None
            logger.info("The database answers again")

    async def _require_migrated(self, connection: AsyncConnection) -> None:
        if not migrate.is_usable(await connection.run_sync(migrate.revision_of)):
            failure = self._migration_failure or Outage(Trouble.NOT_MIGRATED)
            raise self._noted(Outage(failure.trouble, failure.cause))
        self._migrated = True

    def _noted(self, outage: Outage) -> Outage:
        # What comes back may be another database, such as a restored back-up.
        self._migrated = False
        if self._glance:
            self._glance.close()
        trouble = outage.trouble
        if self.outage is None or self.outage.trouble is not trouble:
            logger.warning(f"The database {trouble.state}", cause=outage.cause, cure=trouble.cure)
        self.outage = Outage(trouble, outage.cause)
        return outage
