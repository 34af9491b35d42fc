"""The turn log's background work. Every process does all of it, and may race with the others."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import structlog
from prometheus_client import Counter, Gauge

from stepwire.protocol.errors import Refusal
from stepwire.protocol.ports import Outbox
from stepwire.runtime.settings import Settings, StartError
from stepwire.runtime.tasks import TICK
from stepwire.runtime.webhooks import Webhook
from stepwire.turnlog.db import engines
from stepwire.turnlog.db.clock import now_ms
from stepwire.turnlog.db.database import Database
from stepwire.turnlog.db.faults import Outage, Trouble
from stepwire.turnlog.log import TurnLog
from stepwire.turnlog.pricing import prices
from stepwire.turnlog.privacy import retention
from stepwire.turnlog.webhooks.delivery import delivering
from stepwire.turnlog.write import drain
from stepwire.turnlog.write.abandoned import AbandonedTurns
from stepwire.turnlog.write.reindex import EarlierEditions

logger = structlog.get_logger()

DATABASE_UP = Gauge(
    "stepwire_database_up",
    "1 if the turn log's database answers and is migrated.",
    multiprocess_mode="livemin",
)
STORED = Counter("stepwire_outbox_stored", "Records that went from the outbox to the turn log.")
REFUSED = Counter("stepwire_outbox_refused", "Tries at records that the turn log cannot store.")

_GATHER_SECONDS = 1.5 * TICK
_CHECK_SECONDS = 2.0
_MIGRATE_AGAIN_SECONDS = 60.0
_LOST_SECONDS = 4.0
_RETENTION_SECONDS = 60.0
_EDITIONS_SECONDS = 30.0
_START_SECONDS = 20.0
_STOP_SECONDS = 2.0

# Repeats the work at this interval, in seconds.
Every = Callable[[float, Callable[[], Awaitable[object]]], None]


@asynccontextmanager
async def turn_log(settings: Settings) -> AsyncIterator[TurnLog]:
    """The log connects when it is first used. A URL that cannot work raises `StartError`."""
    database = Database(engines.database_url(settings))
    try:
        yield TurnLog(
            database,
            capture=settings.capture,
            group_reach=settings.group_reach,
            weak_score=settings.weak_score,
            own_prices=settings.prices,
            audit_retention_days=settings.audit_retention_days,
            webhooks=_webhooks_by_org(settings),
        )
    finally:
        await database.close()


def _webhooks_by_org(settings: Settings) -> dict[str, list[Webhook]]:
    by_org: dict[str, list[Webhook]] = {}
    for webhook in settings.webhooks:
        by_org.setdefault(webhook.org, []).append(webhook)
    # This is no error, since the keys can change while the service runs.
    known = {key.org for key in settings.keys} or {"default"}
    for org in sorted(by_org.keys() - known):
        logger.warning(
            "A webhook gets no events, because no caller is of its organisation",
            org=org,
            cure='Give it the org of a key, or "default" in open mode.',
        )
    return by_org


class BackgroundWork:
    def __init__(self, log: TurnLog, outbox: Outbox, settings: Settings) -> None:
        self._log = log
        self._outbox = outbox
        self._auto_migrate = settings.auto_migrate
        self._lost = AbandonedTurns(log, outbox, settings.idle_timeout)
        self._checked = asyncio.Event()
        self._last_failure: str | None = None
        # When to try again a migration that failed, if the log works without it.
        self._migrate_at: float | None = None
        self._draining = asyncio.Lock()

    @asynccontextmanager
    async def running(self, every: Every) -> AsyncIterator[None]:
        """The service starts and stops whatever the database does (L1), but not on a bad URL."""
        prices.load()
        every(_CHECK_SECONDS, self._check)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._checked.wait(), _START_SECONDS)
        if (outage := self._log.database.outage) and outage.trouble is Trouble.BAD_URL:
            raise StartError(outage.cause)
        every(TICK, self._drain_and_rest)
        every(_LOST_SECONDS, lambda: self._lost.watch(now_ms()))
        every(_RETENTION_SECONDS, lambda: retention.sweep(self._log, now_ms()))
        every(_EDITIONS_SECONDS, EarlierEditions(self._log).sweep)
        async with delivering(self._log):
            yield
            # A back-up or an export after a clean stop must have the last turns too.
            with suppress(Refusal, TimeoutError):
                await asyncio.wait_for(self._drain(), _STOP_SECONDS)

    async def _check(self) -> None:
        database = self._log.database
        try:
            is_due = self._migrate_at is not None and time.monotonic() >= self._migrate_at
            if self._auto_migrate and (is_due or not database.is_ready):
                await self._migrate()
            await database.require_ready()
        finally:
            DATABASE_UP.set(database.is_ready)
            self._checked.set()

    async def _migrate(self) -> None:
        try:
            if await self._log.database.migrate():
                logger.info("The database is migrated")
            self._last_failure = self._migrate_at = None
        except Outage as outage:
            if outage.cause != self._last_failure:
                cure = outage.trouble.cure
                logger.warning("The database cannot be migrated yet", cause=outage.cause, cure=cure)
            self._last_failure = outage.cause
            self._migrate_at = time.monotonic() + _MIGRATE_AGAIN_SECONDS

    async def _drain_and_rest(self) -> None:
        """A transaction costs as much as seven turns do, so a few of them gather longer."""
        if 1 < await self._drain() < drain.BATCH // 2:
            await asyncio.sleep(_GATHER_SECONDS)

    async def _drain(self) -> int:
        stored = 0
        async with self._draining:
            # Records that were taken only to fail would be held back for their whole lease.
            while self._log.database.is_ready:
                drained = await drain.drain(self._log, self._outbox)
                STORED.inc(drained.stored)
                REFUSED.inc(drained.refused)
                stored += drained.stored
                if drained.stored + drained.refused < drain.BATCH:
                    break
        return stored
