"""The way to Redis. It runs scripts, and turns each fault into the refusal that names it."""

import asyncio
import os
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeVar

import structlog
from pydantic_core import to_json
from redis.exceptions import ResponseError

from stepwire.live.redis.examination import EVICTS, PROBE, problems_of, topology_of
from stepwire.live.redis.faults import FAULTS, Trouble, Unavailable, trouble_of
from stepwire.live.redis.keys import channel_of, of_shards
from stepwire.live.redis.node import TIMEOUT as TIMEOUT
from stepwire.live.redis.node import Node
from stepwire.live.redis.rights import SCRIPT_COMMANDS, try_commands
from stepwire.live.redis.scripts import Script
from stepwire.protocol.errors import Refusal
from stepwire.runtime.problems import Problem
from stepwire.runtime.redis_url import parse_redis_url
from stepwire.runtime.settings import Settings, StartError
from stepwire.runtime.tasks import TICK, Tasks

logger = structlog.get_logger()
Item = TypeVar("Item")
Answer = TypeVar("Answer")

_NOTHING = Script()


def redis_is_away() -> Refusal:
    return Unavailable(Trouble.AWAY)


def script_failed(script: Script, error: BaseException | str) -> Refusal:
    """Log a bug in a script, or damage to its data, and give what the caller is told.

    `error` is what the call raised, or the text of an error that the script caught itself.
    """
    cause = script.explain(str(error))
    try:
        raise ResponseError(error) if isinstance(error, str) else error
    except FAULTS:
        logger.exception("A script failed", script=script.name, cause=cause)
    return Refusal("internal", "The service failed. Its log says why.")


def shard_of_channel(channel: bytes) -> int:
    return int(channel[channel.index(b"{") + 1 : channel.index(b"}")])


