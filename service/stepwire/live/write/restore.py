"""Decides what becomes of a job whose message Redis does not have."""

import asyncio
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from stepwire.live.read.frames import encode_in_steps
from stepwire.live.redis.backend import Backend
from stepwire.live.redis.batcher import is_outage
from stepwire.live.stats.totals import count_unsettled
from stepwire.live.write import encoding
from stepwire.live.write.delta_jobs import without_row
from stepwire.live.write.job import Job
from stepwire.protocol.errors import Refusal
from stepwire.protocol.ports import Archive, Grants, StoredStatus
from stepwire.protocol.record import Record
from stepwire.protocol.reducer import TERMINAL
from stepwire.runtime.pacing import paced, run_steps

# A publish may wait this many seconds for a read from SQL.
SQL_PATIENCE = 0.5
_MOST_MET = 4096


@dataclass(frozen=True, slots=True)
class Found:
    # It is None if the turn log did not answer.
    records: Mapping[str, Record] | None
    stored_statuses: Mapping[str, Mapping[str, StoredStatus]]
    # This is each record's snapshot as JSON. Encoding a large one at once would hold up others.
    snapshots: Mapping[str, bytes]


class Restorer:
    def __init__(
        self, backend: Backend, archive: Archive, grants: Grants, max_unsettled: int
    ) -> None:
        self._backend = backend
        self._archive = archive
        self._grants = grants
        self._max_unsettled = max_unsettled
        # For each organisation this is the last count, plus what this process has created since.
        self._unsettled: Counter[str] = Counter()
        # Redis probably has these messages, since this process has lately sent a job for each.
        self._met: set[str] = set()

    async def recount(self) -> None:
        self._unsettled = await count_unsettled(self._backend)

    def has_room(self, org: str) -> bool:
        return self._unsettled[org] < self._max_unsettled

    def count_created(self, org: str) -> None:
        self._unsettled[org] += 1

    async def stored_statuses(
        self, message_ids: Collection[str]
    ) -> Mapping[str, Mapping[str, StoredStatus]]:
        """If SQL is slow, this gives nothing. That is safe, since every claim asks SQL again."""
        if message_ids:
            with suppress(Refusal, TimeoutError):
                async with asyncio.timeout(SQL_PATIENCE):
                    return await self._grants.stored_statuses(message_ids)
        return {}

    def ready_to_create(self, job: Job) -> Job | None:
        """Give a copy of the job that creates its message, if that needs no waiting.

        That saves a new message two round trips. If Redis has the message, the copy does what the
        job does. The count is then one too high, until a recount that comes before any refusal.
        """
        if job.id in self._met:
            return None
        if len(self._met) >= _MOST_MET:
            self._met.clear()
        self._met.add(job.id)
        may_create = job.op in ("append", "open") and not job.relay and self.has_room(job.org)
        if not (job.new_message and may_create and self._archive.surely_lacks(job.id)):
            return None
        self.count_created(job.org)
        return replace(without_row(job), create=encoding.encode_new(job.new_message, job.producer))

    async def look_up(self, jobs: Collection[Job]) -> Found:
        """Ask the turn log for the messages of these jobs, of which no two share one."""
        wanted = Counter(job.org for job in jobs)
        if any(self._unsettled[org] + more > self._max_unsettled for org, more in wanted.items()):
            await self.recount()
        try:
            records = await self._archive.find([job.id for job in jobs], SQL_PATIENCE)
        except (Refusal, TimeoutError) as error:
            if not is_outage(error):
                raise
            return Found(None, {}, {})
        with_actions = [key for key, record in records.items() if record.snapshot["actions"]]
        snapshots = {
            key: await run_steps(encode_in_steps(record.snapshot))
            async for key, record in paced(records.items())
        }
        return Found(records, await self.stored_statuses(with_actions), snapshots)

    def prepare(self, job: Job, found: Found) -> Job | str:
        """Give a copy of the job that restores or creates its message, or why it is refused."""
        if record := found.records.get(job.id) if found.records else None:
            return _brought_back(job, record, found)
        if job.new_message is None:
            return "unavailable" if found.records is None else "not_found"
        # A cancelled message is settled at once, so it needs no room. A continuation is owed (C3).
        if job.op not in ("cancel", "resume"):
            if not self.has_room(job.org):
                return "max_unsettled"
            self.count_created(job.org)
        return replace(job, create=encoding.encode_new(job.new_message, job.producer))


def _brought_back(job: Job, record: Record, found: Found) -> Job | str:
    if record.org != job.org:
        return "not_found"
    if record.erased:
        return "erased"
    is_of_pause = record.snapshot["paused"] or record.snapshot["resumes"]
    if job.op == "replace" and record.snapshot["settled"] and not is_of_pause:
        return "no_action"
    if record.snapshot["state"] in TERMINAL:
        # W1: a finished request stays finished.
        stored_statuses, snapshot = found.stored_statuses.get(job.id, {}), found.snapshots[job.id]
        return replace(job, restore=encoding.encode_restore(record, stored_statuses, snapshot))
    if job.op in ("action", "pause", "touch"):
        return "no_action"
    return replace(job, create=encoding.encode_fresh_start(record, job.new_message or {}))
