"""Asks Redis where something has happened, so that what is at rest need not be looked at."""

import secrets

from stepwire.live.redis import keys, scripts
from stepwire.live.redis.backend import Backend
from stepwire.protocol.errors import Refusal


class Changes:
    def __init__(self, backend: Backend) -> None:
        # This counts the times that Redis may have lost data.
        self.doubts = 0
        self._backend = backend
        self._mark = f"@{secrets.token_hex(6)}"
        self._asked_at = dict.fromkeys(backend.groups, 0)

    async def since_last(self, group: int) -> list[str] | None:
        """Give the scopes with a broadcast since the last call, or None if it may be any."""
        request = {"mark": self._mark, "since": self._asked_at[group]}
        is_first = not request["since"]
        try:
            self._asked_at[group], is_intact, channels = await self._backend.run(
                scripts.CHANGES, group, request, keys=keys.of_shards([group], "changed")
            )
        except Refusal:
            is_intact = is_first = False
        if not is_intact:
            self.doubts += not is_first
            return None
        # The marks of the processes are in the same set.
        return [keys.scope_of_channel(each) for each in channels.decode().split() if each[0] != "@"]
