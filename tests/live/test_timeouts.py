"""W5: no spinner hangs."""

import time

from tests.support.service import Service, text
from tests.support.streams import folded
from tests.support.waiting import until


def test_a_silent_agents_message_fails_with_nobody_watching(service):
    message = service.create()
    running = {"type": "step", "name": "tool", "status": "running"}
    service.publish(message, text("half"), running, idle_timeout=0.3)
    until(lambda: service.snapshot(message)["settled"])
    snapshot = service.snapshot(message)
    assert (snapshot["state"], snapshot["text"]) == ("failed", "half")
    assert (snapshot["error"]["category"], snapshot["steps"][0]["status"]) == (
        "timeout",
        "cancelled",
    )


def test_heartbeats_outlast_the_idle_timeout_but_not_the_longest_duration(service):
    message = service.create(idle_timeout=4, max_duration=6)
    until(lambda: service.publish(message)["state"] == "failed")
    snapshot = service.snapshot(message)
    assert snapshot["error"]["message"] == "The agent took too long."
    assert snapshot["ended_at"] - snapshot["created_at"] >= 6000


def test_an_outage_is_not_held_against_the_agent(tmp_path, redis_server):
    with Service(tmp_path, redis_url=redis_server.url) as service:
        message = service.create(idle_timeout=4)
        service.stop()
        stopped = time.time()
        until(lambda: time.time() > stopped + 4)
        restarted = time.time()
        snapshot = folded(service.start().stream(message).rest())
    assert snapshot["error"]["category"] == "timeout"
    assert snapshot["ended_at"] >= (restarted + 4) * 1000 - 1
