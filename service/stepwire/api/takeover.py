"""Takes a connection over from uvicorn, as a WebSocket upgrade does.

A stream that stayed an ASGI response would keep a task, a parser and its request alive, and wake
that task for every event. Only this module and connections.py know uvicorn's insides.
"""

import asyncio
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import RequestResponseCycle

_KEY = "stepwire.send"


def remember_connection(scope: Scope, send: Send) -> None:
    """Call it with the server's own `send`, before any middleware wraps it."""
    scope[_KEY] = send


def take_over(scope: Scope, protocol: asyncio.Protocol) -> asyncio.Transport | None:
    """Once the response's head is sent. None if the peer has already gone."""
    cycle: Any = scope.pop(_KEY).__self__
    transport: asyncio.Transport = cycle.transport
    if cycle.disconnected or transport.is_closing():
        cycle.disconnected = True  # or uvicorn logs the unfinished response as an error
        return None
    http: Any = transport.get_protocol()
    http.flow.resume_reading()
    http.connections.discard(http)
    http.parser = http.cycle = None  # no reference cycle is left, so it is freed at once
    cycle.disconnected = True
    transport.set_protocol(protocol)
    return transport


_ACCEPTED = (
    b"HTTP/1.1 202 Accepted\r\n%bcontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"
)


class Accepted:
    """A 202 with JSON, in one write. Through ASGI its head and body take a system call each."""

    __slots__ = ("_body",)

    def __init__(self, body: bytes) -> None:
        self._body = body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        cycle = getattr(send, "__self__", None)
        if (
            not isinstance(cycle, RequestResponseCycle)
            or not cycle.keep_alive
            or cycle.disconnected
            or cycle.flow.write_paused
        ):
            await Response(self._body, 202, media_type="application/json")(scope, receive, send)
            return
        headers = b"".join([b"%b: %b\r\n" % header for header in cycle.default_headers])
        cycle.response_started = cycle.response_complete = True
        cycle.transport.write(_ACCEPTED % (headers, len(self._body), self._body))
        cycle.on_response()
