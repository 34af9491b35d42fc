"""What the scripts do for the Writer, seen from this process on a real Redis."""

import asyncio
from types import SimpleNamespace

import pytest
from pydantic import create_model
from redis import Redis

from stepwire.live.redis import scripts
from stepwire.live.service import Live
from stepwire.live.write import encoding
from stepwire.live.write.envelope_jobs import append_job, ordinary_job
from stepwire.protocol import events, ids
from stepwire.protocol.envelopes import Batch, NewMessage
from stepwire.protocol.parsing import validate
from stepwire.runtime.settings import Key, load_settings
from tests.support.servers.redis_server import RedisServer
from tests.support.service import text, unique

KEY = Key(org="org", name="key", role="agent", secret="s" * 32)


async def nothing(*_):
    return {}


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as running:
        yield running


@pytest.fixture
async def live(redis):
    """Nothing runs in its background. `calls` has each script call's script, keys and reply."""
    empty = SimpleNamespace(find=nothing, stored_statuses=nothing, withhold=nothing)
    empty.surely_lacks = lambda _: False
    live = Live(redis.url, load_settings(), empty, empty, empty)
    live.calls, run = [], live.backend.run

    async def recorded(script, *arguments, keys=()):
        reply = await run(script, *arguments, keys=keys)
        live.calls.append((script, keys, reply))
        return reply

    live.backend.run = recorded
    yield live
    await live.backend.close()
    redis.client.flushall()


async def opened(live, **options):
    new = NewMessage.model_construct(conversation_id=unique(), request_id="r1", **options)
    return (await live.publisher.open("org", "key", new))[0]


def job(message, *given, key_name="key", **more):
    return append_job(
        "org", key_name, message, validate(Batch, {"events": list(given), **more}, load_settings())
    )


def delta(message, index, kind="text"):
    events = [{"type": kind, "delta": f"{index}"}]
    given = {"message_id": message, "producer": "run", "index": index, "events": events}
    return ordinary_job(KEY, given, load_settings())


@pytest.mark.parametrize("kind", ["text", "reasoning"])
async def test_each_delta_but_the_first_is_appended_as_a_row(live, kind):
    message = await opened(live)
    await live.publisher.publish([delta(message, 0, kind)])
    live.calls.clear()
    receipts = await live.publisher.publish([delta(message, index, kind) for index in (1, 2, 3)])
    [(_, _, reply)] = live.calls
    # Only delta_rows.lua answers with a bare number.
    assert reply.startswith(b"[[2,3,4],")
    assert [each["next_index"] for each in receipts] == [2, 3, 4]
    assert (await live.reader.snapshot("org", message))[kind] == "0123"


async def test_deltas_keep_their_order_when_one_cannot_take_the_short_cut(live):
    message = await opened(live)
    step = job(message, {"step": "a"}, producer="other")
    await live.publisher.publish([delta(message, 0), delta(message, 1), step, delta(message, 2)])
    snapshot = await live.reader.snapshot("org", message)
    assert (snapshot["text"], snapshot["steps"][0]["text_offset"]) == ("012", 2)


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        (events.StepEvent, {"type": "step", "name": "s"}),
        (events.DeltaEvent, {"type": "text", "delta": "a"}),
        (events.DeltaEvent, {"type": "reasoning", "delta": "a"}),
        (events.TextResetEvent, {"type": "text_reset"}),
        (events.DataEvent, {"type": "data", "name": "d"}),
        (events.DataEvent, {"type": "a_new_type", "name": "d"}),
        (events.ActionEvent, {"type": "action", "id": "a", "name": "a"}),
        (events.CompletedEvent, {"type": "completed"}),
        (events.FailedEvent, {"type": "failed", "category": "safety"}),
        (events.CancelledEvent, {"type": "cancelled"}),
    ],
)
async def test_a_new_field_of_an_event_reaches_viewers_with_no_other_change(live, model, fields):
    value = {"big": 2**70, "empty": [], "text": 'a"\u2028'}
    event = create_model("Later", __base__=model, novel=(dict, ...)).model_construct(
        **fields, novel=value
    )
    message = await opened(live)
    await live.publisher.publish(
        [append_job("org", "key", message, Batch.model_construct(events=[event]))]
    )
    [frame] = (await live.reader.read("org", message, "0")).frames().parsed()
    assert (frame["type"], frame["novel"]) == (fields["type"], value)


