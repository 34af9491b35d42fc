"""Lean HTTP clients for making load: they must cost less than the servers that they measure."""

import asyncio
import re
import time

import httptools
from websockets.asyncio.client import connect

# Each delta carries its number, and the time at which it was sent.
MARK = re.compile(rb"<(\d+):(\d+)>")


def mark(number):
    return f"<{number}:{time.monotonic_ns() // 1000}>"


class Tally:
    """What all viewers got. An event that is missing, repeated or out of order is a fault."""

    def __init__(self):
        self.delivered = self.faults = 0
        self.delays = []

    def count(self, expected, data):
        """Gives the number that this viewer expects next."""
        now = time.monotonic_ns() // 1000
        for number, sent_at in MARK.findall(data):
            self.faults += int(number) != expected
            expected = int(number) + 1
            self.delivered += 1
            self.delays.append(now - int(sent_at))
        return expected

    def delay_ms(self, percentile):
        return sorted(self.delays)[len(self.delays) * percentile // 100] / 1000

    async def reaches(self, count):
        async with asyncio.timeout(60):
            while self.delivered < count:  # noqa: ASYNC110
                await asyncio.sleep(0.005)
        assert (self.delivered, self.faults) == (count, 0)


class Connection(asyncio.Protocol):
    """One request at a time. With a tally, the reply is a stream, and done once it has begun."""

    def __init__(self, credential, tally):
        self.headers = (
            "Host: localhost\r\nAccept: text/event-stream\r\n" if tally else "Host: localhost\r\n"
        )
        self.headers += f"Authorization: Bearer {credential}\r\n" if credential else ""
        self.parser = httptools.HttpResponseParser(self)
        self.data_received = self.parser.feed_data
        self.tally, self.expected, self.body = tally, 0, b""

    @classmethod
    async def open(cls, port, credential=None, tally=None):
        loop = asyncio.get_running_loop()
        transport, self = await loop.create_connection(
            lambda: cls(credential, tally), "127.0.0.1", port
        )
        self.transport = transport
        return self

    def ask(self, path, body=None):
        self.reply = asyncio.get_running_loop().create_future()
        length = "" if body is None else f"Content-Length: {len(body)}\r\n"
        method = "GET" if body is None else "POST"
        self.transport.write(
            f"{method} {path} HTTP/1.1\r\n{self.headers}{length}\r\n{body or ''}".encode()
        )
        return self.reply

    def on_headers_complete(self):
        assert self.parser.get_status_code() < 300, self.parser.get_status_code()
        if self.tally:
            self.reply.set_result(None)

    def on_body(self, data):
        self.body += data
        if self.tally:
            whole, _, self.body = self.body.rpartition(b"\n")
            self.expected = self.tally.count(self.expected, whole)

    def on_message_complete(self):
        body, self.body = self.body, b""
        if not self.tally:
            assert b'"error":{' not in body, body
            self.reply.set_result(body)

    def close(self):
        self.transport.close()


async def watch_sse(port, path, tally, credential=None):
    viewer = await Connection.open(port, credential, tally)
    await viewer.ask(path)
    return viewer


class SocketViewer:
    @classmethod
    async def open(cls, port, subscribe, tally, token):
        self = cls()
        self.socket = await connect(f"ws://127.0.0.1:{port}/v1/ws?token={token}", compression=None)
        await self.socket.send(subscribe)
        await self.socket.recv()
        self.task = asyncio.create_task(self._read(tally))
        return self

    async def _read(self, tally):
        expected = 0
        while True:
            expected = tally.count(expected, await self.socket.recv(decode=False))

    def close(self):
        self.task.cancel()
        self.socket.transport.abort()


async def in_slices(opening, size=100):
    """Await many, but not more at once than a listening socket's queue takes."""
    opening, results = list(opening), []
    for start in range(0, len(opening), size):
        results += await asyncio.gather(*opening[start : start + size])
    return results
