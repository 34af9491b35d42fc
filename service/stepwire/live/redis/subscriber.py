"""The process's pub/sub connections: one to each Redis server that owns a shard."""

import asyncio
from collections import Counter
from collections.abc import Callable
from typing import Any

import structlog

from stepwire.live.redis.backend import Backend, redis_is_away, shard_of_channel
from stepwire.live.redis.connection import Connection
from stepwire.live.redis.faults import FAULTS, Trouble, trouble_of
from stepwire.live.redis.node import TIMEOUT, Node
from stepwire.runtime.tasks import Tasks, until_next_round

logger = structlog.get_logger()

_RECONNECT_DELAY = 0.1
_QUIET = 2.0

OnMessage = Callable[[bytes, bytes], None]


class Subscriber:
    """Keeps each channel on the server that owns its shard."""

    def __init__(
        self, backend: Backend, on_message: OnMessage, on_reconnect: Callable[[], None]
    ) -> None:
        self._topology = backend.topology
        self._on_message = on_message
        self._on_reconnect = on_reconnect
        self._links: dict[Node, _Link] = {}
        self._tasks = Tasks()

    def subscribe(self, channel: bytes) -> None:
        self._link(channel).subscribe(channel, asyncio.Event())

    def unsubscribe(self, channel: bytes) -> None:
        self._link(channel).unsubscribe(channel)

    async def confirmed(self, channel: bytes) -> None:
        if confirmation := self._link(channel).unconfirmed.get(channel):
            try:
                async with asyncio.timeout(TIMEOUT):
                    await confirmation.wait()
            except TimeoutError:
                raise redis_is_away() from None

    async def run(self) -> None:
        try:
            self._rearrange()
            await asyncio.Event().wait()
        finally:
            self._topology.on_move = lambda: None
            await self._tasks.close()

    def _link(self, channel: bytes) -> "_Link":
        if not self._links:
            self._rearrange()
        return self._links[self._topology.owners[shard_of_channel(channel)]]

    def _rearrange(self) -> None:
        """A server that lost a shard gets a new connection, since it refuses to unsubscribe."""
        self._topology.on_move = self._rearrange
        owners = self._topology.owners
        displaced: dict[bytes, asyncio.Event] = {}
        for node, link in list(self._links.items()):
            if any(owners[shard] is not node for shard in link.shards):
                displaced |= self._links.pop(node).close()
        for node in self._topology.primaries:
            if node not in self._links:
                self._links[node] = _Link(node, self._tasks, self._on_message, self._on_reconnect)
            self._links[node].shards = [s for s, owner in enumerate(owners) if owner is node]
        for channel, confirmation in displaced.items():
            self._link(channel).subscribe(channel, confirmation)
        self._on_reconnect()


class _Link:
    """redis-py's PubSub hides both a confirmation and a reconnect, and following needs each."""

    def __init__(
        self, node: Node, tasks: Tasks, on_message: OnMessage, on_reconnect: Callable[[], None]
    ) -> None:
        self.shards: list[int] = []
        self.unconfirmed: dict[bytes, asyncio.Event] = {}
        self._node = node
        self._on_message = on_message
        self._on_reconnect = on_reconnect
        self._confirmed: set[bytes] = set()
        # After subscribe, unsubscribe, subscribe, only the last confirmation counts.
        self._asked: Counter[bytes] = Counter()
        self._heard = True
        self._closed = False
        self._connection = self._new_connection()
        self._task = tasks.spawn(self._run())
        node.on_reconnect = lambda: self._connection.close(ConnectionResetError())

    def subscribe(self, channel: bytes, confirmation: asyncio.Event) -> None:
        self.unconfirmed[channel] = confirmation
        self._asked[channel] += 1
        self._connection.send(("SSUBSCRIBE", channel))

    def unsubscribe(self, channel: bytes) -> None:
        self._confirmed.discard(channel)
        self.unconfirmed.pop(channel, None)
        self._connection.send(("SUNSUBSCRIBE", channel))

    def close(self) -> dict[bytes, asyncio.Event]:
        """Close the link and give its channels, for another link to take over."""
        self._closed = True
        self._connection.close(ConnectionResetError())
        self._task.cancel()
        return self._give_up_channels()

    def _give_up_channels(self) -> dict[bytes, asyncio.Event]:
        channels = self.unconfirmed | {channel: asyncio.Event() for channel in self._confirmed}
        for held in (self.unconfirmed, self._confirmed, self._asked):
            held.clear()
        return channels

    def _new_connection(self) -> Connection:
        return Connection(self._node.new_connection(), self._hear, _log_if_ours)

    async def _run(self) -> None:
        # A library may swallow a cancellation that meets one of its own timeouts.
        while not self._closed:
            probing = asyncio.create_task(self._probe(self._connection))
            try:
                await self._connection.run(TIMEOUT, on_open=self._on_reconnect)
            finally:
                probing.cancel()
            self._connection = self._new_connection()
            for channel, confirmation in self._give_up_channels().items():
                self.subscribe(channel, confirmation)
            await asyncio.sleep(_RECONNECT_DELAY)

    async def _probe(self, connection: Connection) -> None:
        """A half-open connection looks like a quiet one, until it is asked."""
        while True:
            self._heard = False
            connection.send(("PING", b""))
            await asyncio.sleep(until_next_round(_QUIET))
            if not self._heard:
                await asyncio.sleep(TIMEOUT)
            if not self._heard:
                return connection.close(TimeoutError())

    def _hear(self, reply: Any) -> None:
        """MOVED is an error here too. By the next try, the topology has the new owner."""
        self._heard = True
        if type(reply) is not list:
            # A server whose disk is full refuses PING, and still delivers.
            if isinstance(reply, Exception) and trouble_of(reply) is not Trouble.DISK:
                raise reply
        elif reply[0] == b"smessage":
            self._on_message(reply[1], reply[2])
        elif reply[0] == b"ssubscribe":
            self._confirm(reply[1])
        elif reply[0] == b"sunsubscribe" and reply[1] in self._confirmed:
            raise ConnectionResetError  # nobody asked for that: its slot has left

    def _confirm(self, channel: bytes) -> None:
        self._asked[channel] -= 1
        if self._asked[channel] <= 0:
            del self._asked[channel]
            if confirmation := self.unconfirmed.pop(channel, None):
                self._confirmed.add(channel)
                confirmation.set()


def _log_if_ours(cause: Exception) -> None:
    if not isinstance(cause, FAULTS):
        logger.error("The pub/sub connection failed", exc_info=cause)