async def test_a_restored_action_keeps_a_field_that_no_script_knows(live):
    later = create_model("Later", __base__=events.ActionEvent, novel=(int, ...))
    proposal = later.model_construct(type="action", id="a", name="a", novel=7)
    batch = Batch.model_construct(events=[proposal, events.CompletedEvent(type="completed")])
    message = await opened(live)
    await live.publisher.publish([append_job("org", "key", message, batch)])
    record = await live.reader.record("org", message)
    [piece] = encoding.encode_restore(record, {}, b"{}")["actions"]
    assert b'"novel":7' in piece["members"]


async def test_long_strings_reach_their_own_events_in_a_call_of_several_jobs(live):
    first, second = await opened(live), await opened(live)
    step = {"type": "step", "id": "s", "name": "s", "meta": {"a": '"' * 2000}}
    done = {"step": "agent_done", "text": "é" * 2000}
    jobs = [
        job(first, text("é\n" * 2000), step | {"private": {"b": "p" * 2000}}),
        job(second, done),
    ]
    await live.publisher.publish(jobs)
    delta, shown = (await live.reader.read("org", first, "0")).frames().parsed()
    assert (delta["delta"], shown["meta"]) == ("é\n" * 2000, step["meta"])
    assert (await live.reader.record("org", first)).private == {"s": {"b": "p" * 2000}}
    assert (await live.reader.snapshot("org", second))["text"] == done["text"]


async def test_a_turn_that_the_log_has_is_not_read_for_it_again(live):
    message = await opened(live)
    await live.publisher.publish([job(message, {"type": "completed"})])
    await live.outbox.ack([await live.reader.record("org", message, unless_logged=True)])
    assert await live.reader.record("org", message, unless_logged=True) is None
    await live.publisher.publish([job(message, {"type": "log", "fields": {"a": 1}})])
    assert (await live.reader.record("org", message, unless_logged=True)).log == {"a": 1}


async def test_a_call_ends_early_when_light_jobs_turn_out_to_be_much_work(live):
    proposals = [
        {"type": "action", "id": number, "name": "a", "args": {"body": "x" * 60_000}}
        for number in range(15)
    ]
    messages = [await opened(live) for _ in range(5)]
    await live.publisher.publish([job(message, *proposals) for message in messages])
    live.calls.clear()
    receipts = await live.publisher.publish([job(each, {"type": "cancelled"}) for each in messages])
    assert [each["seq"] for each in receipts] == [31] * 5
    assert len(live.calls) == 3
    live.calls.clear()
    assert len(await live.outbox.take(100)) == 5
    assert [script for script, *_ in live.calls].count(scripts.OUTBOX_TAKE) == 3


async def test_a_message_records_the_part_of_each_other_key(live):
    message = await opened(live)
    work = [("helps", {"step": "a"}), ("writes", text("a")), ("writes", {"type": "completed"})]
    work += [("writes", {"step": "b"}), ("comes late", {"step": "c"})]
    await live.publisher.publish([job(message, event, key_name=name) for name, event in work])
    *_, contents = (
        await live.backend.run(scripts.READ, 0, {"items": [{"id": message, "whole": True}]})
    )[0]
    for part in (b'"helps":"helper"', b'"writes":"author"', b'"comes late":"latecomer"'):
        assert part in contents[0]
    assert [b"adds_only" in entry for entry in contents[-1]] == [False, True]


async def test_a_backlog_in_the_outbox_serves_every_shard_before_any_twice(live):
    waiting = {ids.shard_of(ids.scope_of(await opened(live))) for _ in range(200)}
    taken = [(await live.outbox.take(1))[0].message_id for _ in waiting]
    assert sorted(ids.shard_of(ids.scope_of(each)) for each in taken) == sorted(waiting)


async def test_the_scripts_of_a_whole_turn_use_only_keys_that_they_declare(live, redis):
    # The arguments of a call hold binary data.
    with Redis.from_url(redis.url, protocol=2, encoding_errors="replace").monitor() as monitor:
        message = await opened(live, idle_timeout=0.001)
        await live.publisher.publish([delta(message, 0)])
        await live.publisher.publish([delta(message, 1)])
        await live.publisher.publish([job(message, {"step": "a", "private": {"a": 1}})])
        while not (await live.reader.snapshot("org", message))["settled"]:
            await live._sweep(0)
            await asyncio.sleep(0)
        await live.outbox.abandoned([message])
        await live.outbox.ack(await live.outbox.take(10))
        await live.outbox.backlog()
        await live.erase("org")
        redis.client.echo("end")
        declared, used = set(), 0
        while (heard := monitor.next_command())["command"] != "ECHO end":
            name, *words = heard["command"].split(" ")
            if name in ("EVAL", "EVALSHA"):
                declared = set(words)
            elif heard["client_type"] == "lua" and name not in ("TIME", "SPUBLISH"):
                assert words[0] in declared, heard["command"][:120]
                used += 1
    assert used > 100
