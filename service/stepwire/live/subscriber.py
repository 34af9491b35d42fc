"""The process's one pub/sub connection."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable

from redis.asyncio.connection import AbstractConnection
from redis.exceptions import RedisError

from stepwire.live.backend import TIMEOUT, Backend, redis_is_away

_RECONNECT_DELAY = 0.1
_QUIET = 2.0


class Subscriber:
    """redis-py's PubSub hides both a confirmation and a reconnect, and following needs each."""

    def __init__(
        self,
        backend: Backend,
        on_message: Callable[[bytes, bytes], None],
        on_reconnect: Callable[[], None],
    ) -> None:
        self._backend = backend
        self._on_message = on_message
        self._on_reconnect = on_reconnect
        self._confirmed: set[bytes] = set()
        self._unconfirmed: dict[bytes, asyncio.Event] = {}
        # After subscribe, unsubscribe, subscribe, only the last confirmation counts.
        self._asked: Counter[bytes] = Counter()
        self._commands: list[tuple[str, bytes]] = []
        self._has_commands = asyncio.Event()
        self._heard = True

    def subscribe(self, channel: bytes) -> None:
        self._unconfirmed[channel] = asyncio.Event()
        self._ask(channel)

    def unsubscribe(self, channel: bytes) -> None:
        self._confirmed.discard(channel)
        self._unconfirmed.pop(channel, None)
        self._commands.append(("SUNSUBSCRIBE", channel))
        self._has_commands.set()

    async def confirmed(self, channel: bytes) -> None:
        if confirmation := self._unconfirmed.get(channel):
            try:
                async with asyncio.timeout(TIMEOUT):
                    await confirmation.wait()
            except TimeoutError:
                raise redis_is_away() from None

    async def run(self) -> None:
        while True:
            connection = self._backend.new_connection()
            try:
                async with asyncio.timeout(TIMEOUT):
                    await connection.connect()  # type: ignore[no-untyped-call]
                self._on_reconnect()
                async with asyncio.TaskGroup() as group:
                    group.create_task(self._send(connection))
                    group.create_task(self._listen(connection))
                    group.create_task(self._probe())
            except* (RedisError, OSError):
                pass
            finally:
                await connection.disconnect(nowait=True)
            self._start_over()
            await asyncio.sleep(_RECONNECT_DELAY)

    def _ask(self, channel: bytes) -> None:
        self._asked[channel] += 1
        self._commands.append(("SSUBSCRIBE", channel))
        self._has_commands.set()

    def _start_over(self) -> None:
        self._unconfirmed |= {channel: asyncio.Event() for channel in self._confirmed}
        self._confirmed.clear()
        self._asked.clear()
        self._commands.clear()
        for channel in self._unconfirmed:
            self._ask(channel)

    async def _send(self, connection: AbstractConnection) -> None:
        while await self._has_commands.wait():
            self._has_commands.clear()
            commands, self._commands = self._commands, []
            await connection.send_packed_command(connection.pack_commands(commands))

    async def _probe(self) -> None:
        """A half-open connection looks like a quiet one, until it is asked."""
        while True:
            self._heard = False
            self._commands.append(("PING", b""))
            self._has_commands.set()
            await asyncio.sleep(_QUIET)
            if not self._heard:
                await asyncio.sleep(TIMEOUT)
            if not self._heard:
                raise TimeoutError

    async def _listen(self, connection: AbstractConnection) -> None:
        while True:
            reply = await connection.read_response(timeout=math.inf)
            self._heard = True
            if not isinstance(reply, list):
                continue
            if reply[0] == b"smessage":
                self._on_message(reply[1], reply[2])
            elif reply[0] == b"ssubscribe":
                self._confirm(reply[1])

    def _confirm(self, channel: bytes) -> None:
        self._asked[channel] -= 1
        if self._asked[channel] <= 0:
            del self._asked[channel]
            if confirmation := self._unconfirmed.pop(channel, None):
                self._confirmed.add(channel)
                confirmation.set()
