"""The lasting side of answers and pauses (Q3, C2 to C7). It is a `PauseLog` of protocol.ports.

These rows are written only together with their turn, by the one writer that holds it. So erasure
and retention find them all, and a pause cannot get a continuation while it is being ended.
"""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import ColumnElement, exists, insert, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from stepwire.protocol import ids
from stepwire.protocol.ports import Answer, Continuation, Pause
from stepwire.protocol.record import Record
from stepwire.protocol.reducer import OPEN_ACTION, TERMINAL, Snapshot
from stepwire.turnlog.db import keys, tables
from stepwire.turnlog.db.clock import now_ms
from stepwire.turnlog.db.tables import continuations, pauses, turns
from stepwire.turnlog.log import TurnLog
from stepwire.turnlog.write import claims, store

# Whoever changes a pause does what follows from that. After this long, any node checks.
_SOON_MS = 2000
_LEASE_MS = 10_000
# Redis may lose a checkpoint before SQL has it. Its producer had no 202 then, and gets this long
# to send it again.
_CHECKPOINT_PATIENCE_MS = 10 * 60 * 1000
_ANY_DUE = "SELECT 1 FROM pauses WHERE due_at <= ? LIMIT 1"


class SqlPauses:
    def __init__(self, log: TurnLog) -> None:
        self._log = log
        self._database = log.database

    async def save(
        self, record: Record, answers: Mapping[str, Answer], checkpoint: str | None
    ) -> Pause | None:
        pause: Pause | None = None

        async def save_the_rest(connection: AsyncConnection) -> None:
            nonlocal pause
            if not await _is_logged(connection, record.message_id):
                return  # It has been erased.
            await self._save_answers(connection, record.message_id, answers)
            if record.snapshot["paused"]:
                pause = await _save_pause(connection, record, checkpoint)
            elif record.snapshot["state"] in TERMINAL:
                # Redis may have paused a second run of a request that had ended otherwise.
                await _change_pause(connection, record.message_id, due_at=None)

        await store.store(self._log, [record], save_the_rest)
        return pause

    async def due(self, limit: int) -> list[tuple[str, str]]:
        # At the start, asking before the migration has run would log an outage.
        if not self._database.is_ready:
            return []
        now = now_ms()
        if self._database.surely_finds_nothing(_ANY_DUE, now):
            return []
        is_due = pauses.c.due_at <= now
        query = select(pauses.c.org, pauses.c.message_id).where(is_due).order_by(pauses.c.due_at)
        async with self._database.read() as connection:
            found = (await connection.execute(query.limit(limit))).all()
        if not found:
            return []
        lease = update(pauses).where(is_due, pauses.c.message_id.in_([row[1] for row in found]))
        lease = lease.values(due_at=now + _LEASE_MS)
        async with self._database.write_turns({row.org for row in found}) as connection:
            leased = await connection.execute(lease.returning(pauses.c.org, pauses.c.message_id))
            return [(row.org, row.message_id) for row in leased]

    async def claim(
        self, org: str, key_name: str, producer: str, agent: str | None, message_id: str | None
    ) -> Continuation | None:
        claim = claims.Claim(self._database, org, key_name, producer, agent)
        return await (claim.named(message_id) if message_id else claim.oldest())

    async def checkpoint(self, message_id: str) -> str | None:
        async with self._database.read() as connection:
            query = select(pauses.c.checkpoint).filter_by(message_id=message_id)
            checkpoint: str | None = await connection.scalar(query)
            return checkpoint

    async def close(self, message_id: str) -> None:
        await claims.close(self._database, [message_id])

    async def retry(self, failed: Snapshot, org: str) -> str | None:
        query = (
            select(continuations, pauses.c.why_over)
            .join_from(continuations, pauses, pauses.c.message_id == continuations.c.resumes)
            .where(continuations.c.message_id == failed["message_id"], pauses.c.org == org)
        )
        async with self._database.write_turns([org]) as connection:
            row = (await connection.execute(query)).first()
            if row is None:
                return None
            following = select(continuations.c.message_id).filter_by(
                resumes=row.resumes, attempt=row.attempt + 1
            )
            known: str | None = await connection.scalar(following)
            if known or row.why_over:
                return known
            await _withdraw_continuations(connection, row.resumes)
            same = {name: row._mapping[name] for name in ("key_name", "paused_by", "agent")}
            added = await _add_continuation(
                connection, org, failed["conversation_id"], row.resumes, row.attempt + 1, same
            )
            await _change_pause(connection, row.resumes, due_at=now_ms() + _SOON_MS)
            return added.message_id

    async def _save_answers(
        self, connection: AsyncConnection, message_id: str, answers: Mapping[str, Answer]
    ) -> None:
        if not answers:
            return
        found = await connection.execute(select(tables.answers).filter_by(message_id=message_id))
        stored = {row.action_id: Answer(row.digest, row.confirmation, row.note) for row in found}
        for action_id, answer in answers.items():
            first = stored.get(action_id)
            kept = _merged(first, answer) if first and first.digest == answer.digest else answer
            if kept != first:
                row = {"message_id": message_id, "action_id": action_id} | kept._asdict()
                await connection.execute(self._database.upsert(tables.answers), row)


