"""WS /realtime/v1/websocket: the socket around a client's channels."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from starlette.types import Receive, Scope, Send

from stepwire.api.access import STRANGER, Access, Caller
from stepwire.api.http.request import ApiRequest
from stepwire.api.http.routing import failure
from stepwire.api.streaming.asgi_body import PARTING_SECONDS
from stepwire.api.streaming.open_streams import OpenStreams, Permit
from stepwire.api.streaming.socket_messages import (
    CLOSE_CODE_OF_STATUS,
    POLICY_VIOLATION,
    socket_messages,
    socket_sender,
)
from stepwire.compat.supabase import frames
from stepwire.compat.supabase.channels import Channels
from stepwire.live.service import Live
from stepwire.protocol.errors import Refusal
from stepwire.runtime.pacing import off_loop
from stepwire.runtime.settings import Key, Settings

# A reconnect brings the key that the client began with, even if that has expired. So the socket is
# accepted unseen, as a stranger's, and has this long to join.
_FIRST_JOIN_PATIENCE = 30.0
_YEAR = 365 * 24 * 3600
_LONGEST_REASON = 123


class _Socket:
    """A socket holds one permit for each person who has joined on it."""

    def __init__(
        self,
        live: Live,
        access: Access,
        open_streams: OpenStreams,
        settings: Settings,
        query: dict[str, str],
    ) -> None:
        self._open_streams = open_streams
        self._settings = settings
        self._channels = Channels(live, access, settings, query, self._admit, self.cut)
        self._permits: dict[tuple[Key, str | None] | None, Permit] = {}
        self._why: asyncio.Future[Refusal] = asyncio.get_running_loop().create_future()

    def cut(self, why: Refusal) -> None:
        if not self._why.done():
            self._why.set_result(why)

    async def serve(self, receive: Receive, send: Send) -> None:
        """Raises the reason, unless it was the client that left."""
        self._permits[None] = self._open_streams.admit(STRANGER, "supabase", self)
        timer = asyncio.get_running_loop().call_later(_FIRST_JOIN_PATIENCE, self._cut_if_unknown)
        work: list[asyncio.Future[Any]] = [
            asyncio.create_task(self._read(receive)),
            asyncio.create_task(self._write(send)),
        ]
        try:
            await asyncio.wait([self._why, *work], return_when=asyncio.FIRST_COMPLETED)
            if self._why.done():
                raise self._why.result()
            for task in work:
                if task.done():
                    task.result()
        except (Refusal, OSError):
            raise
        except Exception:
            raise failure("/realtime/v1/websocket") from None
        finally:
            timer.cancel()
            for task in work:
                task.cancel()
            self._channels.leave_all()
            for permit in self._permits.values():
                permit.release()

    def _admit(self, caller: Caller) -> None:
        person = (caller.key, caller.user_id)  # with the key: withdrawing it must end the socket
        if person in self._permits:
            return
        if unknown := self._permits.pop(None, None):
            unknown.release()
        # A token's expiry ends its channel, and not the socket, where a fresh one will come.
        token = caller.token and replace(caller.token, expires=time.time() + _YEAR)
        try:
            self._permits[person] = self._open_streams.admit(
                replace(caller, token=token), "supabase", self
            )
        finally:
            if not self._permits:
                self._permits[None] = self._open_streams.admit(STRANGER, "supabase", self)

    def _cut_if_unknown(self) -> None:
        if None in self._permits:
            self.cut(Refusal("unauthorized", "No channel was joined with a valid key or token."))

    async def _read(self, receive: Receive) -> None:
        async for frame in socket_messages(receive, self._channels, self._settings):
            push = await off_loop(len(frame), frames.decode, frame, self._settings)
            await self._channels.answer(push)

    async def _write(self, send: Send) -> None:
        while queued := await self._channels.take():
            await send({"type": "websocket.send", "text": queued.texts()[0]})


class RealtimeSockets:
    def __init__(
        self, live: Live, access: Access, open_streams: OpenStreams, settings: Settings
    ) -> None:
        self._parts = (live, access, open_streams, settings)
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await receive()
        send = socket_sender(send)
        query = ApiRequest(scope, receive, self._settings).parameters()
        with suppress(OSError):
            await send({"type": "websocket.accept"})
            try:
                if query.setdefault("vsn", frames.VERSIONS[0]) not in frames.VERSIONS:
                    raise Refusal(
                        "invalid", f"vsn should be {' or '.join(frames.VERSIONS)}.", field="vsn"
                    )
                await _Socket(*self._parts, query).serve(receive, send)
            except Refusal as why:
                code = CLOSE_CODE_OF_STATUS.get(why.status, POLICY_VIOLATION)
                reason = why.message[:_LONGEST_REASON]
                async with asyncio.timeout(PARTING_SECONDS):
                    await send({"type": "websocket.close", "code": code, "reason": reason})
