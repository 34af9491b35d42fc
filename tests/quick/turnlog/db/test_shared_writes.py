import asyncio
import random

import pytest

from stepwire.turnlog.db.faults import Outage, Trouble
from stepwire.turnlog.db.shared_writes import SharedWrites


class Store:
    """A transaction takes a few turns of the loop, and fails whole."""

    def __init__(self):
        self.shared, self.tried, self.committed = SharedWrites(), [], []
        self.is_away = False

    async def _write(self, works):
        self.tried.append(works)
        for _ in range(3):
            await asyncio.sleep(0)
        if self.is_away:
            raise Outage(Trouble.NO_ANSWER)
        if any(work < 0 for work in works):
            raise ValueError
        self.committed += works

    async def put(self, work):
        await self.shared.run(work, self._write)
        assert work in self.committed

    async def put_all(self, works):
        return await asyncio.gather(*map(self.put, works), return_exceptions=True)


async def test_a_crowd_takes_few_transactions_and_keeps_its_order():
    store = Store()
    assert await store.put_all(range(101)) == [None] * 101
    assert [len(works) for works in store.tried] == [1, 50, 50]
    assert store.committed == list(range(101))


async def test_a_crowd_does_not_wait_for_an_outage_one_by_one():
    store = Store()
    store.is_away = True
    assert {type(each) for each in await store.put_all(range(30))} == {Outage}
    assert len(store.tried) == 2


@pytest.mark.parametrize("seed", range(30))
async def test_a_caller_that_fails_or_leaves_costs_the_others_nothing(seed):
    dice, store, calls, left = random.Random(seed), Store(), {}, set()
    for number in range(1, 60):
        work = -number if dice.random() < 0.1 else number
        calls[work] = asyncio.create_task(store.put(work))
        for _ in range(dice.randrange(3)):
            await asyncio.sleep(0)
        if dice.random() < 0.2 and calls[leaving := dice.choice(list(calls))].cancel():
            left.add(leaving)
    await asyncio.wait(calls.values())
    for work in calls.keys() - left:
        assert type(calls[work].exception()) is (ValueError if work < 0 else type(None))
    assert store.committed == sorted(set(store.committed))