class Backend:
    """A group is a set of shards that one script call may touch. One server is one group."""

    def __init__(self, url: str, settings: Settings) -> None:
        parsed = parse_redis_url(url)
        self.topology = topology_of(parsed)
        self.groups = self.topology.groups
        self.group_of = self.topology.group_of
        # These are the first two keys of each script that includes lua/lib/buffer.lua.
        self._broadcast_keys = {g: of_shards([g], "changed", "buffered") for g in self.groups}
        # Channels are shared by all of a server's databases.
        self.channel_suffix = f":{parsed.options['db']}"
        self._settings = _for_scripts(settings, self.channel_suffix)
        self._tasks = Tasks()
        self._reported: dict[Node, list[Problem]] = {}

    def by_group(
        self, items: Iterable[Item], scope: Callable[[Item], str]
    ) -> dict[int, list[Item]]:
        groups = defaultdict(list)
        for item in items:
            groups[self.group_of(scope(item))].append(item)
        return groups

    def channel(self, scope: str) -> bytes:
        return channel_of(scope, self.channel_suffix).encode()

    async def run(
        self, script: Script, group: int, request: Any, *more: str | bytes, keys: Sequence[str] = ()
    ) -> Any:
        """Run a script, or raise a Refusal. `keys` are those of its keys that are known before."""
        if self.topology.owners[group].lacks_rights and b"SPUBLISH" in script.source:
            # A script has no rollback, so one that changes messages would stop halfway.
            raise Unavailable(Trouble.RIGHTS)
        if script.broadcasts:
            keys = (*self._broadcast_keys[group], *keys)
        arguments = (self._settings, to_json(request), os.urandom(4).hex(), *more)
        try:
            return await self.topology.run(script, group, keys, *arguments)
        except FAULTS as error:
            if (trouble := trouble_of(error)) is None:
                raise script_failed(script, error) from None
            self.topology.owners[group].note_failure(trouble, error)
            raise Unavailable(trouble) from None

    async def run_everywhere(self, script: Script, **request: Any) -> list[Any]:
        """Give one reply for each group that answers. The script gets that group's `shards`."""
        calls = (
            self.run(script, group, request | {"shards": s}) for group, s in self.groups.items()
        )
        return await of_those_that_answer(calls)

    async def scan(self, pattern: str) -> AsyncIterator[bytes]:
        """Give every hash that matches, on every node, or else refuse: erasure rests on it."""
        owners = list(self.topology.owners)
        for node in self.topology.primaries:
            cursor = None
            while cursor != b"0":
                try:
                    options = ("MATCH", pattern, "COUNT", 2000, "TYPE", "hash")
                    cursor, keys = await node.ask("SCAN", cursor or 0, *options)
                except FAULTS as error:
                    raise Unavailable(trouble_of(error) or Trouble.AWAY) from None
                for key in keys:
                    yield key
        # A key that moved meanwhile may have been on neither node when it was looked for. A group
        # answers only if its slot is at rest, and then `owners` is right about it.
        answers = await self.run_everywhere(_NOTHING)
        if len(answers) < len(self.groups) or owners != self.topology.owners:
            raise redis_is_away()

    async def probe(self) -> list[Trouble | None]:
        """For each group, say why it would not take a write at this moment. None means it would."""

        async def trouble_in(group: int) -> Trouble | None:
            try:
                await self.run(PROBE, group, {})
            except Unavailable as refusal:
                return refusal.trouble
            return None

        return await asyncio.gather(*map(trouble_in, self.groups))

    async def check_server(self) -> None:
        """Refuse to start on a Redis that cannot do the work. From then on, follow its shards."""
        problems = await problems_of(self.topology)
        if fatal := " ".join(f"{each.what} {each.cure}" for each in problems if each.fatal):
            raise StartError(f"Cannot use the Redis at STEPWIRE_REDIS_URL. {fatal}")
        if EVICTS in problems:
            logger.warning(f"{EVICTS.what} {EVICTS.cure}")
        self._tasks.spawn(self.topology.follow())
        self._tasks.every(TICK, self._try_again)

    async def close(self) -> None:
        await self._tasks.close()
        await self.topology.close()

    async def _try_again(self) -> None:
        """Repeat the trial of rights on each server that was away, was replaced or refused."""
        await asyncio.gather(*(self._try(n) for n in self.topology.primaries if n.needs_trial))

    async def _try(self, node: Node) -> None:
        try:
            problems = await try_commands(node, self.topology.owners.index(node), SCRIPT_COMMANDS)
        except FAULTS:
            return
        node.needs_trial = node.lacks_rights = bool(problems)
        if problems != self._reported.pop(node, []):
            for problem in problems:
                logger.error("Redis cannot be used", cause=problem.what, cure=problem.cure)
        if problems:
            self._reported[node] = problems


async def of_those_that_answer(calls: Iterable[Awaitable[Answer]]) -> list[Answer]:
    """Make the calls at once, so that a group whose node is away holds up no other.

    Those that are refused are left out. If all are, the first refusal is raised.
    """
    results = await asyncio.gather(*calls, return_exceptions=True)
    errors = [result for result in results if isinstance(result, BaseException)]
    for error in errors:
        if not isinstance(error, Refusal) or len(errors) == len(results):
            raise error
    return [result for result in results if not isinstance(result, BaseException)]


def _for_scripts(settings: Settings, channel_suffix: str) -> bytes:
    sizes = {
        "buffer_events",
        "buffer_bytes",
        "max_text_bytes",
        "max_message_bytes",
        "max_input_bytes",
    }
    seconds = {
        "linger": settings.linger,
        "idle_timeout": settings.idle_timeout,
        "max_duration": settings.max_duration,
        "done_delay": 0.6,
        "outage": 3,
        "grace": 30,
    }
    return to_json(
        settings.model_dump(include=sizes | {"max_steps", "max_actions", "max_inputs"})
        | {name: round(value * 1000) for name, value in seconds.items()}
        | {"channel_suffix": channel_suffix}
    )
