"""A short cut past ASGI, for a small POST of ordinary envelopes.

ASGI's task and events would cost more than the write itself. Whatever is unusual about a request
hands it to uvicorn, before anything is stored. So every refusal but Redis's comes from the routes.
"""

import asyncio
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic_core import from_json
from uvicorn.protocols.http.httptools_impl import STATUS_LINE

from stepwire.api.http.request import bearer, counted
from stepwire.api.http.routing import failure
from stepwire.api.routes.publish import ordinary_batch_job
from stepwire.live.read.frames import encode
from stepwire.live.write.envelope_jobs import ordinary_job
from stepwire.live.write.job import Job, Result
from stepwire.protocol.errors import Refusal
from stepwire.protocol.ids import MESSAGE_ID
from stepwire.protocol.limits import KIB
from stepwire.runtime.settings import Key
from stepwire.server.app import App
from stepwire.server.uvicorn.lobby import Lobby
from stepwire.server.uvicorn.request_limits import LimitedConnection, headers_and_body
from stepwire.server.uvicorn.upgrades import header_lines

_EVENTS_OF_MESSAGE = re.compile(rb"/v1/messages/(%b)/events" % MESSAGE_ID.pattern.encode())
_UNUSUAL = frozenset({b"origin", b"content-encoding", b"transfer-encoding", b"expect", b"upgrade"})
# A request is read without a pause, so it must take a few milliseconds at most.
_MOST_BYTES = 48 * KIB
_MOST_OBJECTS = 500
_ACCEPTED = b"content-type: application/json\r\ncontent-length: %d\r\n\r\n%b"

# This takes a reply's status, and the bytes that follow the status line.
Answer = Callable[[int, bytes], None]
# This takes a request's body. If it gives True, it calls the `Answer` later.
TakeBody = Callable[[bytes, Answer], bool]
# This takes the URL and the headers of a POST, and gives None if the request is for uvicorn.
TakeHead = Callable[[bytes, dict[bytes, bytes]], TakeBody | None]


class Express:
    def __init__(self, app: App) -> None:
        self._live = app.live
        self._guard = app.asgi.guard
        self._access = app.access
        self._limits = limits = app.settings
        # A body cannot have more values than bytes.
        self._most_bytes = min(_MOST_BYTES, limits.max_body_bytes, limits.max_body_values // 2)

    def take_head(self, url: bytes, headers: dict[bytes, bytes]) -> TakeBody | None:
        message_id = None
        if url != b"/v1/events":
            if not (address := _EVENTS_OF_MESSAGE.fullmatch(url)):
                return None
            message_id = address[1].decode()
        is_small = int(headers.get(b"content-length", 0)) <= self._most_bytes
        if not is_small or not _UNUSUAL.isdisjoint(headers):
            return None
        if not self._guard.allows_host(headers.get(b"host", b"").decode("latin-1")):
            return None
        try:
            caller = self._access.identify(bearer(headers))
            caller.require("agent")
        except Refusal:
            return None
        return partial(self._take_body, caller.key, message_id)

    def _take_body(self, key: Key, message_id: str | None, body: bytes, answer: Answer) -> bool:
        if body.count(b"{") > _MOST_OBJECTS:
            return False
        limits = self._limits
        try:
            given = from_json(body, cache_strings="keys")
            is_array = type(given) is list and not message_id
            if message_id:
                found = [ordinary_batch_job(key, message_id, given, limits)]
            elif not is_array:
                found = [ordinary_job(key, given, limits)]
            elif 0 < len(given) <= min(limits.max_request_envelopes, _MOST_OBJECTS):
                found = [ordinary_job(key, envelope, limits) for envelope in given]
            else:
                return False
        except (Refusal, ValueError):
            return False
        jobs = [job for job in found if job]
        if len(jobs) < len(found):
            return False
        self._live.writer.run(jobs).add_done_callback(partial(self._finish, jobs, is_array, answer))
        return True

    def _finish(
        self, jobs: list[Job], is_array: bool, answer: Answer, done: asyncio.Future[list[Result]]
    ) -> None:
        """Reply, after the rare work that the script has left to do."""
        if not done.exception() and (left := self._live.publisher.left_to_do(jobs, done.result())):
            done = asyncio.ensure_future(_after(asyncio.gather(*left), done.result()))
            done.add_done_callback(partial(self._reply, jobs, is_array, answer))
        else:
            self._reply(jobs, is_array, answer, done)

    def _reply(
        self, jobs: list[Job], is_array: bool, answer: Answer, done: asyncio.Future[list[Result]]
    ) -> None:
        reply: Any
        try:
            receipts = map(self._live.publisher.receipt, jobs, done.result())
            if is_array:
                reply = [counted(each) if isinstance(each, Refusal) else each for each in receipts]
            else:
                reply = next(receipts)
        except Refusal as refusal:
            reply = refusal
        except Exception:
            reply = failure("/v1/events")
        if isinstance(reply, Refusal):
            answer(reply.status, headers_and_body(reply))
        else:
            body = encode(reply)
            answer(202, _ACCEPTED % (len(body), body))


async def _after(work: asyncio.Future[Any], results: list[Result]) -> list[Result]:
    await work
    return results


class _Exchange:
    """This stands in for uvicorn's record of a request while that request is being answered."""

    response_started = response_complete = disconnected = False
    keep_alive = True
    message_event = asyncio.Event()


class ExpressConnection(LimitedConnection):
    def __init__(self, take_head: TakeHead, lobby: Lobby, **arguments: Any) -> None:
        super().__init__(lobby, **arguments)
        self._take_head = take_head
        # While this is set, uvicorn has not been told of the request, and `_body` gathers.
        self._take_body: TakeBody | None = None
        self._body = b""

    def on_headers_complete(self) -> None:
        parser = self.parser
        if (
            parser.get_method() == b"POST"
            and (self.cycle is None or self.cycle.response_complete)
            and not self.flow.write_paused
            and parser.get_http_version() == "1.1"
            and parser.should_keep_alive()
        ):
            self._take_body = self._take_head(self.url, dict(self.headers))
        if self._take_body:
            self.head_is_whole()
        else:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self._take_body:
            self._body += body
        else:
            super().on_body(body)

    def on_message_complete(self) -> None:
        if take_body := self._take_body:
            body, exchange = self._body, _Exchange()
            self._take_body, self._body = None, b""
            if take_body(body, partial(self._answer, exchange)):
                self.cycle = exchange  # type: ignore[assignment]
                self.request_is_whole()
                return
            super().on_headers_complete()
            super().on_body(body)
        super().on_message_complete()

    def is_owed_a_reply(self) -> bool:
        return self._take_body is not None or super().is_owed_a_reply()

    def _answer(self, exchange: _Exchange, status: int, rest: bytes) -> None:
        exchange.response_started = exchange.response_complete = True
        if self.transport.is_closing():
            return
        headers = header_lines(self.server_state.default_headers)
        closing = b"" if exchange.keep_alive else b"connection: close\r\n"
        self.transport.write(b"".join([STATUS_LINE[status], headers, closing, rest]))
        if closing:
            self.transport.close()
        self.on_response_complete()
