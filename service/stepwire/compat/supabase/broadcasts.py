"""From what a Supabase client sends to what is relayed and stored. Pure."""

import json
import secrets
from typing import Any

from pydantic import BaseModel, Field

from stepwire.live.relay import Relay
from stepwire.protocol.errors import Refusal
from stepwire.protocol.events import CompletedEvent, ShortStep, StepEvent
from stepwire.protocol.limits import Limits, past
from stepwire.protocol.parsing import validate
from stepwire.protocol.values import Id, ShortText, Value

# Steps that listeners hear as their originals have this id, so that none is heard twice.
STEP_ID_PREFIX = "broadcast_"


class Batch(BaseModel):
    messages: list[Any]


class _Address(BaseModel):
    topic: Id
    event: ShortText


class _Turn(BaseModel):
    request_id: Id | None = None
    camel_case: Id | None = Field(default=None, alias="requestId")


class _Plain(BaseModel):
    payload: Value


def binary_refusal() -> Refusal:
    return Refusal("invalid", "The payload is binary, and Stepwire relays only JSON.")


def broadcast_json(event: str, payload: Any) -> str:
    broadcast = {"type": "broadcast", "event": event, "payload": payload}
    return json.dumps(broadcast, separators=(",", ":"))


def relays_of_batch(body: Any, limits: Limits) -> list[Relay]:
    messages = validate(Batch, body, limits).messages
    if len(messages) > limits.max_request_envelopes:
        limit = past("max_request_envelopes", limits.max_request_envelopes)
        raise Refusal("limit", f"messages has {len(messages):,} items and {limit}. Split it.")
    return [relay_of(each, limits, "messages", place) for place, each in enumerate(messages)]


def relay_of(message: Any, limits: Limits, *within: str | int) -> Relay:
    """`message` has a topic, an event and a payload. Any other keys are ignored."""
    address = validate(_Address, message, limits, *within)
    payload = message.get("payload")
    if isinstance(payload, bytes):
        raise binary_refusal()
    if not isinstance(payload, dict) or not isinstance(payload.get("step"), str):
        validate(_Plain, {"payload": payload}, limits, *within)
        return Relay(address.topic, broadcast_json(address.event, payload))

    within = (*within, "payload")
    short = validate(ShortStep, payload | {"private": None}, limits, *within)
    # Every listener is shown the whole payload, so nothing in it can be private.
    shown = {} if payload.get("private") is None else {"private": payload["private"]}
    step = {
        "type": "step",
        "id": STEP_ID_PREFIX + secrets.token_hex(6),
        "name": short.step,
        "meta": (short.meta or {}) | shown or None,
        "at": short.at,
    }
    ending = CompletedEvent.model_construct(type="completed", text=short.text, at=short.at)
    turn = validate(_Turn, payload, limits, *within)
    return Relay(
        address.topic,
        step=validate(StepEvent, step, limits, *within),
        ending=ending if short.step == "agent_done" else None,
        request_id=turn.request_id or turn.camel_case,
        json=broadcast_json(address.event, payload),
    )
