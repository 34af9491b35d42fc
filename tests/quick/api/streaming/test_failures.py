"""However a stream's task fails, the stream closes and is no longer counted."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from stepwire.api.access import Access
from stepwire.api.streaming.asgi_body import AsgiBody
from stepwire.api.streaming.open_streams import OpenStreams
from stepwire.api.streaming.sse import SseResponse, SseStream
from stepwire.api.streaming.websocket import NativeSockets
from stepwire.compat.supabase.websocket import RealtimeSockets
from stepwire.live.read.frames import Frames
from stepwire.runtime.settings import Settings

SETTINGS = Settings(keys=[])
ACCESS = Access(SETTINGS, reader=None, revocations=None)


async def never(*_):
    await asyncio.Future()


async def test_a_bug_in_a_websocket_session_is_told_and_closes_it_with_1011():
    open_streams, incoming, sent = OpenStreams(SETTINGS), asyncio.Queue(), asyncio.Queue()
    op = json.dumps({"op": "subscribe", "conversation_id": "c"})
    incoming.put_nowait({"type": "websocket.connect"})
    incoming.put_nowait({"type": "websocket.receive", "text": op})
    broken = SimpleNamespace()
    sockets = NativeSockets(broken, ACCESS, open_streams, SETTINGS)
    await sockets({"headers": [], "query_string": b""}, incoming.get, sent.put)
    _, error, close = (sent.get_nowait() for _ in range(3))
    assert json.loads(error["text"])["error"]["retryable"]
    assert (close["code"], len(open_streams)) == (1011, 0)


@pytest.mark.parametrize(
    ("application", "ping"),
    [
        (NativeSockets, {"op": "ping"}),
        (RealtimeSockets, {"topic": "phoenix", "event": "heartbeat", "payload": {}, "ref": "1"}),
    ],
)
async def test_a_websocket_that_the_server_has_closed_is_no_bug(application, ping):
    open_streams, incoming, tried = OpenStreams(SETTINGS), asyncio.Queue(), []
    incoming.put_nowait({"type": "websocket.connect"})
    incoming.put_nowait({"type": "websocket.receive", "text": json.dumps(ping)})

    async def send(message):
        tried.append(message["type"])
        if message["type"] != "websocket.accept":
            raise RuntimeError("Unexpected ASGI message after sending 'websocket.close'.")

    sockets = application(SimpleNamespace(), ACCESS, open_streams, SETTINGS)
    await sockets({"headers": [], "query_string": b""}, incoming.get, send)
    assert (tried, len(open_streams)) == (["websocket.accept", "websocket.send"], 0)


@pytest.mark.parametrize("error", [RuntimeError, ConnectionResetError])
async def test_an_sse_stream_whose_send_fails_is_closed(error):
    open_streams = OpenStreams(SETTINGS)
    stream = SseStream(open_streams, ACCESS.identify(None))

    async def send(message):
        if message["type"] == "http.response.body":
            raise error

    response = SseResponse(stream, SETTINGS, lambda: stream.send(Frames(b"data: 1\n\n")))
    [outcome] = await asyncio.gather(response({}, never, send), return_exceptions=True)
    assert isinstance(outcome, RuntimeError) == (error is RuntimeError)
    assert len(open_streams) == 0


async def test_a_body_counts_what_is_unsent_and_sends_all_of_it_before_it_ends():
    body, backlogs, pieces = AsgiBody(), [], []

    async def send(message):
        backlogs.append(body.get_write_buffer_size() // 1024)
        pieces.append(message["body"])

    body.write(written := bytes(range(256)) * 600)
    body.close()
    await body.deliver(never, send, patience=60)
    assert (b"".join(pieces), backlogs) == (written, [150, 86, 22, 0])


async def test_a_closed_body_gives_up_on_a_peer_that_takes_nothing():
    body = AsgiBody()
    body.write(b"unread")
    body.close()
    await body.deliver(never, never, patience=0.001)
    assert body.get_write_buffer_size() == 0
