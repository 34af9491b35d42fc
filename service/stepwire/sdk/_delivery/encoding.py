"""Writing any Python value as JSON, in bounded time and without raising."""

from collections.abc import Mapping
from itertools import islice
from json.encoder import c_make_encoder  # type: ignore[attr-defined]
from json.encoder import encode_basestring_ascii as quote
from typing import Any

from stepwire.sdk._delivery.losses import Losses
from stepwire.sdk._delivery.plain_values import (
    DOCUMENT_BOUNDS,
    FIELD_BOUNDS,
    Bounds,
    PlainCopy,
    is_small_and_plain,
)

# This is below the service's 32, with room for the envelope around a value.
_MAX_DEPTH = 24
_FEW, _SHORT = 8, 200
_CHANGED = (
    "a reported value is not JSON, or is too large. Objects are sent as their str(), NaN as null, "
    "and what does not fit is left out."
)


def encode_exactly(value: object) -> str:
    """Encode a value that the SDK has made or parsed itself. It has no bound, and may raise.

    The output is ASCII, so its length is its size in bytes and half a surrogate pair can be sent.
    """
    # This is what `json.dumps(value, allow_nan=False, …)` comes down to. Its way there takes twice
    # as long as encoding a step, and the agent waits for it.
    encoder = c_make_encoder({}, None, quote, None, ":", ",", False, False, False)
    return "".join(encoder(value, 0))


def encode(value: object, losses: Losses, bounds: Bounds = FIELD_BOUNDS) -> str:
    """Encode a value of the agent's. If it has to be changed or cut, that counts as a loss."""
    if type(value) is str and len(value) <= bounds.characters:
        return quote(value)
    try:
        if is_small_and_plain(value, bounds):
            return encode_exactly(value)
    except (ValueError, TypeError, RuntimeError):
        pass  # It holds NaN or an odd key, is very deep, or another thread is changing it.
    copy = PlainCopy(bounds)
    try:
        encoded = encode_exactly(copy.of(value))
    except Exception:  # The caller's stack is nearly full, or a subclass of str or int misbehaves.
        encoded, copy.exact = '"\\u2026"', False
    if not copy.exact:
        losses.note("value", _CHANGED)
    return encoded


def encode_fields(fields: dict[str, Any], losses: Losses) -> str:
    """Do what `encode` does, three times as quickly for a few whole numbers and short texts."""
    if len(fields) > _FEW:
        return encode(fields, losses)
    members = ""
    for name, value in fields.items():
        if type(name) is not str or len(name) > _SHORT:
            return encode(fields, losses)
        if type(value) is int and value.bit_length() <= 64:
            members += f",{quote(name)}:{value}"
        elif type(value) is str and len(value) <= _SHORT:
            members += f",{quote(name)}:{quote(value)}"
        else:
            return encode(fields, losses)
    return f"{{{members[1:]}}}"


def exact_copy(value: object) -> Any:
    """Give a plain copy of a value of the agent's, or raise if it would not survive whole."""
    copy = PlainCopy()
    plain = copy.of(value)
    if not copy.exact:
        raise TypeError("JSON cannot hold this value, or it is too large.")
    return plain


def as_text(value: object) -> str:
    """Give a value that is meant as text, such as an id or a delta, as a `str`."""
    return value if type(value) is str else PlainCopy(DOCUMENT_BOUNDS).text_of(value, whole=True)


def as_dict(value: object) -> dict[str, Any]:
    """Give a dict to merge others into. One that is too large to encode is not copied whole."""
    if type(value) is dict and len(value) <= FIELD_BOUNDS.items:
        return value
    try:
        if isinstance(value, Mapping):
            return dict(islice(value.items(), FIELD_BOUNDS.items + 1))
        return {"value": value}
    except Exception:
        return {"value": as_text(value)}


def present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def cut(value: Any, *, characters: int, items: int, depth: int = _MAX_DEPTH) -> Any:
    """Copy parsed JSON, with long strings, long lists and deep nesting cut short."""
    if isinstance(value, str):
        return value if len(value) <= characters else value[:characters] + "…"
    if not isinstance(value, dict | list):
        return value
    if depth == 0:
        return "…"

    def inner(item: Any) -> Any:
        return cut(item, characters=characters, items=items, depth=depth - 1)

    if isinstance(value, list):
        return [inner(item) for item in value[:items]]
    return {key: inner(item) for key, item in value.items()}
