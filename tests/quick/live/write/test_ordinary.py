"""An ordinary envelope gives the job that the models would give, and our clients send those."""

import copy
import itertools
import json
import random
import re
from dataclasses import asdict

import pytest

from stepwire.live.write.delta_jobs import without_row
from stepwire.live.write.envelope_jobs import envelope_job, ordinary_job
from stepwire.protocol import ids
from stepwire.protocol.envelopes import Envelope
from stepwire.protocol.errors import Refusal
from stepwire.protocol.limits import Limits
from stepwire.protocol.parsing import validate
from stepwire.runtime.settings import Key

KEY = Key(org="org", name="key", role="agent", secret="s" * 32)
LIMITS = Limits(max_value_bytes=900, max_nesting=8, max_id_length=60, max_envelope_events=3)
MESSAGE, SIBLING = (ids.message_id("org", "c", request) for request in "rs")
HEADS = [
    {"message_id": MESSAGE, "producer": "run", "index": 3, "resends": True},
    {"conversation_id": "c", "request_id": "r", "user_id": "u", "input": "Open?", "agent": "a"},
    {"conversation_id": "c", "request_id": "r", "parent": SIBLING, "regenerates": SIBLING},
    {"message_id": MESSAGE, "steerable": True, "if_busy": "reject", "export": False},
    {"message_id": MESSAGE, "idle_timeout": 2.5, "max_duration": 9, "traceparent": "t"},
    {"message_id": MESSAGE, "job_kind": "k", "woken_by": "w"},
]
EVENTS = [
    {"type": "text", "delta": "a", "at": 10**12},
    {"delta": "é😀", "type": "reasoning"},
    {"type": "step_delta", "id": "s", "field": "output", "delta": "a"},
    {"type": "step", "id": "s", "name": "n", "kind": "tool", "status": "running", "label": "l"},
    {"type": "step", "id": "s", "meta": {"a": 1}, "private": {"b": 2}, "parent_id": "p"},
    {"name": "n", "type": "step", "input": 1, "output": "o", "progress": {"done": 1, "total": 2}},
    {"step": "rag_retrieval", "docs_count": 3, "type": "text", "private": {"a": 1}, "at": 10**12},
    {"step": "agent_done", "text": "Hallo"},
    {"type": "text_reset"},
    {"type": "data", "name": "d", "value": [1]},
    {"type": "input_taken", "id": "i"},
    {"type": "log", "fields": {"a": 1}},
    {"type": "completed", "text": "Hallo"},
    {"type": "failed", "category": "network", "message": "m", "retryable": False, "private": {}},
    {"type": "cancelled", "reason": "r"},
]
NUMBERS = [0, 7, -1, 2.5, 7.0, 10**9, 10**13, 10**16, 2**53 + 1, float("nan"), float("inf")]
WORDS = ["", ".", "..", "text", "TOOL", "canceled", "é\u2028", "\ud83d", "a\x00b", MESSAGE + "\n"]
LARGE = ["x" * 61, "x" * 901, json.loads("[" * 9 + "]" * 9), [{"type": "text_reset"}] * 4]
ODD = [None, True, [], {}, {"a\x00": 1}, {"a": [float("nan")]}, *NUMBERS, *WORDS, *LARGE]


def meaning(value):
    """Leave out the order of keys and the ids that the service makes up."""
    if isinstance(value, bytes):
        value = re.sub(rb"step_[0-9a-f]{12}", b"step", value)
        return meaning(json.loads(value))
    if isinstance(value, dict):
        return {
            name: json.loads(each + "}") if name == "members" else meaning(each)
            for name, each in value.items()
        }
    return [*map(meaning, value)] if isinstance(value, list) else value


def outcome(make):
    try:
        job = make()
    except Refusal as refusal:
        return refusal.body()
    return job and meaning(asdict(without_row(job)))


def by_both_paths(given):
    return (
        outcome(lambda: ordinary_job(KEY, given, LIMITS)),
        outcome(lambda: envelope_job("org", "key", validate(Envelope, given, LIMITS))),
    )


@pytest.mark.parametrize("event", EVENTS)
def test_a_clean_envelope_is_ordinary(event):
    for head in HEADS:
        ordinary, by_models = by_both_paths(head | {"events": [event]})
        assert ordinary == by_models
        assert ordinary["op"] == "append"


def test_an_odd_envelope_gives_the_same_job_or_is_left_to_the_models():
    chance, taken = random.Random(1), 0
    for _ in range(6000):
        event = copy.deepcopy(chance.choice(EVENTS))
        given = chance.choice(HEADS) | {"events": [event]}
        target = chance.choice([given, event, event, event.get("progress", event)])
        name = chance.choice([*target, *target, "at", "index", "step", "message_id"])
        if chance.random() < 0.1:
            target.pop(name, None)
        else:
            target[name] = chance.choice(ODD)
        ordinary, by_models = by_both_paths(given)
        assert ordinary in (None, by_models), given
        taken += ordinary is not None
    assert taken > 500


STREAMS = [
    {"message_id": MESSAGE, "producer": "run", "index": 3},
    {"message_id": MESSAGE, "producer": "run", "resends": True, "index": 3},
    {"conversation_id": "c", "request_id": "r", "producer": "run", "index": 0},
]


def test_an_odd_delta_of_a_known_stream_gives_the_same_job_or_is_left_to_the_models():
    for head, clean_event, value in itertools.product(STREAMS, EVENTS[:2], ODD):
        assert ordinary_job(KEY, head | {"events": [clean_event]}, LIMITS).row
        odd = [head | {"events": [clean_event | {name: value}]} for name in (*EVENTS[0], "id")]
        odd += [
            head | {"events": [clean_event], name: value} for name in (*head, "events", "agent")
        ]
        for given in (*odd, head | {"events": [value]}):
            ordinary, by_models = by_both_paths(given)
            assert ordinary in (None, by_models), given


def test_two_organisations_share_no_stream():
    other = KEY.model_copy(update={"org": "other"})
    given = STREAMS[-1] | {"events": [EVENTS[0]]}
    jobs = [ordinary_job(key, given, LIMITS) for key in (KEY, other)]
    assert [job.id for job in jobs] == [ids.message_id(org, "c", "r") for org in ("org", "other")]
    assert [job.row.partition("\n")[0] for job in jobs] == ["org", "other"]
