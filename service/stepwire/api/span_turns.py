"""The background work of O3: each trace that is due becomes a turn, or joins one."""

import asyncio
from collections.abc import Collection
from functools import partial

import structlog

from stepwire.live.encoding import present
from stepwire.live.publisher import envelope_job
from stepwire.live.service import Live
from stepwire.live.spans import PendingTrace
from stepwire.otel import ingest
from stepwire.protocol.envelopes import Envelope
from stepwire.protocol.errors import Refusal
from stepwire.protocol.genai import Reading
from stepwire.protocol.parsing import validate
from stepwire.protocol.record import Record
from stepwire.settings import Settings
from stepwire.turnlog.archive import SqlArchive
from stepwire.turnlog.filters import Filters
from stepwire.turnlog.log import TurnLog
from stepwire.turnlog.readers import Reader
from stepwire.turnlog.turns import list_turns

logger = structlog.get_logger()

_INTERVAL = 0.3
_BATCH = 50
_RETRY_SECONDS = 2
# One record that the turn log cannot store keeps the outbox old for good.
_OUTBOX_PATIENCE = 30
_MESSAGES_A_TRACE = 100


class SpanTurns:
    def __init__(self, live: Live, log: TurnLog, settings: Settings) -> None:
        self._live = live
        self._log = log
        self._settings = settings

    def start(self) -> None:
        for lane in self._live.backend.lanes:
            self._live.tasks.every(_INTERVAL, partial(self._work, lane))

    async def _work(self, lane: int) -> None:
        while traces := await self._live.spans.take(lane, _BATCH):
            lag = (await self._live.outbox.backlog()).age_seconds
            await asyncio.gather(*(self._attend(trace, lag) for trace in traces))

    async def _attend(self, trace: PendingTrace, outbox_lag: float) -> None:
        spans = self._live.spans
        # Only the turn log finds a message by its trace id. Were the message still in the outbox,
        # its spans would become a second turn.
        if trace.waited < min(outbox_lag, _OUTBOX_PATIENCE):
            return await spans.postpone(trace, _INTERVAL)
        try:
            await self._assemble(trace)
        except Exception as error:
            if isinstance(error, Refusal) and error.code in ("unavailable", "too_many"):
                return await spans.postpone(trace, _RETRY_SECONDS)
            cause = error.message if isinstance(error, Refusal) else type(error).__name__
            logger.error("A trace cannot become a turn", trace_id=trace.id, cause=cause)
            await spans.done(trace, ())
        return None

    async def _assemble(self, trace: PendingTrace) -> None:
        try:
            await self._publish(trace, trace.spans)
        except Refusal as refusal:
            if refusal.code not in ("too_large", "limit"):
                raise
            await self._publish(trace, [span.without_content() for span in trace.spans])

    async def _publish(self, trace: PendingTrace, spans: Collection[Reading]) -> None:
        settings, pending = self._settings, self._live.spans
        records = await self._messages(trace)
        patience = settings.idle_timeout - trace.silence
        plan = ingest.plan(trace.id, spans, records, settings, overdue=patience <= 0)
        if plan is None:
            return await pending.postpone(trace, patience)
        jobs = [
            envelope_job(trace.org, trace.key_name, validate(Envelope, envelope, settings))
            for envelope in plan.envelopes
        ]
        for job in jobs:
            job.request |= present(created_at=plan.created_at)
        for receipt in await self._live.publisher.publish(jobs):
            if isinstance(receipt, Refusal):
                raise receipt
        if plan.held:
            return await pending.postpone(trace, _RETRY_SECONDS)
        return await pending.done(trace, {j.id for j in jobs} | {r.message_id for r in records})

    async def _messages(self, trace: PendingTrace) -> list[Record]:
        """Those that the trace belongs to, as Redis has them if it does."""
        reader = Reader(trace.org, trace.key_name)
        page = await list_turns(self._log, reader, Filters(trace_id=trace.id), _MESSAGES_A_TRACE)
        wanted = ingest.candidates(trace.org, trace.id, trace.spans)
        wanted |= {*trace.message_ids, *(turn["message_id"] for turn in page.items)}
        live = await asyncio.gather(*(self._live.reader.record(trace.org, key) for key in wanted))
        found = {record.message_id: record for record in live if record}
        found |= await SqlArchive(self._log.database).find(wanted - found.keys())
        return [record for record in found.values() if record.org == trace.org]
