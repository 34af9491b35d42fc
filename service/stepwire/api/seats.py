"""The open streams of this process: how many there may be, and when each must end."""

import asyncio
import time
from collections import Counter
from typing import Protocol

from stepwire import metrics
from stepwire.api.access import Caller, token_expired
from stepwire.protocol.errors import Refusal
from stepwire.protocol.limits import past
from stepwire.settings import Settings


class Occupant(Protocol):
    def cut(self, why: Refusal) -> None:
        """End the stream before its messages have ended, and release the seat."""


def shutting_down() -> Refusal:
    return Refusal("unavailable", "This node is shutting down. Connect again.")


class Seat:
    __slots__ = ("_seats", "_timer", "_transport", "caller", "occupant")

    def __init__(self, seats: "Seats", caller: Caller, transport: str, occupant: Occupant) -> None:
        self.occupant = occupant
        self._seats = seats
        self._transport = transport
        self._timer: asyncio.TimerHandle | None = None
        self.renew(caller)
        metrics.VIEWERS.labels(transport).inc()

    def renew(self, caller: Caller) -> None:
        """S3: a viewer's streams end when its token does."""
        self.caller = caller
        if self._timer:
            self._timer.cancel()
        if caller.token:
            # A little late, so that the reconnect is sure to be told that it expired.
            left = caller.token.expires - time.time() + 0.01
            self._timer = asyncio.get_running_loop().call_later(left, self._expire)

    def release(self) -> None:
        if self._seats.free(self):
            metrics.VIEWERS.labels(self._transport).dec()
            if self._timer:
                self._timer.cancel()

    def _expire(self) -> None:
        self.occupant.cut(token_expired())


class Seats:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # With the organisation and person of each that a token holds.
        self._taken: dict[Seat, tuple[str, str] | None] = {}
        self._of_person: Counter[tuple[str, str]] = Counter()
        self.closing = False

    def take(self, caller: Caller, transport: str, occupant: Occupant) -> Seat:
        settings = self._settings
        person = (caller.org, caller.token.user_id) if caller.token else None
        if self.closing:
            raise shutting_down()
        if len(self._taken) >= settings.max_connections:
            limit = past("max_connections", settings.max_connections)
            raise Refusal("too_many", f"This node has too many open streams: {limit}.")
        if person and self._of_person[person] >= settings.max_viewer_connections:
            limit = past("max_viewer_connections", settings.max_viewer_connections)
            raise Refusal("too_many", f"This viewer has too many open streams: {limit}.")
        seat = Seat(self, caller, transport, occupant)
        self._taken[seat] = person
        if person:
            self._of_person[person] += 1
        return seat

    def free(self, seat: Seat) -> bool:
        """Whether it was taken."""
        if seat not in self._taken:
            return False
        if person := self._taken.pop(seat):
            self._of_person[person] -= 1
            if not self._of_person[person]:
                del self._of_person[person]
        return True

    def taken(self) -> list[Seat]:
        return list(self._taken)

    def close(self) -> None:
        """End every stream, so that its viewer resumes on another node."""
        self.closing = True
        for seat in self.taken():
            seat.occupant.cut(shutting_down())
