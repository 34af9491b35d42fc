"""Workloads that only Stepwire has: whole turns through the SDK, resumes and snapshots."""

import asyncio
import json
import statistics
import time

from stepwire import Stepwire
from tests.benchmarks.wire import SocketViewer, Tally, in_slices, mark, watch_sse
from tests.support.service import text, unique
from tests.support.waiting import until

STEPS = 8
DELTA_INTERVAL = 0.025


async def _viewer(site, transport, conversation, tally):
    token = site.service.token(conversation, unique("user"))
    if transport == "sse":
        return await watch_sse(site.port, f"/v1/conversations/{conversation}/stream", tally, token)
    subscribe = json.dumps({"op": "subscribe", "conversation_id": conversation})
    return await SocketViewer.open(site.port, subscribe, tally, token)


def _agents(site, conversations, deltas):
    wire = Stepwire(site.service.url, site.credential)
    messages = [wire.message(each, "r", user_id="u", input="A question?") for each in conversations]
    for number in range(STEPS):
        running = [message.running("tool", kind="tool", number=number) for message in messages]
        time.sleep(DELTA_INTERVAL)
        for step in running:
            step.end(docs_count=3)
    for number in range(deltas):
        for message in messages:
            message.text(mark(number))
        time.sleep(DELTA_INTERVAL)
    for message in messages:
        message.complete()
    assert wire.close(60)


async def turns(site, transport, count, deltas=300):
    """`count` turns at once, each with its own viewer, until all are in the turn log."""
    conversations, tally = [unique() for _ in range(count)], Tally()
    viewers = await in_slices(_viewer(site, transport, each, tally) for each in conversations)
    before, events = sum(site.cpu_seconds()), site.service.metric("stepwire_events_total")
    await asyncio.to_thread(_agents, site, conversations, deltas)
    await tally.reaches(count * deltas)
    until(lambda: site.service.metric("stepwire_outbox_depth") == 0)
    cpu = sum(site.cpu_seconds()) - before
    for viewer in viewers:
        viewer.close()
    return {
        "cpu_ms_per_turn": 1000 * cpu / count,
        "events_per_turn": (site.service.metric("stepwire_events_total") - events) / count,
        "p50_ms": tally.delay_ms(50),
        "p99_ms": tally.delay_ms(99),
    }


def _median_ms(work):
    samples = []
    for _ in range(21):
        start = time.perf_counter()
        work()
        samples.append(1000 * (time.perf_counter() - start))
    return statistics.median(samples)


async def long_message(site, events):
    """A message of 8 steps and this many deltas of 5 bytes: reading it, and what Redis holds."""
    service, redis = site.service, site.redis.client
    conversation = unique()
    message = service.create(conversation)
    service.publish(message, *[{"step": "rag_retrieval", "docs_count": 3}] * STEPS)
    for start in range(0, events, 100):
        service.publish(message, *[text("word ")] * 100, producer="bench", index=start)
    viewer = service.as_caller(service.token(conversation))

    def resume():
        with viewer.stream(message, str(events + STEPS - 100)) as stream:
            assert stream.take(100)[-1]["seq"] == events + STEPS

    held = sum(redis.memory_usage(name, samples=0) for name in redis.keys(f"*{message}*"))
    return {
        "resume_ms": _median_ms(resume),
        "snapshot_ms": _median_ms(lambda: viewer.snapshot(message)),
        "append_ms": _median_ms(lambda: service.publish(message, text("a"), producer="bench")),
        "redis_kib": held / 1024,
    }
