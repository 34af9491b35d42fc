"""The keys that a script call declares to Redis. lua/lib/keys.lua makes the same names."""

from collections.abc import Iterable
from functools import lru_cache

from stepwire.protocol import ids

Keys = tuple[str, ...]

_PARTS = ("", ":buffer", ":text", ":reasoning", ":journal", ":private")
_INDEXES = ("deadlines", "outbox", "outbox:due", "unsettled", "pauses")


def of_shards(shards: Iterable[int], *names: str) -> Keys:
    return tuple(f"sw1:{{{shard}}}:{name}" for shard in shards for name in names)


@lru_cache(maxsize=1024)
def of_index(shards: tuple[int, ...], name: str) -> Keys:
    """Give the keys of an index that is polled."""
    return of_shards(shards, name)


def of_scope(scope: str, *names: str) -> Keys:
    """Give the keys of these names in the shard of a scope."""
    prefix = f"sw1:{{{ids.shard_of(scope)}}}:"
    return tuple([prefix + name for name in names])


def of_conversation(scope: str) -> Keys:
    index = f"conversation:{scope}"
    return of_scope(scope, index, f"{index}:unsettled", f"{index}:stops", f"{index}:stops:own")


def of_contents(message_id: str) -> Keys:
    """Give the keys that reading a message needs."""
    return of_scope(ids.scope_of(message_id), *[message_id + part for part in _PARTS])


@lru_cache(maxsize=2048)
def of_change(message_id: str) -> Keys:
    """Give the keys that any change to a message may need."""
    scope = ids.scope_of(message_id)
    return of_contents(message_id) + of_conversation(scope) + of_scope(scope, *_INDEXES)


@lru_cache(maxsize=8192)
def of_row(message_id: str, kind: str, channel_suffix: str) -> tuple[Keys, str]:
    """Give the keys that a delta of this kind needs, in their order, and its channel."""
    scope = ids.scope_of(message_id)
    names = (message_id, f"{message_id}:buffer", f"{message_id}:{kind}")
    return of_scope(scope, *names), channel_of(scope, channel_suffix)


def channel_of(scope: str, suffix: str) -> str:
    return f"sw1:{{{ids.shard_of(scope)}}}:{scope}{suffix}"


def scope_of_channel(channel: str) -> str:
    return channel.split(":")[2]


def of_open_turn(scope: str) -> Keys:
    """Give the key that points at a conversation's open turn, for steps that name none."""
    return of_scope(scope, f"conversation:{scope}:turn")
