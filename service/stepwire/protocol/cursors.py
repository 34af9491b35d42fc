"""A cursor is a `seq` and the tag of the append that made it: a place and a history (R2)."""

import re

_CURSOR = re.compile(r"[0-9]{1,15}(-[0-9a-z]{1,32})?")


def parse(text: str | None) -> str | None:
    """The cursor as the store compares it, or None for one that can only get a snapshot (R1)."""
    cursor = (text or "").strip().lower()
    return cursor if _CURSOR.fullmatch(cursor) else None


def seq_of(cursor: str) -> int:
    return int(cursor.partition("-")[0])


def points_at(cursor: str | None, last: str) -> bool:
    """Whether `cursor` is `last`. A bare number is taken on trust."""
    return cursor is not None and cursor in (last, last.partition("-")[0])
