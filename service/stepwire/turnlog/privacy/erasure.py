"""Erasing a person, a conversation or an organisation (P4)."""

from collections.abc import Awaitable, Callable, Sequence

from sqlalchemy import delete, func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from stepwire.protocol.record import Record
from stepwire.turnlog.access import LogReader
from stepwire.turnlog.db import tables
from stepwire.turnlog.db.clock import now_ms
from stepwire.turnlog.log import TurnLog
from stepwire.turnlog.model.turn import Turn
from stepwire.turnlog.privacy import audit
from stepwire.turnlog.privacy.batches import BATCH, count_of, in_batches
from stepwire.turnlog.query import scan
from stepwire.turnlog.write import feedback, rows, store

# Erases the same messages in Redis, and gives their erased records.
EraseLive = Callable[[], Awaitable[Sequence[Record]]]
# Tells open pages that these turns, which only the log had, are erased.
Announce = Callable[[Sequence[Record]], Awaitable[None]]


async def erase(
    log: TurnLog,
    reader: LogReader,
    erase_live: EraseLive,
    *,
    user_id: str | None = None,
    conversation_id: str | None = None,
    announce: Announce | None = None,
) -> int:
    """Give the number of turns erased. With neither id, this erases the whole organisation.

    With both, it erases that person's turns in that conversation, which the person may ask for too
    (U4). It is safe to run again after it was cut short.
    """
    if conversation_id is None or user_id is None or reader.owner != user_id:
        reader.require_admin("erase")
    org, detail = reader.org, {}
    if conversation_id is not None:
        event, selection = "conversation.erase", scan.in_conversation(org, conversation_id, user_id)
        detail = {} if user_id is None else {"user_id": user_id}
    elif user_id is not None:
        event, selection = "user.erase", scan.tagged(org, "user_id", user_id)
    else:
        event, selection = "organization.erase", scan.tagged(org, "all")

    async def bury(connection: AsyncConnection, turns: dict[str, Turn]) -> None:
        await store.bury(connection, [turn.record for turn in turns.values()], turns)

    subject = conversation_id or user_id or org
    async with audit.attempt(log, reader, event, subject, **detail) as audited:
        started = now_ms()
        count = await _erase_in_redis(log, erase_live, started)
        count += await in_batches(log, org, selection, bury, announce)
        # A late write may meanwhile have brought a turn back into Redis from the log.
        await _erase_in_redis(log, erase_live, started)
        if user_id is not None and conversation_id is None:
            await _erase_feedback_by(log, org, user_id)
        if user_id is None and conversation_id is None:
            # The kept sums name no person, but they are the organisation's.
            async with log.database.write_turns([org]) as connection:
                await connection.execute(delete(tables.spend_ledger).filter_by(org=org, gone=True))
        await log.database.scrub()
        audited["erased"] = count
    return count


async def count_of_person(log: TurnLog, org: str, user_id: str) -> dict[str, int]:
    """Count the turns that erasing the person would take from the log, and the person's ratings."""
    rated = select(func.count()).select_from(tables.feedback).filter_by(org=org, user_id=user_id)
    async with log.database.read() as connection:
        ratings = await connection.scalar(rated) or 0
    return {"turns": await count_of(log, scan.tagged(org, "user_id", user_id)), "ratings": ratings}


async def _erase_in_redis(log: TurnLog, erase_live: EraseLive, started: int) -> int:
    """Give the number that had not been erased before `started`."""
    records, count = await erase_live(), 0
    # A drain may hold a copy from before, and only the tombstone stops it from storing that.
    for start in range(0, len(records), BATCH):
        batch = records[start : start + BATCH]
        by_id = {record.message_id: record for record in batch}
        async with log.database.read() as connection:
            portions = await rows.portions_of(connection, by_id)
        for portion in portions:
            await store.store(log, [by_id[message_id] for message_id in portion])
        new = select(func.count()).where(
            tables.tombstones.c.message_id.in_(by_id),
            tables.tombstones.c.erased_at >= started,
        )
        async with log.database.read() as connection:
            count += await connection.scalar(new) or 0
    return count


async def _erase_feedback_by(log: TurnLog, org: str, user_id: str) -> None:
    """Erase what the person said of other people's turns, and the webhook events of that."""
    theirs = {"org": org, "user_id": user_id}
    rated = select(tables.feedback.c.message_id).filter_by(**theirs).limit(BATCH)
    while True:
        async with log.database.write_turns([org]) as connection:
            message_ids = list(await connection.scalars(rated))
            if not message_ids:
                await connection.execute(delete(tables.webhook_deliveries).filter_by(**theirs))
                return
            message_ids = (await rows.portions_of(connection, message_ids))[0]
            among = tables.feedback.c.message_id.in_(message_ids)
            await connection.execute(delete(tables.feedback).filter_by(**theirs).where(among))
            await feedback.recount(log, connection, message_ids)
