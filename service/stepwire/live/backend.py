"""The way to Redis: runs scripts, and turns every fault into one 503."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any, TypeVar

import structlog
from pydantic_core import to_json
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.connection import AbstractConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import NoScriptError, RedisError

from stepwire.live.scripts import Script
from stepwire.protocol import ids
from stepwire.protocol.errors import Refusal
from stepwire.settings import Settings, StartError

log = structlog.get_logger()
Item = TypeVar("Item")

TIMEOUT = 3.0
_CONNECTIONS = 16
_OLDEST_VERSION = 7


def redis_is_away() -> Refusal:
    return Refusal("unavailable", "Redis does not answer. Try again shortly.")


class Backend:
    """A lane is a set of shards that one script call may touch. One server is one lane."""

    def __init__(self, url: str, settings: Settings, *, logged: bool) -> None:
        # No retry: a script whose reply was lost may have run, and only its caller can tell
        # whether a second run is harmless.
        self._pool = BlockingConnectionPool.from_url(
            url,
            max_connections=_CONNECTIONS,
            timeout=None,
            socket_timeout=None,
            socket_connect_timeout=TIMEOUT,
            retry=Retry(NoBackoff(), 0),
            protocol=2,
        )
        self._redis = Redis(connection_pool=self._pool)
        # Channels are shared by all of a server's databases.
        self._channel_suffix = f":{self._pool.connection_kwargs.get('db', 0)}"
        self._settings = _for_scripts(settings, logged, self._channel_suffix)
        self._answering = True
        self.lanes: dict[int, list[int]] = {0: list(range(ids.SHARDS))}

    def lane_of(self, scope: str) -> int:
        return 0

    def by_lane(self, items: Iterable[Item], scope: Callable[[Item], str]) -> dict[int, list[Item]]:
        lanes = defaultdict(list)
        for item in items:
            lanes[self.lane_of(scope(item))].append(item)
        return lanes

    def channel(self, scope: str) -> bytes:
        return f"sw1:{{{ids.shard_of(scope)}}}:{scope}{self._channel_suffix}".encode()

    def new_connection(self) -> AbstractConnection:
        connection: AbstractConnection = self._pool.make_connection()  # type: ignore[no-untyped-call]
        return connection

    async def run(self, script: Script, lane: int, request: Any) -> Any:
        arguments = (0, self._settings, to_json(request), secrets.token_hex(4))
        try:
            async with asyncio.timeout(TIMEOUT):
                try:
                    reply = await self._command("EVALSHA", script.sha, *arguments)
                except NoScriptError:
                    reply = await self._command("EVAL", script.source, *arguments)
        except (RedisError, OSError) as error:
            if self._answering:
                log.warning("Redis does not answer", cause=str(error) or type(error).__name__)
            self._answering = False
            raise redis_is_away() from None
        if not self._answering:
            log.info("Redis answers again")
        self._answering = True
        return reply

    async def run_everywhere(self, script: Script, **request: Any) -> list[Any]:
        """One reply a lane. The script gets that lane's `shards`."""
        calls = (self.run(script, lane, request | {"shards": s}) for lane, s in self.lanes.items())
        return await asyncio.gather(*calls)

    async def scan(self, pattern: str) -> AsyncIterator[bytes]:
        try:
            async for key in self._redis.scan_iter(pattern, count=2000, _type="hash"):
                yield key
        except (RedisError, OSError):
            raise redis_is_away() from None

    async def info(self) -> dict[str, Any]:
        async with asyncio.timeout(TIMEOUT):
            info: dict[str, Any] = await self._redis.info()
        return info

    async def check_server(self) -> None:
        """Refuse to start on a Redis that cannot do the work."""
        try:
            info = await self.info()
        except (RedisError, OSError) as error:
            cause = str(error) or "it does not answer"
            raise StartError(f"Cannot use the Redis at STEPWIRE_REDIS_URL: {cause}") from None
        version = str(info["redis_version"])
        if int(version.partition(".")[0]) < _OLDEST_VERSION:
            raise StartError(f"Redis {version} is too old. Use Redis or Valkey 7 or later.")
        if info.get("maxmemory") and info.get("maxmemory_policy") != "noeviction":
            log.warning("Redis may evict parts of running messages. Set it to noeviction.")

    async def close(self) -> None:
        await self._pool.aclose()

    async def _command(self, *command: Any) -> Any:
        return await self._redis.execute_command(*command)  # type: ignore[no-untyped-call]


def _for_scripts(settings: Settings, logged: bool, channel_suffix: str) -> bytes:
    sizes = {"buffer_events", "buffer_bytes", "max_text_bytes", "max_message_bytes"}
    seconds = {
        "linger": settings.linger,
        "idle_timeout": settings.idle_timeout,
        "max_duration": settings.max_duration,
        "done_delay": 0.6,
        "outage": 3,
        "grace": 30,
    }
    return to_json(
        settings.model_dump(include=sizes | {"max_steps", "max_actions"})
        | {name: round(value * 1000) for name, value in seconds.items()}
        | {"logged": logged, "channel_suffix": channel_suffix}
    )
