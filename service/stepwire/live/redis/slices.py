"""Runs a script over a list, in calls so short that none holds Redis up.

This is the Python side of lua/lib/each.lua. The script gets a slice of the list as `items`. It
answers for as many of them as it had time for, and an item that fails does so alone.
"""

import random
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from pydantic_core import from_json

from stepwire.live.redis import keys, scripts
from stepwire.live.redis.backend import Backend, script_failed
from stepwire.live.redis.scripts import Script
from stepwire.protocol.errors import Refusal
from stepwire.runtime import metrics

Item = TypeVar("Item")

_SLICE = 100


def results_of(script: Script, reply: bytes | list[Any]) -> list[Any]:
    """Give the results in a reply of `each`. One that failed is logged, and becomes a Refusal."""
    if isinstance(reply, bytes):
        # A script that changes messages replies in JSON, and adds figures for the metrics.
        results, tally, timings = from_json(reply)
        metrics.count_writes(tally, timings)
    else:
        results = reply
    return [_checked(script, each) if type(each) is list else each for each in results]


def _checked(script: Script, result: list[Any]) -> Any:
    match result:
        case ["failed", str(why)]:
            return script_failed(script, why)
        case [b"failed", bytes(why)]:
            return script_failed(script, why.decode(errors="replace"))
    return result


async def run_slice(
    backend: Backend,
    script: Script,
    group: int,
    items: Sequence[Item],
    keys_of: Callable[[Item], keys.Keys],
    **arguments: Any,
) -> list[tuple[Item, Any]]:
    """Make one call. Give the first items, each with its result or with a Refusal if it failed.

    `keys_of` gives the keys that the script needs for an item. An argument of None is left out.
    """
    part = items[:_SLICE]
    request = {name: value for name, value in arguments.items() if value is not None}
    declared = list({key for item in part for key in keys_of(item)})
    reply = await backend.run(script, group, request | {"items": part}, keys=declared)
    return list(zip(part, results_of(script, reply), strict=False))


async def run_each(
    backend: Backend,
    script: Script,
    group: int,
    items: Sequence[Item],
    keys_of: Callable[[Item], keys.Keys],
    **arguments: Any,
) -> list[tuple[Item, Any]]:
    """Call `run_slice` until every item has its result."""
    done: list[tuple[Item, Any]] = []
    while rest := items[len(done) : len(done) + _SLICE]:
        done += await run_slice(backend, script, group, rest, keys_of, **arguments)
    return done


async def find_due(
    backend: Backend, group: int, index: str, limit: int, first_shard: int | None = None
) -> list[str]:
    """Give members of the group's sorted sets called `index` whose time has come."""
    sets = keys.of_index(tuple(backend.groups[group]), index)
    # Unless it is told where, the search begins at any shard, so that a busy one starves no other.
    first = random.randrange(len(sets)) if first_shard is None else first_shard % len(sets)
    request = {"count": len(sets), "limit": limit}
    reply = await backend.run(scripts.DUE, group, request, keys=sets[first:] + sets[:first])
    return due_members(scripts.DUE, reply)


def due_members(script: Script, reply: list[Any]) -> list[str]:
    """Read what `find_due` of lua/lib/due.lua gives. A shard whose set is damaged is left out."""
    shards = (each for each in results_of(script, reply) if not isinstance(each, Refusal))
    return [member.decode() for members in shards for member in members]
