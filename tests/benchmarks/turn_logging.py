"""What logging costs the service, and whether the drain keeps up.

    python -m tests.benchmarks.turn_logging drain [--database-url URL] [--rate 600] [--workers 1]
    python -m tests.benchmarks.turn_logging cpu [--database-url URL] [--seconds 10]

`drain` posts turns of 8 steps, each accepted a second before it ends, so each is logged twice.
It keeps up if the outbox stays young. `logged_a_second` includes the time that emptying it takes,
so it is always below `--rate`. The mark is 500.
`cpu` streams 100 turns of 300 events at a time, each to one viewer: an event of
each turn in one POST every 20 ms. It compares the CPU of the service and its Redis with that of
one that has no turn log. A PostgreSQL server's own CPU is not counted. The mark is 10% more.
"""

import argparse
import itertools
import json
import random
import selectors
import socket
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest import mock

import psutil

from stepwire.protocol.ids import message_id
from tests.benchmarks.seed_turns import random_turn
from tests.support import service as harness
from tests.support.service import Service, ok, text, unique

STREAMS = 100
EVENTS = 300
WITHOUT_LOG = """
from unittest.mock import MagicMock
from stepwire import cli
from stepwire.server import app
class EmptyArchive(app.SqlArchive):
    def surely_lacks(self, message_id):
        return True
app.SqlArchive, app.BackgroundWork = EmptyArchive, MagicMock()
cli.main()
"""


def scripts(count):
    """Each is the options of a turn, its 8 steps, and the words of its answer."""
    rng = random.Random(2)
    for _ in range(count):
        turn = random_turn(rng)
        steps = [
            {"type": "step", "private": turn.private.get(step["id"], {})}
            | {name: step[name] for name in ("id", "name", "kind", "status")}
            for step in turn.snapshot["steps"]
        ]
        words = " ".join(random_turn(rng).snapshot["text"] for _ in range(8)).split()
        yield {"input": turn.snapshot["input"], "user_id": unique(), "agent": "help"}, steps, words


def paced(seconds, interval):
    start = time.monotonic()
    for tick in range(round(seconds / interval)):
        time.sleep(max(0, start + tick * interval - time.monotonic()))
        yield tick


def post(service, envelopes):
    assert not [
        receipt for receipt in ok(service.post("/v1/events", envelopes)) if "error" in receipt
    ]


def cpu_seconds(service):
    process = psutil.Process(service.process.pid)
    return sum(sum(each.cpu_times()[:2]) for each in (process, *process.children(recursive=True)))


@contextmanager
def serving(database_url, *, logging=True, **settings):
    settings |= {"database_url": database_url} if database_url else {}
    unlogged = mock.patch.object(harness, "STEPWIRE", [sys.executable, "-c", WITHOUT_LOG])
    with (
        tempfile.TemporaryDirectory() as folder,
        nullcontext() if logging else unlogged,
        Service(Path(folder), **settings) as service,
    ):
        yield service


def drain(database_url, rate, seconds, workers=1):
    turns, endings, ages = itertools.cycle(scripts(100)), {}, []
    with serving(database_url, workers=workers) as service:
        before = ok(service.http.get("/v1/usage/summary"))["outcomes"]["completed"]
        start, cpu = time.monotonic(), cpu_seconds(service)
        for tick in paced(seconds + 1, 0.1):
            envelopes = endings.pop(tick, [])
            for options, steps, words in itertools.islice(
                turns, rate // 10 * (tick < 10 * seconds)
            ):
                address = {"conversation_id": unique(), "request_id": "r1"}
                envelopes.append(address | options | {"events": steps[:1]})
                done = {"type": "completed", "text": " ".join(words[:60])}
                endings.setdefault(tick + 10, []).append(address | {"events": [*steps[1:], done]})
            post(service, envelopes)
            if tick % 17 == 0:
                ages.append(service.metric("stepwire_outbox_age_seconds"))
        posted = time.monotonic()
        # A look at the metrics costs the service as much as several turns do.
        while service.metric("stepwire_outbox_depth"):
            time.sleep(0.5)
        emptied, cpu = time.monotonic(), cpu_seconds(service) - cpu
        logged = ok(service.http.get("/v1/usage/summary"))["outcomes"]["completed"] - before
    return {
        "posted": rate * seconds,
        "logged": logged,
        "turns_a_second": round(logged / (posted - start - 0.9)),
        "logged_a_second": round(logged / (emptied - start - 0.9)),
        "oldest_in_outbox_s": round(max(ages), 2),
        "emptied_after_s": round(emptied - posted, 2),
        "cpu_ms_a_turn": round(1000 * cpu / logged, 2),
        "cores_used": round(cpu / (emptied - start), 2),
    }


def read_and_drop(viewers, stop):
    while not stop.is_set():
        for ready, _ in viewers.select(0.05):
            if not ready.fileobj.recv(65536):
                viewers.unregister(ready.fileobj).fileobj.close()


def cpu_ms_a_turn(service, seconds):
    """Measured once the streams are spread evenly over a turn's length."""
    turns, running = itertools.cycle(list(scripts(100))), []
    viewers, stop = selectors.DefaultSelector(), threading.Event()
    threading.Thread(target=read_and_drop, args=(viewers, stop), daemon=True).start()
    for tick in paced(seconds + EVENTS * 0.02, 0.02):
        if tick == EVENTS:
            cpu = cpu_seconds(service)
        new = tick % (EVENTS // STREAMS) == 0
        if new:
            options, steps, words = next(turns)
            address = {"conversation_id": unique(), "request_id": "r1", "producer": "p"}
            events = [*steps, *(text(f"{word} ") for word in words)][: EVENTS - 1]
            envelopes = (
                address | (options if index == 0 else {}) | {"index": index, "events": [event]}
                for index, event in enumerate([*events, {"type": "completed"}])
            )
            running.append(iter(list(envelopes)))
        post(service, [each for turn in running if (each := next(turn, None))])
        running = running[-STREAMS:]
        if new:
            path = f"/v1/messages/{message_id('default', address['conversation_id'], 'r1')}/stream"
            viewer = socket.create_connection(("127.0.0.1", service.port))
            viewer.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            viewers.register(viewer, selectors.EVENT_READ)
    cpu = cpu_seconds(service) - cpu
    stop.set()
    return 1000 * cpu / (seconds / 0.02 * STREAMS / EVENTS)


def cpu(database_url, seconds):
    spent = {}
    for name, logging in (("without_log_ms", False), ("with_log_ms", True)):
        with serving(database_url, logging=logging) as service:
            spent[name] = round(cpu_ms_a_turn(service, seconds), 2)
    added = spent["with_log_ms"] / spent["without_log_ms"] - 1
    return spent | {"added_percent": round(100 * added, 1)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["drain", "cpu"])
    parser.add_argument("--database-url", help="SQLite in a temporary folder, by default")
    parser.add_argument("--rate", type=int, default=600)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--seconds", type=int)
    given = parser.parse_args()
    if given.what == "drain":
        print(json.dumps(drain(given.database_url, given.rate, given.seconds or 15, given.workers)))
    else:
        print(json.dumps(cpu(given.database_url, given.seconds or 10)))
