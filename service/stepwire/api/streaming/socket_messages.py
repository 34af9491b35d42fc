"""What both WebSocket protocols need in order to send and receive, on any ASGI server."""

from collections.abc import AsyncIterator

from starlette.types import Message, Receive, Send

from stepwire.live.read.viewer import Viewer, has_room
from stepwire.protocol.errors import Refusal
from stepwire.protocol.limits import MIB
from stepwire.runtime.pacing import Pace
from stepwire.runtime.settings import Settings

MAX_MESSAGE_BYTES = MIB
CLOSE_CODE_OF_STATUS = {413: 1009, 429: 1013, 500: 1011, 503: 1012}
POLICY_VIOLATION = 1008


def socket_sender(send: Send) -> Send:
    """Give a `send` that raises OSError on a closed socket, whichever side has closed it."""

    async def send_if_open(message: Message) -> None:
        try:
            await send(message)
        except RuntimeError as error:
            # uvicorn raises this once it has closed the socket itself, as after a missed pong.
            raise ConnectionAbortedError from error

    return send_if_open


async def socket_messages(
    receive: Receive, viewer: Viewer, settings: Settings
) -> AsyncIterator[str | bytes]:
    """Give the peer's messages until it leaves. A peer that does not read is not listened to."""
    pace = Pace()
    while await has_room(viewer, settings):
        # `receive` does not yield to the loop while the server has messages queued.
        await pace.rest()
        event = await receive()
        if event["type"] != "websocket.receive":
            return
        message = event.get("text") or event.get("bytes") or ""
        # `stepwire serve` never lets one this long through, but another server may.
        if len(message) > MAX_MESSAGE_BYTES:
            raise Refusal("too_large", f"A message is over {MAX_MESSAGE_BYTES:,} bytes. Send less.")
        yield message
