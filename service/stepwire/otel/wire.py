"""Counts the fields of a protobuf message without building it."""

from typing import Any

from google.protobuf.message import DecodeError

_VARINT, _WITH_LENGTH = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def has_more_fields(data: bytes, descriptor: Any, most: int) -> bool:
    """At any depth. An empty span is two bytes on the wire and two hundred in memory."""
    if len(data) <= 2 * most:
        return False
    at, inside = 0, [(len(data), descriptor.fields_by_number)]
    for _ in range(most + 1):
        while at >= inside[-1][0]:
            inside.pop()
            if not inside:
                return False
        tag, at = _varint(data, at)
        number, kind = divmod(tag, 8)
        if kind == _VARINT:
            _, at = _varint(data, at)
        elif kind == _WITH_LENGTH:
            length, at = _varint(data, at)
            field = inside[-1][1].get(number)
            if field and field.message_type:
                inside.append((at + length, field.message_type.fields_by_number))
            else:
                at += length
        elif kind in _FIXED_BYTES:
            at += _FIXED_BYTES[kind]
        else:
            raise DecodeError
    return True


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for place, byte in enumerate(data[at : at + 10]):
        value |= (byte & 127) << 7 * place
        if byte < 128:
            return value, at + place + 1
    raise DecodeError
