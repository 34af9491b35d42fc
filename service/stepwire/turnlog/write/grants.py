"""The lasting side of actions (A1, A2): what was granted or withheld, whatever Redis forgets."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import NamedTuple

from sqlalchemy import bindparam, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from stepwire.protocol import ids
from stepwire.protocol.ports import StoredStatus
from stepwire.protocol.reducer import ActionStatus
from stepwire.turnlog.db import bulk
from stepwire.turnlog.db.database import Database
from stepwire.turnlog.db.shared_writes import SharedWrites
from stepwire.turnlog.db.tables import answers, rulings

_OF_MESSAGES = select(rulings).where(rulings.c.message_id.in_(bindparam("ids")))
_GRANTED = select(rulings.c.granted_key).where(rulings.c.granted_key.in_(bindparam("keys")))
_FINISH = update(rulings).filter_by(
    message_id=bindparam("message"),
    action_id=bindparam("action"),
    claim_id=bindparam("claim"),
    status="claimed",
)


class _Ruling(NamedTuple):
    """A row of `rulings`, in the order of its columns."""

    message_id: str
    action_id: str
    org: str
    status: str
    claim_id: str | None = None
    reason: str | None = None
    granted_key: str | None = None
    expires_at: int | None = None


@dataclass(slots=True)
class _Claim:
    granted: _Ruling
    # This finds room only if the grant was kept out by a key.
    key_used: _Ruling
    # If one of these keys was granted before, the grant is not tried.
    former_keys: Collection[str]
    # This is the status that the action has once the claim is written.
    outcome: StoredStatus = field(init=False)


@dataclass(frozen=True, slots=True)
class _Change:
    """What one caller wants for the actions of one message.

    The first status that is stored for an action stands. Unique keys decide every race.
    """

    message_id: str
    claim: _Claim | None = None
    withheld: Sequence[_Ruling] = ()
    # These are the values for `_FINISH`.
    result: Mapping[str, str] | None = None


class SqlGrants:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._changes: SharedWrites[_Change] = SharedWrites()

    async def claim(
        self,
        org: str,
        message_id: str,
        action_id: str,
        *,
        claim_id: str,
        key: str | None,
        expires_at: int,
        former_keys: Collection[str] = (),
    ) -> StoredStatus:
        action = (message_id, action_id, org)
        hashed = None if key is None else _granted_key(message_id, key)
        claim = _Claim(
            _Ruling(*action, "claimed", claim_id, granted_key=hashed, expires_at=expires_at),
            _Ruling(*action, "cancelled", reason="key_used"),
            [_granted_key(message_id, each) for each in former_keys],
        )
        await self._changes.run(_Change(message_id, claim), self._write)
        return claim.outcome

    async def withhold(
        self,
        org: str,
        message_id: str,
        statuses: Mapping[str, ActionStatus],
        reason: str | None = None,
    ) -> None:
        if statuses:
            withheld = [
                _Ruling(message_id, action_id, org, status, reason=reason)
                for action_id, status in statuses.items()
            ]
            await self._changes.run(_Change(message_id, withheld=withheld), self._write)

    async def finish(
        self, message_id: str, action_id: str, *, claim_id: str, status: ActionStatus
    ) -> None:
        result = {"message": message_id, "action": action_id, "claim": claim_id, "status": status}
        await self._changes.run(_Change(message_id, result=result), self._write)

    async def _write(self, changes: list[_Change]) -> None:
        """This takes a few statements, however many changes there are."""
        conversations = {ids.scope_of(change.message_id) for change in changes}
        claims = [change.claim for change in changes if change.claim]
        former = [key for claim in claims for key in claim.former_keys]
        results = [change.result for change in changes if change.result]
        async with self._database.write_holding("rulings", conversations) as connection:
            used = set(await connection.scalars(_GRANTED, {"keys": former})) if former else set()
            await bulk.insert_where_absent(connection, rulings, _rulings_to_try(changes, used))
            if results:
                await connection.execute(_FINISH, results)
            stored = await _statuses(connection, [claim.granted.message_id for claim in claims])
        for claim in claims:
            claim.outcome = stored[claim.granted.message_id][claim.granted.action_id]

    async def stored_statuses(
        self, message_ids: Collection[str]
    ) -> dict[str, dict[str, StoredStatus]]:
        async with self._database.read() as connection:
            found = await _statuses(connection, message_ids)
            query = select(answers).where(answers.c.message_id.in_(message_ids))
            for row in await connection.execute(query):
                stored_status = found.get(row.message_id, {}).get(row.action_id)
                if stored_status or row.confirmation is not None:
                    answer = (row.confirmation or "") + (row.note or "")
                    found.setdefault(row.message_id, {})[row.action_id] = replace(
                        stored_status or StoredStatus("confirmed"), answer=answer, digest=row.digest
                    )
        return found


def _rulings_to_try(changes: list[_Change], used_keys: set[str]) -> Iterator[_Ruling]:
    for change in changes:
        yield from change.withheld
        if claim := change.claim:
            if used_keys.isdisjoint(claim.former_keys):
                yield claim.granted
            yield claim.key_used


def _granted_key(message_id: str, key: str) -> str:
    """A key counts within its conversation.

    It is hashed, since it may name a person and its row outlives erasure (P4).
    """
    return sha256(f"{ids.scope_of(message_id)}{key}".encode()).hexdigest()


async def _statuses(
    connection: AsyncConnection, message_ids: Collection[str]
) -> dict[str, dict[str, StoredStatus]]:
    found: dict[str, dict[str, StoredStatus]] = {}
    if message_ids:
        for row in await connection.execute(_OF_MESSAGES, {"ids": list(message_ids)}):
            status = StoredStatus(row.status, row.claim_id, row.expires_at, row.reason)
            found.setdefault(row.message_id, {})[row.action_id] = status
    return found
