"""The Writer's order, retries and failures, against a script that the test plays."""

import asyncio
import json
from dataclasses import replace

import pytest

from stepwire.live.write import writer
from stepwire.live.write.job import Job
from stepwire.protocol.errors import Refusal
from stepwire.runtime.tasks import Tasks

DONE = {"state": "running"}


def job(message, index=0, **fields):
    return Job("append", "org", f"msg_{message:048x}", index=index, **fields)


def number_of(item):
    return int((item if isinstance(item, str) else item["id"])[4:], 16)


class Rig:
    """It stands for both Redis and the restorer. `answer` plays the script for one item."""

    channel_suffix = ""

    def __init__(self, answer=lambda _: DONE, at_most=None):
        self.answer, self.at_most, self.calls = answer, at_most, []
        self.turn_log_answers = asyncio.Event()
        self.run_jobs = writer.Writer(self, self, Tasks()).run

    def group_of(self, _):
        return 0

    async def run(self, _, __, request, *___, keys):
        await asyncio.sleep(0)
        self.calls.append(request[: self.at_most])
        return json.dumps([[self.answer(item) for item in self.calls[-1]], {}, []]).encode()

    async def look_up(self, jobs):
        await self.turn_log_answers.wait()
        if any(each.key_name == "unreadable" for each in jobs):
            raise Refusal("internal", "")

    def ready_to_create(self, given):
        return self.prepare(given, None) if given.key_name == "surely new" else None

    def prepare(self, given, _):
        if given.new_message is None:
            return "not_found"
        return replace(given, create={"options": {"json": {}}, "inputs": []})


async def test_a_delta_does_not_wait_behind_a_huge_request():
    rig = Rig()
    huge = rig.run_jobs([job(number, event_count=200) for number in range(1, 60)])
    await asyncio.sleep(0)
    await rig.run_jobs([job(0)])
    assert len(rig.calls) == 2
    assert len(await huge) == 59
    assert max(map(len, rig.calls)) <= 3


async def test_a_job_does_not_overtake_a_huge_requests_job_for_its_message():
    rig = Rig()
    huge = rig.run_jobs([job(number, event_count=200) for number in range(20)])
    await asyncio.gather(huge, rig.run_jobs([job(19, index=200)]))
    sent = [item["index"] for call in rig.calls for item in call if number_of(item) == 19]
    assert sent == [0, 200]


@pytest.mark.parametrize("is_redis_away", [False, True])
async def test_only_its_own_conversation_waits_while_a_large_job_is_sent(is_redis_away):
    rig, has_arrived = Rig(), asyncio.Event()
    run_at_once = rig.run

    async def run(script, group, request, *more, keys):
        if number_of(request[0]) == 1:
            await has_arrived.wait()
            if is_redis_away:
                raise Refusal("unavailable", "")
        return await run_at_once(script, group, request, *more, keys=keys)

    rig.run, elsewhere = run, 1 << 96
    own = rig.run_jobs([job(1, events=b"x" * 4_000_000), job(2)])
    assert await rig.run_jobs([job(elsewhere)]) == [DONE]
    later = rig.run_jobs([job(3)])
    assert await rig.run_jobs([job(elsewhere)]) == [DONE]
    has_arrived.set()

    results = await asyncio.gather(own, later, return_exceptions=True)
    sent = [number_of(item) for call in rig.calls for item in call]
    assert sent == [elsewhere, elsewhere] + ([] if is_redis_away else [1, 2, 3])
    assert {type(each) for each in results} == {Refusal if is_redis_away else list}
    assert await rig.run_jobs([job(4)]) == [DONE]


async def test_jobs_that_the_script_had_no_time_for_come_again_in_order():
    rig = Rig(lambda item: {"seq": item["index"]}, at_most=2)
    results = await rig.run_jobs([job(1, index) for index in range(5)])
    assert [item["index"] for call in rig.calls for item in call] == [0, 1, 2, 3, 4]
    assert results == [{"seq": index} for index in range(5)]


async def test_a_row_gets_its_receipt_from_its_seq_or_goes_again_in_full():
    def answer(item):
        if isinstance(item, dict):
            return DONE
        return 7 if number_of(item) == 1 else {"refused": "not_plain"}

    row = {"row": "row", "delta": {"type": "text", "delta": "a"}, "event_count": 1}
    results = await Rig(answer).run_jobs([job(1, 3, **row), job(2, 3, **row)])
    assert results == [{"state": "running", "seq": 7, "next_index": 4}, DONE]


async def test_later_jobs_wait_while_their_message_is_looked_up_and_others_do_not():
    stored = []

    def answer(item):
        if number_of(item) == 1 and not stored and "create" not in item:
            return {"refused": "absent"}
        stored.extend([item["index"]] if number_of(item) == 1 else [])
        return DONE

    rig = Rig(answer)
    first = rig.run_jobs([job(1, 0), job(1, 1, new_message={})])
    await rig.run_jobs([job(2)])
    later = rig.run_jobs([job(1, 2)])
    await rig.run_jobs([job(2)])
    rig.turn_log_answers.set()
    assert (await first, await later) == ([{"refused": "not_found"}, DONE], [DONE])
    assert stored == [1, 2]


async def test_a_new_message_is_created_at_once_unless_it_would_overtake_one_of_its_conversation():
    created = []

    def answer(item):
        created.extend([number_of(item)] if "create" in item else [])
        return DONE if "create" in item else {"refused": "absent"}

    rig = Rig(answer)
    rig.turn_log_answers.set()
    keys = ["surely new", "unsure", "surely new"]
    await rig.run_jobs([job(n, key_name=key, new_message={"a": 1}) for n, key in enumerate(keys)])
    assert ["create" in item for item in rig.calls[0]] == [True, False, False]
    assert created == [0, 1, 2]


async def test_a_record_that_cannot_be_read_fails_only_its_own_job():
    rig = Rig(lambda item: DONE if "create" in item else {"refused": "absent"})
    rig.turn_log_answers.set()
    bad, good = await rig.run_jobs([job(1, key_name="unreadable"), job(2, new_message={})])
    assert (bad["error"].code, good) == ("internal", DONE)


async def test_an_early_job_goes_again_as_soon_as_its_gap_is_filled(monkeypatch):
    monkeypatch.setattr(writer, "_GAP_POLL", 1000)
    monkeypatch.setattr(writer, "_GAP_PATIENCE", 10_000)
    stored = []

    def answer(item):
        if item["index"] > len(stored):
            return {"refused": "gap"}
        stored.append(item["index"])
        return {"next_index": len(stored)}

    results = await asyncio.wait_for(Rig(answer).run_jobs([job(1, 2), job(1, 1), job(1, 0)]), 60)
    assert ([each["next_index"] for each in results], stored) == ([3, 2, 1], [0, 1, 2])


async def test_an_early_job_is_refused_after_a_last_try(monkeypatch):
    monkeypatch.setattr(writer, "_GAP_POLL", 0.001)
    monkeypatch.setattr(writer, "_GAP_PATIENCE", 0.003)
    rig = Rig(lambda _: {"refused": "gap"})
    assert await rig.run_jobs([job(1, 5)]) == [{"refused": "gap"}]
    assert ["last_try" in call[0] for call in rig.calls].index(True) == len(rig.calls) - 1


async def test_an_outage_refuses_the_whole_request():
    def answer(_):
        raise Refusal("unavailable", "away")

    with pytest.raises(Refusal, match="away"):
        await Rig(answer).run_jobs([job(1), job(2)])
