"""Deltas reach Redis as rows, and a row gives what a whole job gives."""

import random

import pytest
from redis import Redis

from stepwire import Stepwire
from tests.support.service import Service, ok, text, unique


@pytest.mark.parametrize("in_array", [False, True])
def test_a_posted_delta_reaches_redis_as_a_row_and_reads_no_head(node, redis, in_array):
    message = node.create()
    node.publish(message, text("a"), producer="run", index=0)
    envelope = {"message_id": message, "producer": "run", "index": 1, "resends": True}
    envelope["events"] = [text("b") | {"at": 10**12}]
    with Redis.from_url(redis.url, protocol=2, encoding_errors="replace").monitor() as monitor:
        ok(node.post("/v1/events", [envelope] if in_array else envelope))
        heard = iter(lambda: monitor.next_command()["command"], None)
        read = next(each for each in heard if each.startswith("HMGET") and "p:run" in each)
        written = next(each for each in heard if each.startswith("HSET") and message in each)
    # The full path would read and write the field "head" too.
    assert read.split()[2:] == ["tip", "p:run"]
    assert written.split()[2] == "tip"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    limits = {"buffer_events": 7, "max_text_bytes": 60, "max_message_bytes": 1500}
    with Service(tmp_path_factory.mktemp("small"), **limits) as running:
        yield running


@pytest.mark.parametrize("seed", range(15))
def test_a_message_ends_the_same_by_either_path(small, seed):
    rare = [{"type": "text_reset"}, text("\ud83d"), {"type": "step", "id": "s", "name": "s"}]
    results = []
    for extra in ({}, {"agent": "a"}):  # An envelope with an option gets no row.
        chance, message, sent, seen = random.Random(seed), small.create(), {}, []
        for turn in range(40):
            producer = "other" if chance.random() < 0.05 else "run"
            pool = [text("é😀"), text(""), text("abc")] * 6 + rare
            count = chance.choice([1, 1, 1, 1, 2, 3])
            events = [each | {"at": 10**12} for each in chance.choices(pool, k=count)]
            if "delta" in events[0] and chance.random() < 0.5:
                events[0]["type"] = "reasoning"
            if turn == 37:
                events.append({"type": "cancelled", "at": 10**12})
            index = max(sent.get(producer, 0) - (chance.random() < 0.1), 0)
            reply = small.send(message, *events, producer=producer, index=index, **extra).json()
            sent[producer] = reply.get("next_index", sent.get(producer, 0))
            seen.append(reply | {"message_id": None})
        small.post(f"/v1/messages/{message}/cancel")
        end = small.snapshot(message)
        replay = small.stream(message, str(max(end["seq"] - 7, 0))).rest()
        offsets = [step["text_offset"] for step in end["steps"]]
        deltas = [(each["type"], each.get("delta")) for each in replay]
        results.append((seen, end["text"], end["reasoning"], offsets, deltas))
    assert results[0] == results[1]


def test_a_text_that_a_mended_half_takes_past_its_limit_stops_no_other_event(small):
    message = small.create()
    small.publish(message, text("a" * 59), text("\ud83d"), text("b"))
    small.publish(message, {"type": "reasoning", "delta": "c"}, {"step": "llm_call"})
    assert small.send(message, text("d")).json()["error"]["code"] == "too_large"


def test_the_deltas_of_the_python_sdk_are_rows(node, redis):
    with Redis.from_url(redis.url, protocol=2, encoding_errors="replace").monitor() as monitor:
        wire = Stepwire(node.url, node.settings["keys"][0]["secret"])
        with wire.message(unique(), "r1") as message:
            for report in (message.reasoning, message.reasoning, message.text, message.text):
                report("a")
                wire.flush()
        wire.close()
        redis.client.echo("end")
        heard = list(iter(lambda: monitor.next_command()["command"], "ECHO end"))
    # A row is the only job that writes `tip` first.
    assert sum(each.split(" ")[::2][:2] == ["HSET", "tip"] for each in heard) == 2
