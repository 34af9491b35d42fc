"""What Redis holds now, over all shards and so for all nodes."""

from collections import Counter
from dataclasses import dataclass

from pydantic_core import from_json

from stepwire.live.redis import keys, scripts
from stepwire.live.redis.backend import Backend, of_those_that_answer
from stepwire.protocol.ports import Backlog

_COUNTS = ("buffered", "outbox")


@dataclass(frozen=True, slots=True)
class Totals:
    # By organisation.
    unsettled: Counter[str]
    buffered_events: int
    buffered_bytes: int
    outbox: Backlog
    # False while a Cluster node is away. The figures are then those of the others.
    complete: bool


async def count_unsettled(backend: Backend) -> Counter[str]:
    calls = (
        backend.run(
            scripts.UNSETTLED,
            group,
            {"count": len(shards)},
            keys=keys.of_index(tuple(shards), "unsettled"),
        )
        for group, shards in backend.groups.items()
    )
    replies = await of_those_that_answer(calls)
    return sum((Counter(from_json(reply)) for reply in replies), Counter())


async def read_totals(backend: Backend) -> Totals:
    calls = (
        backend.run(
            scripts.TOTALS, group, {"shards": shards}, keys=keys.of_shards(shards, *_COUNTS)
        )
        for group, shards in backend.groups.items()
    )
    groups = [from_json(reply) for reply in await of_those_that_answer(calls)]
    return Totals(
        unsettled=await count_unsettled(backend),
        buffered_events=sum(group["events"] for group in groups),
        buffered_bytes=sum(group["bytes"] for group in groups),
        outbox=Backlog(
            depth=sum(group["outbox"] for group in groups),
            age_seconds=max(group["outbox_age"] for group in groups) / 1000,
        ),
        complete=len(groups) == len(backend.groups),
    )
