"""uvicorn with all the short cuts: limits on unfinished requests, express and detached sockets."""

import time
from functools import partial

import uvicorn
from starlette.types import ASGIApp

from stepwire.runtime.settings import Settings
from stepwire.server.app import App
from stepwire.server.uvicorn.detach_socket import Detachable
from stepwire.server.uvicorn.express import Express, ExpressConnection, TakeHead
from stepwire.server.uvicorn.lobby import Lobby
from stepwire.server.uvicorn.plain import PlainServer, uvicorn_config


def short_cut_config(
    asgi: ASGIApp, take_head: TakeHead, lobby: Lobby, settings: Settings
) -> uvicorn.Config:
    return uvicorn_config(Detachable(asgi), partial(ExpressConnection, take_head, lobby), settings)


class ShortCutServer(PlainServer):
    def __init__(self, app: App) -> None:
        self._lobby = Lobby(app.settings, app.open_streams)
        super().__init__(app)
        app.live.tasks.every(1, self._dismiss_overdue)

    def _configure(self) -> uvicorn.Config:
        app = self._app
        return short_cut_config(self._answer, Express(app).take_head, self._lobby, app.settings)

    async def _dismiss_overdue(self) -> None:
        self._lobby.dismiss_overdue(time.monotonic())

    async def _end_streams(self) -> None:
        for server in self.servers:
            server.close()
        await super()._end_streams()
        await self._lobby.close(patience=1)
