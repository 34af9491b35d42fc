"""Makes the job for an envelope, whether the models have checked it or `ordinary.py` has."""

from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json

from stepwire.live.write import encoding
from stepwire.live.write.delta_jobs import delta_job
from stepwire.live.write.job import EventPiece, Job, set_apart
from stepwire.live.write.ordinary import is_ordinary
from stepwire.protocol import ids
from stepwire.protocol.envelopes import Batch, Envelope
from stepwire.protocol.errors import Refusal, not_found
from stepwire.protocol.limits import Limits
from stepwire.protocol.values import given_fields
from stepwire.runtime.settings import Key

# The keys of a valid envelope, without those that were left out.
Fields = Mapping[str, Any]


def ordinary_job(key: Key, given: Any, limits: Limits) -> Job | None:
    """Give the job that `envelope_job` would make, or None if the envelope needs the models."""
    if job := delta_job(key, given, limits):
        return job
    if not is_ordinary(given, limits):
        return None
    pieces = list(map(encoding.encode_ordinary, given["events"]))
    return _addressed_job(key.org, key.name, given, pieces, key.role == "admin", None)


def append_job(
    org: str,
    key_name: str,
    message_id: str,
    batch: Batch,
    pieces: list[EventPiece] | None = None,
    *,
    is_admin: bool = False,
) -> Job:
    """`pieces` are the batch's events, if the caller has encoded them already."""
    return _job(org, key_name, message_id, given_fields(batch), _pieces(batch, pieces), is_admin)


def envelope_job(
    org: str,
    key_name: str,
    envelope: Envelope,
    pieces: list[EventPiece] | None = None,
    *,
    is_admin: bool = False,
    created_at: int | None = None,
) -> Job:
    """`created_at` is for a turn that began before its envelope was made."""
    fields = given_fields(envelope)
    names_request = "conversation_id" in fields and "request_id" in fields
    if not names_request and not ids.is_message_id(fields.get("message_id", "")):
        raise not_found("message")
    return _addressed_job(org, key_name, fields, _pieces(envelope, pieces), is_admin, created_at)


def options_for(message_id: str, fields: Fields) -> dict[str, Any]:
    """I5: an id begins with its conversation's scope, so `parent` is checked without a lookup."""
    if (parent := fields.get("parent")) is not None:
        is_sibling = ids.is_message_id(parent) and ids.scope_of(parent) == ids.scope_of(message_id)
        if not is_sibling or parent == message_id:
            cause = "parent should be the id of another message of the same conversation."
            raise Refusal("invalid", cause, field="parent")
    return {name: value for name, value in fields.items() if name in encoding.OPTION_NAMES}


def _pieces(batch: Batch, pieces: list[EventPiece] | None) -> list[EventPiece]:
    return [encoding.encode_event(event) for event in batch.events] if pieces is None else pieces


def _addressed_job(
    org: str,
    key_name: str,
    fields: Fields,
    pieces: list[EventPiece],
    is_admin: bool,
    created_at: int | None,
) -> Job:
    if "conversation_id" not in fields or "request_id" not in fields:
        return _job(org, key_name, fields["message_id"], fields, pieces, is_admin)
    conversation_id, request_id = fields["conversation_id"], fields["request_id"]
    message_id = ids.message_id(org, conversation_id, request_id)
    if fields.get("message_id", message_id) != message_id:
        cause = "message_id is not that of this conversation_id and request_id. Send one address."
        raise Refusal("invalid", cause, field="message_id")
    job = _job(org, key_name, message_id, fields, pieces, is_admin)
    address = {"conversation_id": conversation_id, "request_id": request_id}
    job.new_message, job.created_at = address | options_for(message_id, fields), created_at
    return job


def _job(
    org: str,
    key_name: str,
    message_id: str,
    fields: Fields,
    pieces: list[EventPiece],
    is_admin: bool,
) -> Job:
    producer, index = fields.get("producer"), fields.get("index")
    resends = fields.get("resends") or None
    job = Job("append", org, message_id, key_name, is_admin or None, producer, index, resends)
    job.event_count = len(pieces)
    if not encoding.OPTION_NAMES.isdisjoint(fields):
        job.options = encoding.encode_options(options_for(message_id, fields))
    long_strings: list[bytes | str] = []
    job.events = to_json([set_apart(piece, long_strings) for piece in pieces])
    job.long_strings = tuple(long_strings)
    for piece in pieces:
        job.proposes |= piece["type"] == "action"
        job.checkpoint = job.checkpoint or piece.get("checkpoint")
    return job
