"""A message that is damaged in Redis fails alone."""

import json
import re

import pytest

from stepwire.live.redis import keys
from tests.support.service import ok, refused, text, unique
from tests.support.waiting import until

COMPLETED = {"type": "completed"}
DAMAGE = {
    "head": lambda client, key: client.hset(key, "head", b"\xdc\xff"),
    "counters": lambda client, key: client.hset(key, "tip", "short"),
    "hash": lambda client, key: client.set(key, "a string"),
    "buffer": lambda client, key: client.set(f"{key}:buffer", "a string"),
}


def key_of(message):
    return keys.of_contents(message)[0]


def logged_failures(node):
    lines = (json.loads(line) for line in node.log().splitlines() if "A script failed" in line)
    return [(line["script"], line["cause"], line["exception"]) for line in lines]


@pytest.fixture(autouse=True)
def repaired(redis):
    yield
    redis.client.flushall()


@pytest.mark.parametrize("event", [text("b"), {"step": "a"}])
@pytest.mark.parametrize("damage", DAMAGE)
def test_the_other_jobs_of_a_call_get_their_receipts(node, redis, damage, event):
    messages = [node.create() for _ in range(3)]
    for message in messages:
        node.publish(message, text("a"), producer="run", index=0)
    DAMAGE[damage](redis.client, key_of(messages[1]))
    envelopes = [
        {"message_id": message, "producer": "run", "index": 1, "events": [event]}
        for message in messages
    ]
    if damage == "head":
        envelopes[1]["events"].append({"step": "a"})  # Text alone does not read the head.
    before, bad, after = ok(node.post("/v1/events", envelopes))
    assert (before["seq"], bad["error"]["code"], after["seq"]) == (2, "internal", 2)
    assert refused(node.post("/v1/events", envelopes[1])) == (500, "internal")
    _, cause, traceback = [each for each in logged_failures(node) if each[0].startswith("write")][
        -1
    ]
    assert re.search(r"at lua/lib/(store|buffer|delta_rows)\.lua:\d+\n.*at lua/", cause, re.DOTALL)
    assert "Traceback" in traceback
    assert "Redis does not answer" not in node.log()


@pytest.mark.parametrize("events", [[text("b")], [text("b"), {"step": "a"}]])
def test_a_job_that_failed_halfway_doubles_no_text_when_it_is_sent_again(node, redis, events):
    message = node.create()
    node.publish(message, text("a"), producer="run", index=0)
    DAMAGE["buffer"](redis.client, key_of(message))
    assert node.send(message, *events, producer="run", index=1).status_code == 500
    redis.client.delete(f"{key_of(message)}:buffer")
    node.publish(message, *events, producer="run", index=1)
    assert node.snapshot(message)["text"] == "ab"


def test_timeouts_the_drain_reads_and_erasure_go_on_beside_damaged_messages(node, redis):
    conversation, user = unique(), unique()
    damaged = [node.create(conversation, each, user_id=user) for each in DAMAGE]
    deadlines, due = keys.of_scope(damaged[0][4:], "deadlines", "outbox:due")
    for message, damage in zip(damaged, DAMAGE.values(), strict=True):
        node.publish(message, text("a"))
        damage(redis.client, key_of(message))
        for index in (deadlines, due):
            redis.client.zadd(index, {message: 1})
    sound = node.create(conversation, "sound", idle_timeout=0.1, user_id=user)

    def logged():
        return ok(node.http.get("/v1/turns", params={"user_id": user, "state": "failed"}))["items"]

    assert [each["message_id"] for each in until(logged)] == [sound]
    assert {"sweep", "outbox_take"} <= {script for script, *_ in logged_failures(node)}
    assert refused(node.http.get(f"/v1/messages/{damaged[0]}")) == (500, "internal")
    assert node.http.delete(f"/v1/users/{user}").is_success
    assert node.http.get(f"/v1/messages/{sound}").status_code == 404


def test_a_damaged_index_stops_the_timeouts_of_no_other_shard(node, redis):
    message = node.create()
    [own] = keys.of_scope(message[4:], "deadlines")
    for index in set(keys.of_shards([0, 1], "deadlines")) - {own}:
        redis.client.set(index, "a string")
    node.publish(message, idle_timeout=0.1)
    assert until(lambda: node.snapshot(message)["error"])["category"] == "timeout"


def test_a_full_redis_refuses_the_whole_request_and_stores_none_of_it(node, redis):
    messages = [node.create() for _ in range(2)]
    redis.client.config_set("maxmemory", 1)
    try:
        envelopes = [{"message_id": each, "events": [text("a"), COMPLETED]} for each in messages]
        assert refused(node.post("/v1/events", envelopes)) == (503, "unavailable")
    finally:
        redis.client.config_set("maxmemory", 0)
    assert [node.snapshot(each)["seq"] for each in messages] == [0, 0]