def is_in_open_pause(at_ms: int) -> ColumnElement[bool]:
    """C2: select the turns of every chain that still waits, or that went on within the last day.

    The day leaves time to claim a continuation, and to try a failed one again.
    """
    link = pauses.alias("link")
    is_open = link.c.due_at.is_not(None) | (link.c.continued_at > at_ms - keys.DAY_MS)
    same_chain = link.c.first_id == pauses.c.first_id
    return exists().where(pauses.c.message_id == turns.c.message_id, same_chain, is_open)


def _merged(first: Answer, later: Answer) -> Answer:
    """Q3: the first answer stands. A person may still deny what they confirmed, with a note."""
    confirmation = later.confirmation if first.confirmation is None else first.confirmation
    return Answer(first.digest, confirmation, first.note or later.note)


async def _save_pause(connection: AsyncConnection, record: Record, checkpoint: str | None) -> Pause:
    """`record` may be older than the one that was stored last, so a pause only moves forward."""
    message_id, snapshot = record.message_id, record.snapshot
    over, has_checkpoint = await _stored_or_new(connection, record)
    changes: dict[str, Any] = {}
    is_lost = not has_checkpoint and checkpoint is None
    give_up_at = (snapshot["ended_at"] or 0) + _CHECKPOINT_PATIENCE_MS
    lost = "lost" if is_lost and now_ms() >= give_up_at else None
    if not over and (over := record.options.get("pause_over", lost)):
        changes = {"why_over": over, "checkpoint": None, "continued_at": None}
        await _withdraw_continuations(connection, message_id)
    elif not over and not has_checkpoint and checkpoint is not None:
        changes, has_checkpoint = {"checkpoint": checkpoint}, True

    latest = await _latest_continuation(connection, message_id)
    waits = any(action["status"] == "proposed" for action in snapshot["actions"])
    if has_checkpoint and not (latest or over or waits):
        paused_by = record.options["paused_by"]
        whose = {
            "key_name": record.key_name or paused_by,
            "paused_by": paused_by,
            "agent": record.options.get("agent"),
        }
        latest = await _add_continuation(
            connection, record.org, snapshot["conversation_id"], message_id, 1, whose
        )
    is_unannounced = latest is not None and not await _is_logged(connection, latest.message_id)

    # Redis ends an action when it expires. SQL has the same time, in case Redis has lost it.
    looks = [each["expires_at"] for each in snapshot["actions"] if each["status"] in OPEN_ACTION]
    looks += [0] if is_unannounced else []
    looks += [give_up_at] if is_lost and not over else []
    due_at = max(min(looks), now_ms()) + _SOON_MS if looks else None
    await _change_pause(connection, message_id, due_at=due_at, **changes)
    return Pause(over, latest, is_unannounced)


async def _stored_or_new(connection: AsyncConnection, record: Record) -> tuple[str | None, bool]:
    """Make sure that the pause has its row. Say why it is over, and whether it has a checkpoint."""
    query = select(pauses.c.why_over, pauses.c.checkpoint.is_not(None))
    stored = await connection.execute(query.where(pauses.c.message_id == record.message_id))
    if row := stored.first():
        return row[0], bool(row[1])
    first_id = record.first_message_id
    new = {"message_id": record.message_id, "org": record.org, "first_id": first_id}
    await connection.execute(insert(pauses), new)
    return None, False


async def _latest_continuation(connection: AsyncConnection, paused_id: str) -> Continuation | None:
    query = select(*claims.COLUMNS).filter_by(resumes=paused_id)
    row = (
        await connection.execute(query.order_by(continuations.c.attempt.desc()).limit(1))
    ).first()
    return Continuation(*row) if row else None


async def _add_continuation(
    connection: AsyncConnection,
    org: str,
    conversation_id: str,
    paused_id: str,
    attempt: int,
    whose: Mapping[str, str | None],
) -> Continuation:
    request_id = ids.continuation_request_id(paused_id, attempt)
    added = Continuation(ids.message_id(org, conversation_id, request_id), paused_id, attempt, None)
    row = {**added._asdict(), **whose, "org": org, "offered_at": now_ms()}
    await connection.execute(insert(continuations), row)
    await _change_pause(connection, paused_id, continued_at=row["offered_at"])
    return added


async def _withdraw_continuations(connection: AsyncConnection, paused_id: str) -> None:
    of_pause = update(continuations).filter_by(resumes=paused_id)
    await connection.execute(of_pause.values(offered_at=None))


async def _change_pause(connection: AsyncConnection, message_id: str, **values: Any) -> None:
    await connection.execute(update(pauses).filter_by(message_id=message_id).values(**values))


async def _is_logged(connection: AsyncConnection, message_id: str) -> bool:
    return await connection.scalar(select(turns.c.id).filter_by(message_id=message_id)) is not None
