"""Brings every revocation to this process, and ends the streams that it concerns (U5)."""

from contextlib import suppress

from stepwire.api.streaming.open_streams import OpenStreams
from stepwire.protocol.errors import Refusal
from stepwire.runtime.tasks import TICK, Tasks
from stepwire.turnlog.privacy.revocations import Revocations

_INTERVAL = 4 * TICK


async def watch_revocations(
    revocations: Revocations, open_streams: OpenStreams, tasks: Tasks
) -> None:
    """Streams end one round after their tokens, so an erased person's page first empties (U4)."""
    seen = applied = 0

    async def look() -> None:
        nonlocal seen, applied
        if applied != seen:
            applied = seen
            await open_streams.end_revoked()
        try:
            await revocations.refresh()
        finally:
            seen = revocations.position

    with suppress(Refusal):
        await look()
    tasks.every(_INTERVAL, look)
