"""uvicorn as an ordinary ASGI server, set up for many quiet streams."""

import asyncio
import math
import socket
from contextlib import suppress
from typing import Any

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from stepwire.api.http.request import refusal_reply
from stepwire.api.streaming.open_streams import shutting_down
from stepwire.api.streaming.socket_messages import MAX_MESSAGE_BYTES
from stepwire.runtime.settings import Settings
from stepwire.runtime.tasks import until_next_round
from stepwire.server.app import App

BACKLOG = 4096


def uvicorn_config(asgi: ASGIApp, http: Any, settings: Settings) -> uvicorn.Config:
    return uvicorn.Config(
        asgi,
        interface="asgi3",
        http=http,
        ws="websockets-sansio",
        ws_per_message_deflate=False,
        ws_max_size=MAX_MESSAGE_BYTES,
        ws_ping_interval=settings.ping_interval,
        ws_ping_timeout=settings.slow_viewer_timeout,
        lifespan="off",
        log_config=None,
        access_log=False,  # It would print ?token=.
        server_header=False,
        proxy_headers=False,
        backlog=BACKLOG,
        timeout_keep_alive=math.ceil(settings.keep_alive),
        timeout_graceful_shutdown=4,  # A request that waits for Redis gets its 503 first.
    )


class PlainServer(uvicorn.Server):
    def __init__(self, app: App) -> None:
        self._app = app
        self._loop = asyncio.get_running_loop()
        self._should_exit = False
        self._told_to_exit = asyncio.Event()
        super().__init__(self._configure())

    @property
    def should_exit(self) -> bool:
        return self._should_exit

    @should_exit.setter
    def should_exit(self, value: bool) -> None:
        self._should_exit = value
        # A signal handler sets this, so the loop may be asleep.
        if value and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._told_to_exit.set)

    async def main_loop(self) -> None:
        """uvicorn's own loop wakes ten times a second, only to see whether it should exit."""
        # The first tick of each second renews the Date header.
        while not await self.on_tick(0):
            with suppress(TimeoutError):
                async with asyncio.timeout(until_next_round(1)):
                    await self._told_to_exit.wait()

    def _configure(self) -> uvicorn.Config:
        # Unlike httptools, h11 keeps the body of a request that offers h2c, and knows HTTP/1.0.
        return uvicorn_config(self._answer, "h11", self._app.settings)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        """A stop cancels the requests that outlast it. uvicorn would take each for a bug."""
        try:
            await self._app.asgi(scope, receive, send)
        except asyncio.CancelledError:
            if not self._should_exit:
                raise
            if scope["type"] == "http":
                # uvicorn raises this if another response has begun.
                with suppress(RuntimeError):
                    await refusal_reply(shutting_down())(scope, receive, send)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._end_streams()
        await super().shutdown(sockets)

    async def _end_streams(self) -> None:
        self._app.open_streams.close()
        await asyncio.sleep(0.05)  # This lets each stream say why it ends.
