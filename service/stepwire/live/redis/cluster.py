"""Redis Cluster. A shard's number is its hash tag, so it is one slot and a group of its own.

redis-py's own Cluster client would follow ASK to a node that has only some of a shard's keys.
"""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from redis.crc import key_slot
from redis.exceptions import AskError, MovedError, TryAgainError

from stepwire.live.redis.faults import FAULTS, Trouble, trouble_of
from stepwire.live.redis.node import Node
from stepwire.live.redis.scripts import Script
from stepwire.live.redis.topology import ALL_SHARDS, ROUTING_KEYS, Topology, Unusable
from stepwire.protocol import ids
from stepwire.runtime.redis_url import Address, RedisUrl

SLOTS = [key_slot(keys[0].encode()) for keys in ROUTING_KEYS]

_INTERVAL = 0.5
# How long calls wait for their slot to arrive. After that they fail at once until it has, since
# a request that waits for one shard holds up its envelopes for the others.
_MOVE_PATIENCE = 1.0
_MOVE_POLL = 0.02
_MOST_MOVES = 5


class Cluster(Topology):
    mode = "cluster"

    def __init__(self, url: RedisUrl) -> None:
        super().__init__(url)
        self.groups = {shard: [shard] for shard in ALL_SHARDS}
        # Whom to ask for the slots. The first is asked for as long as it answers.
        self._guides = list(url.addresses)
        self._moving_since: dict[int, float] = {}
        # Nodes that let a call time out. Until they answer a ping, no other call waits for them.
        self._silent: set[Node] = set()

    def group_of(self, scope: str) -> int:
        return ids.shard_of(scope)

    async def run(self, script: Script, group: int, keys: Sequence[str], *arguments: Any) -> Any:
        """A call is repeated only after a reply which says that it did not run."""
        # Every call declares two keys that never exist. While the slot migrates, Redis refuses a
        # call with a missing key before it runs: the source with ASK, and the target with TRYAGAIN
        # (for one key it would not). Otherwise a script could fail halfway.
        declared = (*keys, *ROUTING_KEYS[group])
        moves = 0
        while True:
            node = self.owners[group]
            if node in self._silent:
                raise ConnectionError("it does not answer")
            try:
                reply = await node.run(script, (len(declared), *declared, *arguments))
            except TimeoutError:
                self._silent.add(node)
                raise
            except (AskError, TryAgainError) as redirect:
                now = time.monotonic()
                if isinstance(redirect, MovedError) and (moves := moves + 1) <= _MOST_MOVES:
                    self._assign(
                        {group: Address(redirect.host or node.address.host, redirect.port)}
                    )
                elif now - self._moving_since.setdefault(group, now) > _MOVE_PATIENCE:
                    cause = f"slot {SLOTS[group]} is still being moved"
                    raise TryAgainError(cause, status_code="TRYAGAIN") from None
                await asyncio.sleep(_MOVE_POLL)
            else:
                self._moving_since.pop(group, None)
                return reply

    async def refresh(self) -> None:
        for untried in reversed(range(len(self._guides))):
            try:
                return await self._read_slots(self._node(self._guides[0]))
            except FAULTS:
                self._guides.append(self._guides.pop(0))
                if not untried:
                    raise
        return None

    async def follow(self) -> None:
        await asyncio.gather(self._keep_refreshing(_INTERVAL), self._keep_pinging())

    async def _read_slots(self, guide: Node) -> None:
        # One that is cut off from the others says that it is down, and its slots may be stale.
        if (await guide.facts("CLUSTER", "INFO"))["cluster_state"] != "ok":
            raise Unusable("The Cluster is down.", "See CLUSTER INFO.")
        owners: dict[int, Address] = {}
        members: list[Address] = []
        for first, last, *servers in await guide.ask("CLUSTER", "SLOTS"):
            # A server that has no host is where its guide is.
            found = [Address((s[0] or b"").decode() or guide.address.host, s[1]) for s in servers]
            owners |= {shard: found[0] for shard in ALL_SHARDS if first <= SLOTS[shard] <= last}
            members += found
        self._assign(owners)
        self._guides = list(dict.fromkeys([guide.address, *members, *self._url.addresses]))
        await self._forget_all_but({guide.address})

    async def _keep_pinging(self) -> None:
        async def ping(node: Node) -> None:
            try:
                await node.ask("PING")
            except FAULTS as error:
                # A server whose disk is full refuses PING too, but that is an answer.
                if trouble_of(error) is Trouble.AWAY:
                    return
            self._silent.discard(node)

        while True:
            await asyncio.sleep(_INTERVAL)
            self._silent.intersection_update(self.owners)
            await asyncio.gather(*map(ping, self._silent))
