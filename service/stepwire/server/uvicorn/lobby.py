"""What a peer may hold before its request is whole: time, memory and a file descriptor.

uvicorn limits none of these, and a peer needs no key to use them up. When memory or descriptors
run short, whoever has waited longest goes. So a caller that is quick always gets in.
"""

import asyncio
import resource
import time
from collections import OrderedDict
from collections.abc import Sized
from typing import Protocol

from stepwire.api.streaming.open_streams import shutting_down
from stepwire.protocol.errors import Refusal
from stepwire.protocol.limits import MIB, past_limit
from stepwire.runtime.settings import Settings

# Unfinished requests may hold as much memory as this many bodies of the largest size.
_BODIES = 32


def reserved_files() -> int:
    """These descriptors are kept for Redis, SQL, and the requests being accepted or answered."""
    return min(256, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4)


class Waiting(Protocol):
    """This is what the lobby needs of a connection."""

    def is_between_requests(self) -> bool: ...

    def dismiss(self, why: Refusal) -> None:
        """Close the connection. It is told why, if it is owed a reply."""


class Lobby:
    """The lobby holds the connections of this process that the service is waiting for."""

    def __init__(self, settings: Settings, open_streams: Sized) -> None:
        self._open_streams = open_streams
        self._request_timeout = settings.request_timeout
        self._keep_alive = settings.keep_alive
        self._bytes_left = _BODIES * max(settings.max_body_bytes, MIB)
        self._files = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - reserved_files()
        # Both have the oldest connection first.
        self._since: OrderedDict[Waiting, float] = OrderedDict()
        self._bytes: OrderedDict[Waiting, int] = OrderedDict()

    def enter(self, connection: Waiting) -> None:
        self.leave(connection)
        self._since[connection] = time.monotonic()

    def leave(self, connection: Waiting) -> None:
        self._since.pop(connection, None)
        self._bytes_left += self._bytes.pop(connection, 0)

    def make_room(self) -> None:
        """Free a file descriptor for a new connection, if they have run out."""
        while self._since and len(self._since) + len(self._open_streams) >= self._files:
            self._dismiss(next(iter(self._since)), _crowded())

    def hold(self, connection: Waiting, more_bytes: int) -> int:
        """Count more bytes of an unfinished request, and give how many it has in all."""
        held = self._bytes[connection] = self._bytes.get(connection, 0) + more_bytes
        self._bytes_left -= more_bytes
        while self._bytes_left < 0:
            self._dismiss(next(iter(self._bytes)), _crowded())
        return held

    def dismiss_overdue(self, now: float) -> None:
        cause = "The request took too many seconds to arrive:"
        too_slow = past_limit("too_many", cause, "request_timeout", self._request_timeout)
        for connection, since in list(self._since.items()):
            is_idle = connection.is_between_requests()
            if now - since > (self._keep_alive if is_idle else self._request_timeout):
                self._dismiss(connection, too_slow)

    async def close(self, patience: float) -> None:
        """A request that is still arriving gets a moment, and is then told to try elsewhere."""
        deadline = time.monotonic() + patience
        while self._bytes and time.monotonic() < deadline:  # noqa: ASYNC110 - only at a stop
            await asyncio.sleep(0.05)
        for connection in list(self._bytes):
            self._dismiss(connection, shutting_down())

    def _dismiss(self, connection: Waiting, why: Refusal) -> None:
        self.leave(connection)
        connection.dismiss(why)


def _crowded() -> Refusal:
    return Refusal("too_many", "This node holds too many unfinished requests. Send it again.")
