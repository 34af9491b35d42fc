"""Recognises an ordinary envelope: one in which the models would mend and refuse nothing.

Nearly every envelope of every client is ordinary. The models call back into Python for each
field, while this check does so only for free JSON. It only says yes or no. Whatever is not listed
here, such as a new key, a null or another spelling, goes through the models.
"""

import re
from functools import lru_cache, partial
from typing import Any, TypeGuard, get_args

from pydantic_core import CoreSchema, SchemaValidator, to_json
from pydantic_core import core_schema as schema

from stepwire.protocol.ids import MESSAGE_ID
from stepwire.protocol.limits import Limits
from stepwire.protocol.reducer import Category, StepKind, StepStatus, StreamedField
from stepwire.protocol.values import FIRST_PLAIN_MS, LONGEST_SECONDS

# This many events take a few milliseconds. A longer envelope is read in steps.
MOST_EVENTS = 200
LAST_INDEX = 10**12
LAST_MS = 10**13
_NEEDS_MENDING = re.compile(rb"\\u0000|NaN|Infinity")


def is_ordinary(given: Any, limits: Limits) -> TypeGuard[dict[str, Any]]:
    """Say whether `given` may stand for the fields of the `Envelope` that it would give."""
    shape = _shape(
        limits.max_id_length,
        limits.max_envelope_events,
        limits.max_value_bytes,
        limits.max_text_bytes,
        limits.max_nesting,
    )
    return (
        shape.isinstance_python(given, strict=True)
        and ("producer" in given or "index" not in given)
        and ("message_id" in given or ("conversation_id" in given and "request_id" in given))
    )


def _free_json(most_bytes: int, max_nesting: int, value: Any) -> Any:
    """Raise ValueError unless the value surely needs no mending and is within the limits."""
    json = to_json(value)  # This raises for half a surrogate pair.
    # Nothing is nested more deeply than it has brackets.
    brackets = json.count(b"{") + json.count(b"[")
    if len(json) > most_bytes or brackets > max_nesting or _NEEDS_MENDING.search(json):
        raise ValueError
    return value


def _object(*required: str, others: bool = False, **fields: CoreSchema) -> CoreSchema:
    return schema.typed_dict_schema(
        {
            name: schema.typed_dict_field(field, required=name in required)
            for name, field in fields.items()
        },
        extra_behavior="allow" if others else "forbid",
    )


def _one_of(words: Any) -> CoreSchema:
    return schema.literal_schema(list(get_args(words)))


@lru_cache(maxsize=8)
def _shape(
    max_id_length: int, max_events: int, max_value_bytes: int, max_text_bytes: int, max_nesting: int
) -> SchemaValidator:
    # A character has 4 bytes at most. Pydantic matches no pattern to half a surrogate pair.
    most_characters = min(max_value_bytes, max_text_bytes) // 4
    text = schema.str_schema(max_length=most_characters, pattern=r"^[^\x00]*$")
    name = schema.str_schema(max_length=max_id_length, pattern=r"^[^.\x00][^\x00]*$")
    is_clean = partial(_free_json, max_value_bytes, max_nesting)
    value = schema.no_info_plain_validator_function(is_clean)
    fields = schema.no_info_after_validator_function(is_clean, schema.is_instance_schema(dict))
    flag = schema.bool_schema()
    at = schema.int_schema(ge=FIRST_PLAIN_MS, le=LAST_MS)
    amount = schema.float_schema(ge=0, lt=2**53)
    seconds = schema.float_schema(gt=0, le=LONGEST_SECONDS)

    def event(*required: str, **own: CoreSchema) -> CoreSchema:
        return _object(*required, others=False, type=text, at=at, **own)

    # An action or a pause needs SQL before or after its write, so neither is here.
    by_type: dict[Any, CoreSchema] = {
        "text": event("delta", delta=text),
        "reasoning": event("delta", delta=text),
        "step_delta": event(
            "id", "field", "delta", id=name, field=_one_of(StreamedField), delta=text
        ),
        "step": event(
            id=name,
            name=name,
            kind=_one_of(StepKind),
            status=_one_of(StepStatus),
            parent_id=name,
            label=text,
            meta=fields,
            private=fields,
            input=value,
            output=value,
            progress=_object("done", done=amount, total=amount),
        ),
        "text_reset": event(),
        "data": event("name", name=name, value=value),
        "input_taken": event("id", id=name),
        "log": event("fields", fields=fields),
        "completed": event(text=text),
        "failed": event(
            "category", category=_one_of(Category), message=text, retryable=flag, private=fields
        ),
        "cancelled": event(reason=text),
    }
    # It is checked whole, since its other keys become one value.
    short_step = schema.no_info_before_validator_function(
        is_clean,
        _object(
            "step",
            others=True,
            step=name,
            private=schema.is_instance_schema(dict),
            text=text,
            at=at,
        ),
    )
    any_event = schema.union_schema(
        [schema.tagged_union_schema(by_type, "type"), short_step], mode="left_to_right"
    )
    envelope = _object(
        "events",
        events=schema.list_schema(any_event, max_length=min(max_events, MOST_EVENTS)),
        message_id=schema.str_schema(max_length=max_id_length, pattern=f"^{MESSAGE_ID.pattern}$"),
        conversation_id=name,
        request_id=name,
        producer=name,
        index=schema.int_schema(ge=0, le=LAST_INDEX),
        resends=flag,
        user_id=name,
        agent=name,
        input=text,
        title=text,
        regenerates=name,
        parent=name,
        steerable=flag,
        if_busy=schema.literal_schema(["parallel", "reject", "interrupt"]),
        idle_timeout=seconds,
        max_duration=seconds,
        traceparent=name,
        job_kind=name,
        woken_by=name,
        export=flag,
        times=_object("started_at", "ended_at", started_at=at, first_text_at=at, ended_at=at),
    )
    return SchemaValidator(envelope)
