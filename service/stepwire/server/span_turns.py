"""The background work of O3: each trace that is due becomes a turn, or joins one."""

import asyncio
from collections.abc import Collection, Sequence
from functools import partial

import structlog

from stepwire.api.envelope_reading import read_envelope
from stepwire.live.pending_spans import PendingTrace
from stepwire.live.service import Live
from stepwire.live.write.envelope_jobs import envelope_job
from stepwire.otel import ingest
from stepwire.protocol.envelopes import Envelope
from stepwire.protocol.errors import Refusal
from stepwire.protocol.genai.mapping import SpanFacts
from stepwire.protocol.record import Record
from stepwire.runtime.pacing import Pace, off_loop, paced
from stepwire.runtime.settings import Settings
from stepwire.runtime.tasks import TICK
from stepwire.turnlog.log import TurnLog
from stepwire.turnlog.query.archive import SqlArchive
from stepwire.turnlog.query.by_trace import messages_by_trace

logger = structlog.get_logger()

_BATCH = 100
_READ_AT_ONCE = 200
_RETRY_SECONDS = 2
# One record that the turn log cannot store keeps the outbox old for good.
_OUTBOX_PATIENCE = 30


def _size(trace: PendingTrace, records: Sequence[Record] = ()) -> int:
    """Estimate the work of planning, in the bytes that `off_loop` counts."""
    return 200 * (len(trace.spans) + sum(len(record.private) + 1 for record in records))


class SpanTurns:
    def __init__(self, live: Live, log: TurnLog, settings: Settings) -> None:
        self._live = live
        self._log = log
        self._settings = settings

    def start(self) -> None:
        for group in self._live.backend.groups:
            self._live.tasks.every(TICK, partial(self._work, group))

    async def _work(self, group: int) -> None:
        pending = self._live.spans
        while traces := await pending.take(group, _BATCH):
            # Only the turn log finds a message by its trace id. Were the message still in the
            # outbox, its spans would become a second turn.
            lag = min((await self._live.outbox.backlog()).age_seconds, _OUTBOX_PATIENCE)
            ready = [trace for trace in traces if trace.waited >= lag]
            early = (pending.postpone(trace, TICK) for trace in traces if trace.waited < lag)
            await asyncio.gather(*early)
            try:
                messages = await self._messages(ready) if ready else []
            except Refusal:
                await asyncio.gather(*(pending.postpone(t, _RETRY_SECONDS) for t in ready))
                return
            await asyncio.gather(*map(partial(self._attend, Pace()), ready, messages))

    async def _messages(self, traces: Sequence[PendingTrace]) -> list[list[Record]]:
        """For each trace, those that it belongs to: as Redis has them, if it does."""
        database = self._log.database
        tagged = await messages_by_trace(database, [(trace.org, trace.id) for trace in traces])
        wanted = [
            await off_loop(_size(trace), ingest.candidates, trace.org, trace.id, trace.spans)
            | {*trace.message_ids, *tagged.get((trace.org, trace.id), ())}
            async for trace in paced(traces)
        ]
        asked = {(t.org, key) for t, own in zip(traces, wanted, strict=True) for key in own}
        records: list[Record] = []
        unread = list(asked)
        for start in range(0, len(unread), _READ_AT_ONCE):
            reads = (self._live.reader.record(*e) for e in unread[start : start + _READ_AT_ONCE])
            records += filter(None, await asyncio.gather(*reads))
        gone = asked - {(record.org, record.message_id) for record in records}
        logged = await SqlArchive(database).find({key for _, key in gone})
        found = {(r.org, r.message_id): r for r in (*logged.values(), *records)}
        return [
            [found[trace.org, key] for key in own if (trace.org, key) in found]
            for trace, own in zip(traces, wanted, strict=True)
        ]

    async def _attend(self, pace: Pace, trace: PendingTrace, records: Sequence[Record]) -> None:
        # The traces of a batch share one pace, or each would begin with a slice of its own.
        await pace.rest()
        try:
            await self._assemble(trace, records)
        except Exception as error:
            if isinstance(error, Refusal) and error.code in ("unavailable", "too_many"):
                await self._live.spans.postpone(trace, _RETRY_SECONDS)
                return
            cause = error.message if isinstance(error, Refusal) else type(error).__name__
            logger.error("A trace cannot become a turn", trace_id=trace.id, cause=cause)
            await self._live.spans.done(trace, ())

    async def _assemble(self, trace: PendingTrace, records: Sequence[Record]) -> None:
        try:
            await self._publish(trace, trace.spans, records)
        except Refusal as refusal:
            if refusal.code not in ("too_large", "limit"):
                raise
            # Some envelopes may have gone through, so the records are read again.
            [records] = await self._messages([trace])
            bare = [span.without_content() async for span in paced(trace.spans)]
            await self._publish(trace, bare, records)

    async def _publish(
        self, trace: PendingTrace, spans: Collection[SpanFacts], records: Sequence[Record]
    ) -> None:
        settings, pending = self._settings, self._live.spans
        patience = settings.idle_timeout - trace.silence
        make_plan = partial(ingest.plan, trace.id, spans, records, settings, overdue=patience <= 0)
        plan = await off_loop(_size(trace, records), make_plan)
        if plan is None:
            return await pending.postpone(trace, patience)
        jobs = []
        async for given in paced(plan.envelopes):
            envelope, pieces = await read_envelope(Envelope, given, settings)
            jobs.append(
                envelope_job(
                    trace.org, trace.key_name, envelope, pieces, created_at=plan.created_at
                )
            )
        for receipt in await self._live.publisher.publish(jobs):
            if isinstance(receipt, Refusal):
                raise receipt
        if plan.held:
            return await pending.postpone(trace, _RETRY_SECONDS)
        return await pending.done(trace, {j.id for j in jobs} | {r.message_id for r in records})
