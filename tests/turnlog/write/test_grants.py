import asyncio
import random

import pytest
from sqlalchemy import Engine, event

from stepwire.protocol.ids import message_id
from stepwire.protocol.ports import StoredStatus
from stepwire.turnlog.db.database import Database
from stepwire.turnlog.write.grants import SqlGrants

FIRST, SECOND = (message_id("acme", "c1", request) for request in ("r1", "r2"))


def claim(grants, claim_id, message=FIRST, action="a1", key=None):
    return grants.claim("acme", message, action, claim_id=claim_id, key=key, expires_at=5)


async def test_fifty_claims_on_two_nodes_are_all_told_the_same_winner(log):
    other = Database(log.database.url)
    nodes = [SqlGrants(log.database), SqlGrants(other)]
    stored_statuses = await asyncio.gather(*(claim(nodes[n % 2], f"claim{n}") for n in range(50)))
    await other.close()
    (stored_status,) = set(stored_statuses)
    assert stored_status == StoredStatus("claimed", stored_status.claim_id, 5)


async def test_a_key_is_granted_once_in_a_conversation(log):
    grants = SqlGrants(log.database)
    racing = (claim(grants, "x", m, f"a{n}", "order-7") for m in (FIRST, SECOND) for n in range(5))
    stored_statuses = await asyncio.gather(*racing)
    assert stored_statuses.count(StoredStatus("claimed", "x", 5)) == 1
    assert stored_statuses.count(StoredStatus("cancelled", reason="key_used")) == 9
    elsewhere = message_id("acme", "c2", "r1")
    for _ in range(2):
        assert (await claim(grants, "x", elsewhere, key="order-7")).status == "claimed"


async def test_the_first_of_a_claim_and_a_cancel_stands(log):
    grants = SqlGrants(log.database)
    await claim(grants, "x")
    await grants.withhold("acme", FIRST, {"a1": "cancelled", "a2": "denied"})
    assert await claim(grants, "y", action="a2", key="unused") == StoredStatus("denied")
    assert (await claim(grants, "y", action="a3", key="unused")).status == "claimed"
    assert (await grants.stored_statuses([FIRST, SECOND]))[FIRST]["a1"].status == "claimed"


async def test_only_the_claimant_gives_the_result_and_only_once(log):
    grants = SqlGrants(log.database)
    await claim(grants, "x")
    for claim_id, status in [("y", "failed"), ("x", "done"), ("x", "failed")]:
        await grants.finish(FIRST, "a1", claim_id=claim_id, status=status)
    assert await grants.stored_statuses([FIRST, SECOND]) == {
        FIRST: {"a1": StoredStatus("done", "x", 5)}
    }


async def test_a_crowd_of_claims_and_results_takes_a_few_statements(log):
    grants, statements = SqlGrants(log.database), []
    await claim(grants, "x")

    async def act(number):
        message = message_id("acme", f"c{number}", "r1")
        assert (await claim(grants, "x", message, "a2", "key")).status == "claimed"
        await grants.finish(message, "a2", claim_id="x", status="done")
        return message

    def count(*arguments):
        statements.append(arguments[2])

    event.listen(Engine, "before_cursor_execute", count)
    try:
        messages = await asyncio.gather(*map(act, range(500)))
    finally:
        event.remove(Engine, "before_cursor_execute", count)
    assert len(statements) < 100
    stored = await grants.stored_statuses(messages)
    assert {stored[each]["a2"].status for each in messages} == {"done"}


@pytest.mark.parametrize("seed", range(5))
async def test_two_runs_of_a_job_that_claim_keys_in_any_order_get_each_once(log, seed):
    other, dice = Database(log.database.url), random.Random(seed)
    runs = [(SqlGrants(log.database), FIRST), (SqlGrants(other), SECOND)]
    wanted = [(*run, f"key{number}") for run in runs for number in range(60)]
    dice.shuffle(wanted)
    given = await asyncio.gather(
        *(claim(node, "x", message, f"a{dice.random()}", key) for node, message, key in wanted)
    )
    await other.close()
    granted = [key for (*_, key), each in zip(wanted, given, strict=True) if each.claim_id]
    assert sorted(granted) == sorted(f"key{number}" for number in range(60))


async def test_a_former_key_keeps_out_only_the_claim_that_names_it(log):
    grants = SqlGrants(log.database)
    await claim(grants, "x", key="old")
    claims = (
        grants.claim("acme", SECOND, key, claim_id="y", key=key, expires_at=5, former_keys=[former])
        for key, former in [("a", "unused"), ("b", "old"), ("c", "unused")]
    )
    assert [each.reason for each in await asyncio.gather(*claims)] == [None, "key_used", None]
    assert (await claim(grants, "y", SECOND, "d", key="b")).status == "claimed"
