"""Faults that are made of viewers. They check their own messages, beside the run's turns."""

import asyncio
import json
import resource
import socket
import time
from contextlib import ExitStack, closing, suppress

from stepwire import Stepwire
from stepwire.protocol.reducer import receive
from tests.faults.deployment import kill_and_wait, start_again
from tests.support.service import text, unique
from tests.support.waiting import PATIENCE, until


def _request(message_id, cursor=None, version="1.1"):
    resume = f"Last-Event-ID: {cursor}\r\n" if cursor else ""
    line = f"GET /v1/messages/{message_id}/stream HTTP/{version}"
    return f"{line}\r\nHost: 127.0.0.1\r\n{resume}\r\n".encode()


def viewers_that_never_read(run):
    node, count = run.site.nodes[0], 50 if run.long else 3
    message_id = node.create(idle_timeout=600)
    before = node.metric("stepwire_slow_viewers_dropped_total")
    with ExitStack() as stack:
        for _ in range(count):
            deaf = stack.enter_context(socket.socket())
            deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
            deaf.connect(("127.0.0.1", node.port))
            deaf.sendall(_request(message_id))
            assert deaf.recv(12) == b"HTTP/1.1 200"

        def all_are_dropped():
            node.send(message_id, {"type": "text_reset"}, text("x" * 400_000))
            return node.metric("stepwire_slow_viewers_dropped_total") >= before + count

        until(all_are_dropped)
    until(lambda: node.send(message_id, {"type": "completed", "text": ""}).is_success)


async def _watch(ports, message_id, seen):
    """Tries the next port at once, with none of the jitter that the real clients have."""
    snapshot = None
    for port in ports:
        with suppress(OSError):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            with closing(writer):
                # HTTP/1.0, so that no chunk's header can fall inside a line.
                writer.write(_request(message_id, snapshot and snapshot["cursor"], "1.0"))
                async for line in reader:
                    if line.startswith(b'data: {"') and line.endswith(b"\n"):
                        snapshot = seen[asyncio.current_task()] = receive(
                            snapshot, json.loads(line[6:])
                        )
        if snapshot and snapshot["settled"]:
            break
        await asyncio.sleep(0 if port == ports[0] and snapshot else 1)
    return snapshot


def viewers_reconnect_at_once(run):
    count, node = 5000 if run.long else 200, run.site.nodes[0]
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 16384), hard))
    ports, seen = [node.port] + [run.site.nginx.port] * 2 * PATIENCE, {}

    async def all_show(wanted):
        def shown():
            return sum(each["text"] == wanted for each in list(seen.values())) == count

        await asyncio.to_thread(until, shown, 2 * PATIENCE)

    async def stampede(message):
        crowd = [asyncio.create_task(_watch(ports, message.id, seen)) for _ in range(count)]
        await all_show("before ")
        kill_and_wait(node)
        killed_at = time.monotonic()
        message.text("between ")
        await all_show("before between ")
        print(
            f"\n{count} viewers were up to date {time.monotonic() - killed_at:.1f} s after the kill"
        )
        message.text("after")
        message.complete()
        return await asyncio.gather(*crowd)

    with Stepwire(run.site.nginx.url) as wire:
        message = wire.message(unique(), idle_timeout=600)
        message.text("before ")
        assert wire.flush(PATIENCE)
        ends = asyncio.run(stampede(message))
    assert {(end["state"], end["text"]) for end in ends} == {("completed", "before between after")}
    start_again(node)
