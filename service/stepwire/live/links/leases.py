"""What Redis knows of links. This is the Python side of lua/links."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from stepwire.live.redis import keys, scripts
from stepwire.live.redis.backend import Backend
from stepwire.live.redis.slices import results_of, run_each
from stepwire.protocol import ids

_LAPSES_AT_ONCE = 200

Verb = Literal["hold", "drop", "gone", "lapse"]


class Change(NamedTuple):
    verb: Verb
    link: str
    id: str
    producer: str
    speaks: bool = False


def link_scope(org: str, link_id: str) -> str:
    """No conversation's id holds a NUL (W8), so no conversation has this scope."""
    return ids.scope(org, f"\0{link_id}")


class Leases:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def tell(self, link: str, update: str) -> None:
        request = {"link": link, "update": update}
        await self._backend.run(scripts.LINK_TELL, self._backend.group_of(link), request)

    async def change(self, changes: Iterable[Change], attempt: int = 0) -> dict[Change, Any]:
        """Give the script's result for each change, or a Refusal for one that failed."""
        results: dict[Change, Any] = {}
        for group, own in self._backend.by_group(changes, lambda c: ids.scope_of(c.id)).items():
            items = [each._asdict() for each in own]
            done = await run_each(
                self._backend, scripts.LINK_CHANGE, group, items, _keys_to_change, attempt=attempt
            )
            results.update(zip(own, (result for _, result in done), strict=True))
        return results

    async def renew(self, link: str, spoken_for: Counter[int]) -> bool:
        """Give false if Redis does not have that many holds in each of those shards."""
        for group, shards in self._backend.groups.items():
            if own := [shard for shard in shards if spoken_for[shard]]:
                request = {"link": link, "shards": own}
                declared = keys.of_shards(own, "links", f"link:{link}")
                counts = await self._backend.run(scripts.LINK_RENEW, group, request, keys=declared)
                if counts != [spoken_for[shard] for shard in own]:
                    return False
        return True

    async def sweep(self, group: int) -> None:
        """N5: hand the messages of links that have fallen silent back to their idle timeouts."""
        shards = self._backend.groups[group]
        request = {"shards": shards, "limit": _LAPSES_AT_ONCE}
        declared = keys.of_shards(shards, "links")
        while True:
            lapsed, failures = await self._backend.run(
                scripts.LINK_LAPSED, group, request, keys=declared
            )
            results_of(scripts.LINK_LAPSED, failures)
            await self.change(_lapse(link.decode(), hold.decode()) for link, hold in lapsed)
            if len(lapsed) < _LAPSES_AT_ONCE:
                return


def _lapse(link: str, hold: str) -> Change:
    """In Redis, a hold is a message id with its producer straight after it."""
    return Change("lapse", link, hold[: ids.MESSAGE_ID_LENGTH], hold[ids.MESSAGE_ID_LENGTH :])


def _keys_to_change(item: dict[str, Any]) -> keys.Keys:
    names = (item["id"], "deadlines", "links", f"link:{item['link']}")
    return keys.of_scope(ids.scope_of(item["id"]), *names)
