"""The Redis side of the turn log's outbox (L1). It is an `Outbox` of protocol.ports."""

import random
import secrets
from collections.abc import Collection, Sequence
from typing import Any

import structlog

from stepwire.live.read.changes import Changes
from stepwire.live.read.decoding import decode_record, size_of
from stepwire.live.redis import keys, scripts
from stepwire.live.redis.backend import Backend, of_those_that_answer
from stepwire.live.redis.slices import find_due, run_each, run_slice
from stepwire.live.stats.totals import read_totals
from stepwire.protocol import ids
from stepwire.protocol.limits import MIB
from stepwire.protocol.ports import Backlog
from stepwire.protocol.record import Record
from stepwire.runtime.pacing import Pace, run_steps

logger = structlog.get_logger()

_LEASE_MS = 5000
_WATCH_LEASE_MS = 7000
_MOST_BYTES = 16 * MIB


class RedisOutbox:
    def __init__(self, backend: Backend, changes: Changes) -> None:
        self._backend = backend
        self._changes = changes
        self._process = secrets.token_hex(6)
        # Each search goes on where the last one ended, so that a backlog serves the shards in turn.
        self._next_shard = random.randrange(ids.SHARDS)

    async def take(self, limit: int) -> list[Record]:
        """Take an equal share from each group, and the rest of the limit from those with more."""
        records: list[Record] = []
        groups = list(self._backend.groups)
        while groups and (left := limit - len(records)):
            groups = random.sample(groups, min(len(groups), left))
            share = left // len(groups)
            answers = await of_those_that_answer(self._take(group, share) for group in groups)
            groups = [group for group, taken, missed in answers if len(taken) + missed == share]
            records += [record for _, taken, _ in answers for record in taken]
        return records

    async def _take(self, group: int, limit: int) -> tuple[int, list[Record], int]:
        """Also count the messages that another process took first, or that Redis has lost."""
        groups = self._backend.groups
        due = await find_due(self._backend, group, "outbox:due", limit, self._next_shard)
        if due:
            self._next_shard = ids.shard_of(ids.scope_of(due[-1])) + 1
        records: list[Record] = []
        pace, room, missed = Pace(), _MOST_BYTES // len(groups), 0
        while due and room > 0:
            taken = await run_slice(
                self._backend, scripts.OUTBOX_TAKE, group, due, _keys_to_take, lease=_LEASE_MS
            )
            del due[: len(taken)]
            for message_id, contents in taken:
                if not isinstance(contents, list):
                    missed += not contents
                    continue
                room -= size_of(contents)
                try:
                    records.append(await run_steps(decode_record(message_id, contents)))
                except Exception:
                    logger.exception(
                        "A message in the outbox cannot be read", message_id=message_id
                    )
                await pace.rest()
        return group, records, missed

    async def ack(self, records: Sequence[Record]) -> None:
        groups = self._backend.by_group(records, lambda record: ids.scope_of(record.message_id))
        await of_those_that_answer(self._ack(group, own) for group, own in groups.items())

    async def _ack(self, group: int, records: Sequence[Record]) -> None:
        stored: list[dict[str, Any]] = [
            {"id": r.message_id, "history": r.history, "version": r.version} for r in records
        ]
        await run_each(
            self._backend, scripts.OUTBOX_ACK, group, stored, lambda each: _keys_to_take(each["id"])
        )

    async def abandoned(self, message_ids: Collection[str]) -> set[str]:
        """A message on a node that is away is not known to be abandoned."""
        calls = (
            run_each(self._backend, scripts.OUTBOX_ABANDONED, group, own, _keys_to_look)
            for group, own in self._backend.by_group(message_ids, ids.scope_of).items()
        )
        answers = await of_those_that_answer(calls)
        return {message_id for each in answers for message_id, answer in each if answer == 1}

    async def keep_watch(self) -> int | None:
        request = {"process": self._process, "lease": _WATCH_LEASE_MS}
        declared = keys.of_shards([0], "watch")
        has_watch = await self._backend.run(scripts.OUTBOX_WATCH, 0, request, keys=declared)
        return self._changes.doubts if has_watch else None

    async def backlog(self) -> Backlog:
        return (await read_totals(self._backend)).outbox


def _keys_to_take(message_id: str) -> keys.Keys:
    indexes = keys.of_scope(ids.scope_of(message_id), "outbox", "outbox:due", "deadlines")
    return keys.of_contents(message_id) + indexes


def _keys_to_look(message_id: str) -> keys.Keys:
    scope = ids.scope_of(message_id)
    return keys.of_scope(scope, message_id, f"conversation:{scope}:unsettled", "outbox")
