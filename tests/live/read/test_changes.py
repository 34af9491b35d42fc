"""R6 without polling: Redis says which conversations have changed, and when it cannot know."""

import asyncio

from stepwire.live.read.changes import Changes
from stepwire.live.redis.backend import Backend
from stepwire.protocol import ids
from stepwire.runtime.settings import Settings
from tests.support.service import Service, text


async def test_changes_name_each_conversation_with_a_broadcast(tmp_path, redis_server):
    backend = Backend(redis_server.url, Settings.model_construct())
    changes = Changes(backend)

    with Service(tmp_path, redis_url=redis_server.url) as node:
        _, busy = node.create(), node.create()
        for event in (text("a"), text("b"), {"type": "completed"}):
            while await changes.since_last(0) != []:
                pass
            node.publish(busy, event)
            assert set(await changes.since_last(0)) == {ids.scope_of(busy)}

    doubts = changes.doubts
    redis_server.client.flushall()
    assert await changes.since_last(0) is None
    with redis_server.rolled_back():
        await asyncio.sleep(0.01)  # A mark is a time in milliseconds.
        assert await changes.since_last(0) == []
    assert await changes.since_last(0) is None
    assert changes.doubts >= doubts + 2
    await backend.close()
