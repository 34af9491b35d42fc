"""WS /v1/ws: any number of subscriptions on one socket."""

import asyncio
from contextlib import suppress
from typing import Annotated, Any, Literal

from starlette.types import Receive, Scope, Send

from stepwire.api.access import Access, Caller
from stepwire.api.cancelling import cancel_request
from stepwire.api.http.request import ApiRequest, counted
from stepwire.api.http.routing import failure
from stepwire.api.routes.streams import OpeningLimit
from stepwire.api.streaming.asgi_body import PARTING_SECONDS
from stepwire.api.streaming.open_streams import OpenStreams, Permit
from stepwire.api.streaming.queues import FrameQueue
from stepwire.api.streaming.socket_messages import (
    CLOSE_CODE_OF_STATUS,
    POLICY_VIOLATION,
    socket_messages,
    socket_sender,
)
from stepwire.live.read.conversation_follower import ConversationFollower
from stepwire.live.read.frames import Frames, encode
from stepwire.live.read.message_follower import MessageFollower
from stepwire.live.service import Live
from stepwire.protocol import cursors
from stepwire.protocol.errors import Refusal, not_found
from stepwire.protocol.limits import past_limit
from stepwire.protocol.parsing import VIEWER_SHARE, read_json, validate
from stepwire.protocol.values import AnyCase, Count, Id, Input, Value
from stepwire.runtime.pacing import Pace, off_loop, run_steps
from stepwire.runtime.settings import Settings

_CLOSE_CODES = CLOSE_CODE_OF_STATUS | {401: 4401}


class Op(Input):
    op: Annotated[Literal["subscribe", "unsubscribe", "cancel", "token", "ping"], AnyCase]
    message_id: Id | None = None
    conversation_id: Id | None = None
    request_id: Id | None = None
    cursor: str | Count | None = None
    limit: OpeningLimit = 20
    token: str | None = None
    ref: Value = None

    def topic(self) -> tuple[str, str]:
        if self.message_id is not None and self.conversation_id is None:
            return "message_id", self.message_id
        if self.conversation_id is not None and self.message_id is None:
            return "conversation_id", self.conversation_id
        raise Refusal(
            "invalid",
            f"{self.op} needs either a message_id or a conversation_id.",
            field="message_id",
        )


class _Echo(Input):
    """An error repeats these keys of its op, even if the op is not valid."""

    message_id: Id | None = None
    conversation_id: Id | None = None
    ref: Value = None


