"""A conversation's native frames as the steps that end in them, each once. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from stepwire.protocol.reducer import TERMINAL, Frame, Step, step_after

_REMEMBERED = 200


@dataclass(frozen=True, slots=True)
class Ended:
    step_id: str
    payload: dict[str, Any]


@dataclass(slots=True)
class _Turn:
    running: dict[str, Step] = field(default_factory=dict)
    ended: set[str] = field(default_factory=set)
    had_done: bool = False


class Endings:
    """A snapshot is compared with what came before, so catching up repeats nothing."""

    def __init__(self) -> None:
        self._turns: dict[str, _Turn] = {}
        self._over: dict[str, None] = {}

    def knows(self, message_id: str) -> bool:
        return message_id in self._turns

    def of(self, frame: Frame) -> Iterator[Ended]:
        message_id, kind = frame["message_id"], frame["type"]
        if message_id in self._over or (kind != "snapshot" and message_id not in self._turns):
            return
        turn = self._turns.setdefault(message_id, _Turn())
        if kind == "step":
            yield from _update(turn, step_after(turn.running.get(frame["id"]), frame))
        for step in frame["steps"] if kind == "snapshot" else ():
            yield from _update(turn, step)
        state = frame["state"] if kind == "snapshot" else kind
        if state not in TERMINAL:
            return
        for step in list(turn.running.values()):
            yield _end(turn, step)
        if not turn.had_done:
            yield Ended("", {"step": "agent_done", "state": state})
        del self._turns[message_id]
        remember(self._over, message_id)


def remember(latest: dict[str, None], key: str) -> None:
    """A set that keeps only its latest keys, since a listener may stay for days."""
    latest[key] = None
    if len(latest) > _REMEMBERED:
        del latest[next(iter(latest))]


def _update(turn: _Turn, step: Step) -> Iterator[Ended]:
    if step["id"] in turn.ended:
        return
    if step["status"] == "running":
        turn.running[step["id"]] = step
    else:
        yield _end(turn, step)


def _end(turn: _Turn, step: Step) -> Ended:
    turn.running.pop(step["id"], None)
    turn.ended.add(step["id"])
    turn.had_done |= step["name"] == "agent_done"
    # The name comes first, and a key of that name in `meta` does not replace it.
    name = {"step": step["name"]}
    return Ended(step["id"], name | step["meta"] | name)
