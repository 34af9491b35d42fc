import asyncio
import random
import time

import pytest
from structlog.testing import capture_logs

from stepwire.protocol.errors import Refusal
from stepwire.runtime import tasks as tasks_module
from stepwire.runtime.tasks import TICK, Tasks, until_next_round


async def test_a_periodic_job_outlasts_whatever_a_round_raises():
    errors = [KeyError(), asyncio.CancelledError(), Refusal("unavailable", "It is away.")]
    tasks, has_outlasted = Tasks(), asyncio.Event()

    async def work():
        if errors:
            raise errors.pop()
        has_outlasted.set()

    with capture_logs() as logs:
        tasks.every(0, work)
        await has_outlasted.wait()
        await tasks.close()
    assert [line["event"] for line in logs] == ["A periodic task failed"] * 2


async def test_a_task_that_is_cancelled_has_not_failed():
    tasks, failures = Tasks(), []
    tasks.spawn(asyncio.sleep(60), on_failure=lambda: failures.append(1))
    await asyncio.sleep(0)
    await tasks.close()
    assert failures == []


def test_rounds_fall_on_shared_ticks_and_none_comes_twice(monkeypatch):
    chance, first_tick = random.Random(1), tasks_module._FIRST_TICK
    for _ in range(1000):
        interval = TICK * chance.randint(1, 10)
        now = first_tick + chance.uniform(0, 10**6)
        with monkeypatch.context() as patch:
            patch.setattr(time, "monotonic", lambda now=now: now)
            wait = until_next_round(interval)
        ticks = (now + wait - first_tick) / TICK
        assert ticks == pytest.approx(round(ticks), abs=0.001)
        assert 0.499 < wait / interval < 1.501
