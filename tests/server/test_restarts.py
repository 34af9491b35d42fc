"""A worker that ends is started again, and one that stops answers what it was asked."""

import http.client
import json
import sqlite3
from contextlib import closing

from stepwire.server.workers import restart_pause
from tests.faults.deployment import workers_of
from tests.support.service import Service, ok
from tests.support.waiting import PATIENCE, until


def test_the_pause_doubles_while_workers_keep_failing_and_ends_once_one_has_lasted():
    pauses = [restart_pause(None, seconds_served=5)]
    for seconds_served in (0, 0, 2, 0, 0, 0, 0, 31):
        pauses.append(restart_pause(pauses[-1], seconds_served))
    assert pauses == [0, 1, 2, 4, 8, 16, 30, 30, 0]


def test_a_worker_that_cannot_start_again_says_why_and_is_tried_later(tmp_path, redis_server):
    with Service(tmp_path, workers=2, redis_url=redis_server.url) as service:

        def restarts():
            lines = (line for line in service.log().splitlines(True) if line.endswith("}\n"))
            return [json.loads(line) for line in lines if "is started again" in line]

        redis_server.kill()
        workers_of(service)[0].kill()
        killed, failed = until(lambda: len(restarts()) > 1 and restarts())[:2]
        assert (killed["pause_seconds"], killed["cause"]) == (0, None)
        assert failed["pause_seconds"] == 1 and "Redis" in failed["cause"]
        assert service.http.get("/healthz").status_code == 200


def test_a_request_that_outlasts_a_stop_is_told_to_try_again(tmp_path):
    with (
        Service(tmp_path) as service,
        closing(sqlite3.connect(tmp_path / "data/turns.sqlite", timeout=PATIENCE)) as other_writer,
        closing(http.client.HTTPConnection("127.0.0.1", service.port, timeout=PATIENCE)) as peer,
    ):
        other_writer.execute("BEGIN IMMEDIATE")
        peer.request("DELETE", "/v1/conversations/c1")
        ok(service.http.get("/healthz"))
        service.process.terminate()
        reply = peer.getresponse()
        assert reply.status == 503
        assert "shutting down" in json.load(reply)["error"]["message"]
        other_writer.rollback()
        assert service.process.wait(PATIENCE) == 0
