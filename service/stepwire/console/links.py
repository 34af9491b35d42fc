"""The console's addresses. Whatever a producer named is encoded, so it stays one part of one."""

from hashlib import blake2b
from urllib.parse import quote, urlencode

ROOT = "/console"


def to(path: str = "", /, **parameters: object) -> str:
    given = {name: value for name, value in parameters.items() if value not in (None, "")}
    return f"{ROOT}{path}?{urlencode(given)}" if given else f"{ROOT}{path}"


def turn(message_id: str) -> str:
    return to(f"/turns/{quote(message_id, safe='')}")


def call(call_id: str, view: str | None = None) -> str:
    return to(f"/calls/{quote(call_id, safe='')}", view=view)


def conversation(conversation_id: str, /, **parameters: object) -> str:
    return to(f"/conversations/{quote(conversation_id, safe='')}", **parameters)


def card_key(*names: object) -> str:
    """Of a step by its id, or of a tool that has no step by its call's id and its place there."""
    return blake2b(repr(names).encode(), digest_size=5).hexdigest()


def trace(pattern: str | None, trace_id: str | None) -> str | None:
    """`pattern` is STEPWIRE_TRACE_URL. With no {trace_id} in it, the id goes at its end."""
    if not pattern or not trace_id:
        return None
    if "{trace_id}" not in pattern:
        pattern += "{trace_id}" if pattern.endswith(("/", "=")) else "/{trace_id}"
    return pattern.replace("{trace_id}", quote(trace_id, safe=""))