class _Session(FrameQueue):
    def __init__(self, live: Live, access: Access, settings: Settings) -> None:
        super().__init__()
        self.permit: Permit
        self.is_over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._live = live
        self._access = access
        self._settings = settings
        self._followers: dict[tuple[str, str], MessageFollower | ConversationFollower] = {}

    def cut(self, why: Refusal) -> None:
        super().cut(why)
        self.close()

    def close(self) -> None:
        self.end()
        for follower in self._followers.values():
            follower.close()
        if not self.is_over.done():
            self.is_over.set_result(None)

    def lost(self, message_id: str) -> None:
        self._forget(message_id)
        self._refuse(not_found("message"), {"message_id": message_id})

    async def write(self, send: Send) -> None:
        with suppress(OSError):
            pace = Pace()
            while frames := await self.take():
                for text in frames.texts():
                    await send({"type": "websocket.send", "text": text})
                    # `send` yields to the loop only when the peer has fallen behind.
                    if self.backlog():
                        await pace.rest()

    async def read(self, receive: Receive) -> None:
        """Do one op at a time, so that each takes effect after the one before."""
        async for message in socket_messages(receive, self, self._settings):
            given = None
            try:
                given = await run_steps(read_json(message, self._settings, VIEWER_SHARE))
                await self._do(await off_loop(len(message), validate, Op, given, self._settings))
            except Refusal as refusal:
                self._refuse(refusal, await off_loop(len(message), self._echo, given))

    async def _do(self, op: Op) -> None:
        caller = self.permit.caller
        if op.op == "ping":
            pong = {"type": "pong"}
            self.send(Frames.of(pong if op.ref is None else pong | {"ref": op.ref}))
            return
        if op.op == "unsubscribe":
            self._unsubscribe(op.topic())
            return
        if op.op == "token":
            await self._renew(op.token)
            return
        self._access.charge(caller)
        kind, name = op.topic()
        if op.op == "subscribe":
            await self._subscribe(caller, op)
            return
        caller.require("viewer")
        if kind == "message_id":
            await self._access.require_own(caller, name)
            await self._live.publisher.cancel(caller.org, caller.message(name))
        elif op.request_id is None:
            raise Refusal(
                "invalid", "cancel by conversation_id needs a request_id.", field="request_id"
            )
        else:
            await cancel_request(self._live, caller, name, op.request_id)

    async def _subscribe(self, caller: Caller, op: Op) -> None:
        topic = kind, name = op.topic()
        _check_reach(caller, topic)
        self._unsubscribe(topic)
        if len(self._followers) >= (most := self._settings.max_subscriptions):
            cause = "This socket has too many subscriptions:"
            raise past_limit("too_many", cause, "max_subscriptions", most)
        if kind == "message_id":
            await self._access.require_own(caller, name)
            cursor = None if op.cursor is None else cursors.parse(str(op.cursor))
            follower = MessageFollower(self._live.hub, caller.org, name, cursor, caller.owner)
            reading = await follower.open(resuming=op.cursor is not None)
            self._followers[topic] = follower
            follower.start(self, reading, self._forget)
        else:
            conversation = ConversationFollower(self._live.hub, caller.org, name, caller.owner)
            opening = await conversation.open(op.limit)
            self._followers[topic] = conversation
            conversation.start(self, opening)

    def _unsubscribe(self, topic: tuple[str, str]) -> None:
        if follower := self._followers.pop(topic, None):
            follower.close()

    def _forget(self, message_id: str) -> None:
        self._unsubscribe(("message_id", message_id))

    async def _renew(self, token: str | None) -> None:
        """Subscriptions that the fresh token does not reach end with an error."""
        if not token:
            raise Refusal("invalid", "token is missing.", field="token")
        fresh, old = await self._access.admit(token, in_url=True), self.permit.caller
        if fresh.org != old.org:
            raise Refusal("forbidden", "This token is another organisation's. Open a new socket.")
        self.permit.renew(fresh)
        for topic in list(self._followers):
            try:
                _check_reach(fresh, topic)
                if fresh.owner != old.owner and topic in self._followers:
                    # U1: the follower shows the messages that the old token could see.
                    kind, name = topic
                    again = validate(Op, {"op": "subscribe", kind: name}, self._settings)
                    await self._subscribe(fresh, again)
            except Refusal as refusal:
                self._unsubscribe(topic)
                self._refuse(refusal, dict([topic]))

    def _echo(self, given: Any) -> dict[str, Any]:
        echoed: dict[str, Any] = {}
        for name in _Echo.model_fields if isinstance(given, dict) else ():
            with suppress(Refusal):
                valid = validate(_Echo, {name: given.get(name)}, self._settings)
                echoed |= valid.model_dump(exclude_unset=True)
        return echoed

    def _refuse(self, refusal: Refusal, about: dict[str, Any]) -> None:
        self.send(Frames.of({"type": "error"} | counted(refusal) | about))


def _check_reach(caller: Caller, topic: tuple[str, str]) -> None:
    kind, name = topic
    if kind == "message_id":
        caller.message(name)
    else:
        caller.conversation(name)


class NativeSockets:
    """This is the ASGI application at /v1/ws."""

    def __init__(
        self, live: Live, access: Access, open_streams: OpenStreams, settings: Settings
    ) -> None:
        self._live = live
        self._access = access
        self._open_streams = open_streams
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """It accepts before it refuses, since a browser cannot read why a handshake failed."""
        await receive()
        send = socket_sender(send)
        with suppress(OSError):
            await send({"type": "websocket.accept"})
            session = _Session(self._live, self._access, self._settings)
            try:
                caller = await ApiRequest(scope, receive, self._settings).identify(self._access)
                session.permit = self._open_streams.admit(caller, "websocket", session)
            except Refusal as refusal:
                session.cut(refusal)
            else:
                await _serve(session, receive, send)
            if why := session.why_cut:
                text = encode({"type": "error"} | counted(why)).decode()
                code = _CLOSE_CODES.get(why.status, POLICY_VIOLATION)
                async with asyncio.timeout(PARTING_SECONDS):
                    await send({"type": "websocket.send", "text": text})
                    await send({"type": "websocket.close", "code": code})


async def _serve(session: _Session, receive: Receive, send: Send) -> None:
    tasks = [asyncio.create_task(session.read(receive)), asyncio.create_task(session.write(send))]
    try:
        ended, _ = await asyncio.wait(
            [session.is_over, *tasks], return_when=asyncio.FIRST_COMPLETED
        )
        for each in ended:
            each.result()
    except Refusal as refusal:
        session.cut(refusal)
    except Exception:
        # The viewer is told, so that it connects again and does not wait on a dead session.
        session.cut(failure("/v1/ws"))
    finally:
        session.close()
        session.permit.release()
        for task in tasks:
            task.cancel()
