"""Putting records in the log (L1). Storing one again, or an older copy, changes nothing."""

from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

import structlog
from sqlalchemy import bindparam, select
from sqlalchemy.ext.asyncio import AsyncConnection

from stepwire.protocol.record import Record
from stepwire.runtime.pacing import paced
from stepwire.turnlog import organizations
from stepwire.turnlog.db import bulk, keys
from stepwire.turnlog.db.clock import now_ms
from stepwire.turnlog.db.database import Collision
from stepwire.turnlog.db.tables import tombstones, turns
from stepwire.turnlog.log import TurnLog
from stepwire.turnlog.model import capture
from stepwire.turnlog.model.facts import Placing
from stepwire.turnlog.model.turn import Turn, derive_off_loop
from stepwire.turnlog.webhooks import events, outbox
from stepwire.turnlog.write import documents, rows
from stepwire.turnlog.write.newest_copy import copy_to_keep

logger = structlog.get_logger()

# Given the stored record or None, it gives the record to store, or None to leave things be.
Revise = Callable[[Record | None], Record | None]
# This makes further writes in the transaction that has just stored some turns. If that
# transaction fails, it may be called again in another.
Also = Callable[[AsyncConnection], Awaitable[None]]

_ERASED = select(tombstones.c.message_id).where(tombstones.c.message_id.in_(bindparam("ids")))
_TAKEN = select(turns.c.id).where(turns.c.id.in_(bindparam("ids")))


async def store(log: TurnLog, records: Sequence[Record], also: Also | None = None) -> None:
    """Store records as Redis has them, in one transaction, which other callers may share."""
    await log.stores.run((records, also), partial(_store_together, log))


async def _store_together(log: TurnLog, asked: list[tuple[Sequence[Record], Also | None]]) -> None:
    records = [record for some, _ in asked for record in some]
    copies: dict[str, list[Record]] = {}
    for record in records:
        copies.setdefault(record.message_id, []).append(record)

    def revise(message_id: str) -> Revise:
        def newest(stored: Record | None) -> Record | None:
            for copy in copies[message_id]:
                if copy.erased:
                    return copy
                stored = copy_to_keep(stored, copy) if stored else copy
            return stored

        return newest

    async def all_the_rest(connection: AsyncConnection) -> None:
        for _, also in asked:
            if also:
                await also(connection)

    orgs = {record.org for record in records}
    await amend(log, orgs, {each: revise(each) for each in copies}, all_the_rest, records)


async def amend(
    log: TurnLog,
    orgs: Collection[str],
    revisions: Mapping[str, Revise],
    also: Also | None = None,
    incoming: Sequence[Record] = (),
) -> None:
    """Change turns of `orgs`, by message id, with no other writer of those turns in between.

    An erased message is passed over, and content is dropped where capture is off. A revision may
    be called twice, and may give an erased record only from among `incoming`.
    """
    if not revisions:
        return
    written = None
    # A tombstone has no row to hold against a writer that is storing its turn for the first time.
    if not any(record.erased for record in incoming):
        with suppress(Collision):
            async with log.database.write_some_turns(orgs, revisions) as (connection, held):
                written = await _write(log, connection, orgs, revisions, held, also, incoming)
    if written is None:
        async with log.database.write_turns(orgs) as connection:
            written = await _write(log, connection, orgs, revisions, revisions, also, incoming)
    changes, has_webhooks = written
    if has_webhooks:
        log.webhooks_due.set()
    for old, new in changes:
        if new and new.row["settled"] and not (old and old.row["settled"]):
            _announce(log, new)


async def _write(
    log: TurnLog,
    connection: AsyncConnection,
    orgs: Collection[str],
    revisions: Mapping[str, Revise],
    held: Collection[str],
    also: Also | None,
    incoming: Sequence[Record],
) -> tuple[list[rows.Change], bool]:
    """Give the changes, and whether a webhook wants to hear of one."""
    settings = await organizations.enrol(connection, orgs)
    erased = set(await connection.scalars(_ERASED, {"ids": list(revisions)}))
    stored = await rows.load(connection, held, incoming) if held else {}
    wanted: list[tuple[Turn | None, Record]] = []
    erasures: list[Record] = []
    async for message_id, revise in paced(revisions.items()):
        old = stored.get(message_id)
        was = old.record if old else None
        record = None if message_id in erased else revise(was)
        if record and record.erased:
            erasures.append(record)
        elif record:
            if not (log.capture and settings[record.org].capture):
                record = await capture.without_content_off_loop(record, was)
            # The versions are looked at first, since comparing two large records takes long.
            if not was or record.version != was.version or record != was:
                wanted.append((old, record))
    changes = await _placed(log, connection, wanted)
    await rows.save(connection, changes)
    await bury(connection, erasures, stored)
    has_webhooks = await outbox.enqueue(log, connection, _events_of(log, changes))
    if also:
        await also(connection)
    return changes, has_webhooks


async def bury(
    connection: AsyncConnection, records: list[Record], stored: Mapping[str, Turn]
) -> None:
    """Inside `write_turns`, delete what is stored of these, and leave a tombstone for each (P4)."""
    if not records:
        return
    gone = [stored[record.message_id] for record in records if record.message_id in stored]
    await rows.save(connection, [(turn, None) for turn in gone])
    await bulk.insert_where_absent(connection, tombstones, map(_tombstone, records))


def _tombstone(record: Record) -> tuple[str | int, ...]:
    """Give a row of `tombstones`, in the order of its columns."""
    snapshot = record.snapshot
    address = (snapshot["conversation_id"], snapshot["request_id"])
    return (record.message_id, record.org, *address, snapshot["created_at"], now_ms())


async def _placed(
    log: TurnLog, connection: AsyncConnection, wanted: list[tuple[Turn | None, Record]]
) -> list[rows.Change]:
    now = now_ms()
    ids = await _free_ids(
        connection,
        {
            # A time far ahead, from a wrong clock, must not keep a turn from the sweeper.
            record.message_id: min(record.snapshot["created_at"], now + keys.HOUR_MS)
            for old, record in wanted
            if not old or old.row["created_at"] != record.snapshot["created_at"]
        },
    )
    changes: list[rows.Change] = []
    async for old, record in paced(wanted):
        if old:
            new = await old.revised(
                log.weak_score, record, log.own_prices, id=ids.get(record.message_id, old.id)
            )
            new = await documents.summarise_transcriptions(log, connection, old, new)
        else:
            new = await derive_off_loop(
                record, Placing(ids[record.message_id], now), log.weak_score, None, log.own_prices
            )
        changes.append((old, new))
    return changes


async def _free_ids(connection: AsyncConnection, created: Mapping[str, int]) -> dict[str, int]:
    asked = {message_id: keys.turn_id(message_id, at) for message_id, at in created.items()}
    given: dict[str, int] = {}
    taken: set[int] = set()
    while asked:
        taken.update(await connection.scalars(_TAKEN, {"ids": list(asked.values())}))
        for message_id, turn_id in list(asked.items()):
            if turn_id in taken:
                asked[message_id] += 1
            else:
                taken.add(turn_id)
                given[message_id] = asked.pop(message_id)
    return given


def _events_of(log: TurnLog, changes: list[rows.Change]) -> Iterator[events.Event]:
    for old, new in changes:
        if new and new.record.org in log.webhooks:
            yield from events.of_change(old, new)


def _announce(log: TurnLog, turn: Turn) -> None:
    for listener in log.on_settled:
        try:
            listener(turn)
        except Exception as error:
            # The turn is stored. Were this raised, the turns after it would never be announced.
            logger.error("A listener for settled turns failed", cause=type(error).__name__)
