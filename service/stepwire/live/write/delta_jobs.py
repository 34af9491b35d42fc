"""Makes the job for an envelope that holds one short delta, as nine in ten from an SDK do.

Such a job is a row of strings for lua/lib/delta_rows.lua. If the delta turns out to be more than
an append, the script sends the row back, and it becomes the job that any other envelope gives.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from pydantic_core import to_json

from stepwire.live.read.frames import encode
from stepwire.live.write.encoding import encode_ordinary
from stepwire.live.write.job import LONG, Job
from stepwire.live.write.ordinary import LAST_INDEX, LAST_MS, is_ordinary
from stepwire.protocol import ids
from stepwire.protocol.limits import Limits
from stepwire.protocol.values import FIRST_PLAIN_MS, clean
from stepwire.runtime.settings import Key

_BY_ID = {"message_id", "producer"}
_BY_REQUEST = {"conversation_id", "request_id", "producer"}
_MOST_STREAMS = 8192


class _Stream(NamedTuple):
    """What all the deltas of one producer to one message have in common."""

    message_id: str
    producer: str
    new_message: dict[str, str] | None
    start_of_row: str


# Checking the rest of an envelope takes longer than its delta does, so that is done only once.
_streams: dict[tuple[Any, ...], _Stream] = {}


def delta_job(key: Key, given: Any, limits: Limits) -> Job | None:
    """Give None unless the envelope is ordinary and has one short delta, an index and no option."""
    events = given.get("events") if type(given) is dict else None
    if type(events) is not list or len(events) != 1 or type(event := events[0]) is not dict:
        return None
    kind, delta, index = event.get("type"), event.get("delta"), given.get("index")
    if kind not in ("text", "reasoning") or type(delta) is not str or len(delta) > LONG:
        return None
    if type(index) is not int or not 0 <= index <= LAST_INDEX:
        return None
    at = event.get("at", "")
    is_timed = len(event) == 3 and type(at) is int and FIRST_PLAIN_MS <= at <= LAST_MS
    if not (is_timed or len(event) == 2) or clean(delta) != delta:
        return None
    size = len(delta.encode())
    stream = _stream_of(key.org, given, limits)
    if not stream or size > limits.max_value_bytes or size > limits.max_text_bytes:
        return None
    message_id, producer, new_message, start = stream
    job = Job("append", key.org, message_id, key.name, key.role == "admin" or None, producer, index)
    job.resends, job.new_message = given.get("resends") or None, new_message
    job.event_count, job.delta = 1, event
    # Each string of a row ends in NUL, which JSON does not hold as it is.
    json = encode(delta)[1:-1].decode()
    job.row = f"{start}{kind}\0{index}\0{index + 1}\0{json}\0{size}\0{len(delta)}\0{at}\0"
    return job


def without_row(job: Job) -> Job:
    if job.delta is None:
        return job
    return replace(job, row=None, delta=None, events=to_json([encode_ordinary(job.delta)]))


def _stream_of(org: str, given: dict[str, Any], limits: Limits) -> _Stream | None:
    head = given.copy()
    del head["events"], head["index"]
    if type(head.pop("resends", False)) is not bool:
        return None
    name = (org, limits.max_id_length, *head, *head.values())
    try:
        return _streams[name]
    except (KeyError, TypeError):  # A value that is no string may have no hash either.
        if head.keys() not in (_BY_ID, _BY_REQUEST) or not is_ordinary(given, limits):
            return None
    if len(_streams) >= _MOST_STREAMS:
        _streams.clear()
    producer = head.pop("producer")
    start = f"{org}\n{producer}\0p:{producer}\0"
    if "message_id" in head:
        _streams[name] = _Stream(head["message_id"], producer, None, start)
    else:
        _streams[name] = _Stream(ids.message_id(org, **head), producer, head, start)
    return _streams[name]
