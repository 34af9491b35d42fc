"""The live service as one object, with its background work."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

from stepwire.live.actions import Actions
from stepwire.live.inputs import Inputs
from stepwire.live.links.leases import Leases
from stepwire.live.outbox import RedisOutbox
from stepwire.live.pauses.continuations import Continuations
from stepwire.live.pauses.storing import Pauses
from stepwire.live.pending_spans import PendingSpans
from stepwire.live.read.hub import Hub
from stepwire.live.read.reader import MessageReader
from stepwire.live.redis import keys, scripts
from stepwire.live.redis.backend import Backend
from stepwire.live.redis.embedded_purge import ask_for_purge
from stepwire.live.redis.slices import due_members, run_each
from stepwire.live.relay import Relays
from stepwire.live.write.cancels import Cancels
from stepwire.live.write.compaction import Compactor
from stepwire.live.write.publisher import Publisher
from stepwire.live.write.restore import Restorer
from stepwire.live.write.writer import Writer
from stepwire.protocol import ids
from stepwire.protocol.errors import Refusal
from stepwire.protocol.ports import Archive, Grants, PauseLog
from stepwire.protocol.record import Record
from stepwire.runtime.settings import Settings
from stepwire.runtime.tasks import TICK, Tasks

_SWEEP_INTERVAL = TICK
_RECOUNT_INTERVAL = 2.0
_PAUSES_INTERVAL = 2.0
_LEASES_INTERVAL = 2.0
_SWEEP_LIMIT = 200


class Live:
    def __init__(
        self,
        redis_url: str,
        settings: Settings,
        archive: Archive,
        grants: Grants,
        pause_log: PauseLog,
    ) -> None:
        self.backend = Backend(redis_url, settings)
        self._private_data = None if settings.redis_url else settings.data_dir
        self.tasks = Tasks()
        self._restorer = Restorer(self.backend, archive, grants, settings.max_unsettled)
        self.writer = Writer(self.backend, self._restorer, self.tasks)
        self.reader = MessageReader(self.backend, self.writer, archive, self.tasks)
        self._pauses = Pauses(self.backend, self.writer, self.reader, grants, pause_log)
        self._cancels = Cancels(self.writer, grants, self._pauses.store)
        compactor = Compactor(self.backend, self.tasks)
        self.publisher = Publisher(
            self.writer, self._restorer, self._cancels, self._pauses.store, compactor, settings
        )
        self.relays = Relays(self.writer, self._restorer, self.publisher)
        self.actions = Actions(self.writer, grants, self._pauses.store)
        self.inputs = Inputs(self.writer, settings)
        self.spans = PendingSpans(self.backend, settings)
        self.hub = Hub(self.backend, self.reader, self.tasks, settings)
        self.outbox = RedisOutbox(self.backend, self.hub.changes)
        self.leases = Leases(self.backend)
        self.continuations = Continuations(self.writer, self.hub, self._pauses, grants, pause_log)

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Live"]:
        try:
            await self.backend.check_server()
            self.hub.start()
            for group in self.backend.groups:
                self.tasks.every(_SWEEP_INTERVAL, partial(self._sweep, group))
                self.tasks.every(_PAUSES_INTERVAL, partial(self._pauses.sweep_redis, group))
                self.tasks.every(_LEASES_INTERVAL, partial(self.leases.sweep, group))
            self.tasks.every(_PAUSES_INTERVAL, self._pauses.sweep_sql)
            self.tasks.every(_SWEEP_INTERVAL, self._cancels.retry)
            self.tasks.every(_RECOUNT_INTERVAL, self._restorer.recount)
            yield self
        finally:
            await self.tasks.close()
            await self.backend.close()

    async def erase(
        self, org: str, *, user_id: str | None = None, conversation_id: str | None = None
    ) -> list[Record]:
        """P4: erase in Redis a person's messages, a conversation's, or else the organisation's.

        They also go to the outbox, so their tombstones reach the turn log even if the caller fails.
        """
        await self.spans.erase(org, user_id, conversation_id)
        if conversation_id is not None:
            found = {key for _, key in await self.reader.positions(ids.scope(org, conversation_id))}
        else:
            hashes = self.backend.scan("sw1:*:msg_*")
            found = {key.decode().rpartition(":")[2] async for key in hashes}
        outcomes = {
            message_id: outcome
            for group, own in self.backend.by_group(found, ids.scope_of).items()
            for message_id, outcome in await run_each(
                self.backend, scripts.ERASE, group, own, keys.of_change, org=org, user_id=user_id
            )
        }
        if self._private_data:
            # Even if Redis had none of them, its file still has those that it once held.
            ask_for_purge(self._private_data)
        # A message that cannot be read is known to be the caller's only by its conversation.
        failures = [each for each in outcomes.values() if isinstance(each, Refusal)]
        if failures and conversation_id is not None:
            raise failures[0]
        erased = [message_id for message_id, outcome in outcomes.items() if outcome is True]
        records = await asyncio.gather(*(self.reader.record(org, key) for key in erased))
        return [record for record in records if record]

    async def announce_erased(self, records: Sequence[Record]) -> None:
        """P4: tell open pages of turns that were erased from the log after they had left Redis."""
        owners = {record.message_id: record.user_id or "" for record in records}
        for group, own in self.backend.by_group(owners, ids.scope_of).items():
            items = [{"id": message_id, "user_id": owners[message_id]} for message_id in own]
            await run_each(
                self.backend,
                scripts.ERASED_FROM_LOG,
                group,
                items,
                lambda item: keys.of_contents(item["id"]),
            )

    async def note_own_stop(self, message_id: str, user_id: str) -> None:
        """U1: have the message stopped at the moment at which it gets this `user_id`."""
        scope, request = ids.scope_of(message_id), {"id": message_id, "user_id": user_id}
        group, declared = self.backend.group_of(scope), keys.of_conversation(scope)
        await self.backend.run(scripts.OWN_STOP, group, request, keys=declared)

    async def _sweep(self, group: int) -> None:
        shards = self.backend.groups[group]
        request = {"first_shard": shards[0], "count": len(shards), "limit": _SWEEP_LIMIT}
        declared = keys.of_index(tuple(shards), "deadlines") + keys.of_shards(shards[:1], "sweeps")
        while True:
            grace_from, found = await self.backend.run(
                scripts.SWEEP_DUE, group, request, keys=declared
            )
            due = due_members(scripts.SWEEP_DUE, found)
            for message_id, swept in await run_each(
                self.backend, scripts.SWEEP, group, due, keys.of_change, grace_from=grace_from
            ):
                if isinstance(swept, dict):
                    self._cancels.store_later(swept["org"], message_id, swept["cancelled"])
            if len(due) < _SWEEP_LIMIT:
                return
