"""One serving process of `stepwire serve`."""

import asyncio
import gc
import multiprocessing
import os
import signal
import socket
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection

import uvloop

from stepwire.runtime import metrics
from stepwire.runtime.settings import StartError
from stepwire.server.app import Launch, running
from stepwire.server.uvicorn.choice import choose_server
from stepwire.server.uvicorn.lobby import reserved_files
from stepwire.server.uvicorn.plain import BACKLOG


def _with_copies(listener: socket.socket) -> list[socket.socket]:
    """uvloop accepts one connection from each listening socket in a turn of the loop.

    A busy loop has few turns a second, so with one socket a crowd of viewers would keep everyone
    else waiting. Each copy, and what it accepts, takes some of the reserved descriptors.
    """
    return [listener, *(listener.dup() for _ in range(reserved_files() // 16 - 1))]


async def _serve(
    launch: Launch, listener: socket.socket, keys: Connection, on_ready: Callable[[], None]
) -> None:
    server_class = await choose_server(launch.settings)
    async with running(launch) as app:
        server = server_class(app)

        def stop(*_: object) -> None:
            server.should_exit = True

        # uvicorn raises its signal again when it has stopped, which must not skip the clean-up.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        loop = asyncio.get_running_loop()

        def take_keys() -> None:
            try:
                fresh = keys.recv()
            except EOFError:
                loop.remove_reader(keys.fileno())
                return
            metrics.KEYS_STALE.set(fresh is None)
            if fresh is not None:
                app.use_keys(fresh)

        loop.add_reader(keys.fileno(), take_keys)
        # uvloop made the pipe non-blocking, but a long list of keys arrives in parts.
        os.set_blocking(keys.fileno(), True)
        if parent := multiprocessing.parent_process():

            def stop_with_parent() -> None:
                loop.remove_reader(parent.sentinel)
                stop()

            loop.add_reader(parent.sentinel, stop_with_parent)
        gc.freeze()  # No collection needs to walk the libraries' objects again.
        gc.set_threshold(10_000)  # A batch in flight is thousands of objects, and no garbage.
        # While a thread is busy, the loop waits this long for the GIL after each system call.
        sys.setswitchinterval(0.001)
        try:
            listener.listen(BACKLOG)
        except OSError:
            raise StartError(f"Another program took {launch.url}. Give another --port.") from None
        on_ready()
        await server.serve(_with_copies(listener))


def work(
    launch: Launch, listener: socket.socket, keys: Connection, on_ready: Callable[[], None]
) -> None:
    """Serve until SIGTERM, Ctrl-C, or the death of the process that started this one.

    Each list that arrives on `keys` replaces the keys. None says that a reload failed.
    """
    uvloop.run(_serve(launch, listener, keys, on_ready))
