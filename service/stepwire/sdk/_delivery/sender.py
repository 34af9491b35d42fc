"""The one background sender: every message's events in one POST, retried, in bounded memory."""

import atexit
import math
import os
import threading
import time
import weakref
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from stepwire.sdk._delivery import child_exit
from stepwire.sdk._delivery.connection import Connection, StepwireError, unreachable
from stepwire.sdk._delivery.history import ENDINGS, EVENT_OVERHEAD
from stepwire.sdk._delivery.link.link import Link
from stepwire.sdk._delivery.losses import Losses
from stepwire.sdk._delivery.producer import (
    ENVELOPE_BYTES,
    MESSAGE_OVERHEAD,
    TEXT_DROPPED,
    Producer,
)
from stepwire.sdk._delivery.step_fields import StepField
from stepwire.sdk._delivery.uploads import Uploads
from stepwire.sdk._delivery.worker import GIVE_UP_SECONDS, Worker, backoff

_BATCH_SECONDS = 0.02
# Deltas that only continue a text wait longer, and are joined. A reader cannot tell, and each event
# costs the service and every viewer about the same however long it is.
_DELTA_SECONDS = 0.05
# Without a link, a heartbeat's receipt is how a stop arrives.
_HEARTBEAT_SECONDS = 0.4
_DOZE_AFTER_SECONDS = 1.0
_REQUEST_ENVELOPES = 500
_EXIT_SECONDS = 2.0
_SLOW_SERVICE_SECONDS = 60.0
# Without an ending a spinner would hang, and without a mark the person would send a text again.
_NEVER_DROPPED = ENDINGS | {"input_taken"}
_FULL = (
    "events are dropped because the buffer is full. Check the service, or raise max_buffer_bytes."
)

Batch = list[tuple[Producer, str]]


@dataclass(eq=False)
class _Flush:
    round: int
    # If this is set, only this producer's events are waited for.
    producer: Producer | None = None
    done: threading.Event = field(default_factory=threading.Event)


class Sender:
    def __init__(self, connection: Connection, max_bytes: int) -> None:
        self.connection = connection
        self._max_bytes = max_bytes
        self._start()
        _senders.add(self)

    def after_fork(self) -> None:
        """Start again in the child, which has no threads. The parent sends the waiting events."""
        self.link.disown()
        for producer in {*self._producers, *self._arrivals}:
            producer.start_afresh()
            producer.guest = True
        self.connection.start_afresh()
        self._start()

    def _start(self) -> None:
        self.losses = Losses()
        # Documents get a share of their own, so that they can never crowd out an answer.
        self.uploads = Uploads(self.connection, self.losses, self._max_bytes // 4)
        self._budget = self._max_bytes - self._max_bytes // 4
        # Callers subtract without a lock. Each round recounts, so an error cannot build up.
        self._room = self._budget
        self._producers: dict[Producer, None] = {}
        self._arrivals: deque[Producer] = deque()
        self._flushes: set[_Flush] = set()
        self._round = 0
        self._failures = 0
        self._heartbeat_at = 0.0
        self._deltas_at = 0.0
        # This round has left their deltas in the inbox.
        self._left_waiting: set[Producer] = set()
        self._exit_has_waited = False
        self._no_waiting_before = 0.0
        self._worker = Worker("sender", self._turn, self.losses)
        self.link = Link(self.connection, self.losses, self._worker.hurry)
        # After a silence the thread sleeps longer, and the next event has to wake it.
        self._is_dozing = False
        self._last_event_at = 0.0

    @property
    def next_round(self) -> int:
        """The round under way may have missed the caller's last event. This one cannot."""
        return self._round + 1

    @property
    def pending(self) -> int:
        producers = {*self._producers.copy(), *self._arrivals.copy()}
        return sum(p.unsent + len(p.inbox) for p in producers if not p.silenced)

    def put(self, producer: Producer, type_: str | StepField, body: str) -> bool:
        """Queue an event, or give false. The agent pays for no I/O, and mostly for no lock."""
        if producer.silenced:
            if producer.given_up:
                self.losses.count += 1
                self.losses.fails_flush = True
            return False
        size = len(body) + EVENT_OVERHEAD
        # Text after a lost delta would show an answer with a hole in it.
        if (size > self._room and type_ not in _NEVER_DROPPED) or (
            producer.dropping_text and type_ == "text"
        ):
            self.losses.note("full", _FULL)
            if type_ in ("text", "text_reset") and not producer.dropping_text:
                producer.dropping_text = True
                producer.inbox.append((TEXT_DROPPED, ""))
            return False
        self._room -= size
        producer.inbox.append((type_, body))
        if not producer.listed:
            self.add(producer)
        elif self._is_dozing:
            self._rouse()
        return True

    def _rouse(self) -> None:
        self._is_dozing = False
        self._worker.hurry()

    def add(self, producer: Producer) -> None:
        producer.listed = True
        producer.heard_at = time.monotonic()
        self._room -= MESSAGE_OVERHEAD
        self._arrivals.append(producer)
        child_exit.call_at_end(_flush_at_exit)
        self._worker.wake()
        if self._is_dozing:
            self._rouse()

    def beat_now(self) -> None:
        self._heartbeat_at = 0.0
        if self._is_dozing:
            self._rouse()

    def flush(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        if not self.wait(timeout):
            return False
        self.link.wait_until_held(deadline - time.monotonic())
        failed, self.losses.fails_flush = self.losses.fails_flush, False
        return not failed

    def wait(self, timeout: float) -> bool:
        """Wait until all that was reported so far is delivered or dropped, or time runs out."""
        deadline = time.monotonic() + timeout
        return self.wait_for(None, timeout) and self.uploads.flush(deadline - time.monotonic())

    def wait_for(self, producer: Producer | None, timeout: float) -> bool:
        """Do `wait` for the events alone: those of one producer, or with None those of all."""
        # A producer moves from the arrivals to the list, so they are read in that order.
        if not self._arrivals and not self._producers:
            return True
        flush = _Flush(self.next_round, producer)
        self._flushes.add(flush)
        self._worker.hurry()
        try:
            return flush.done.wait(timeout)
        finally:
            self._flushes.discard(flush)

    def secure_ended_turn(self) -> None:
        """Deliver a turn at once in a pool's worker that will be ended without notice."""
        is_worth_it = not self._failures and time.monotonic() >= self._no_waiting_before
        if is_worth_it and child_exit.is_unguarded_pool_worker() and not self._wait_briefly():
            self._no_waiting_before = time.monotonic() + _SLOW_SERVICE_SECONDS

    def flush_at_exit(self) -> None:
        # A child may have several hooks, and must not wait for a service that is down in each.
        if self._exit_has_waited or self._wait_briefly():
            return
        self._exit_has_waited = True
        if events := self.pending + self.uploads.pending:
            warning = f"the process ends with {events} events that were not delivered."
            self.losses.note("exit", warning, events)

    def _wait_briefly(self) -> bool:
        if self._producers or self._arrivals:
            # A process that ends while a thread is loading certificates crashes in OpenSSL.
            with suppress(Exception):
                self.connection.client()
        return self.wait(_EXIT_SECONDS)

    def _turn(self) -> float | None:
        self._round += 1
        began = time.monotonic()
        # This is set before the inboxes are read, so that no event is left to wait.
        self._is_dozing = began - self._last_event_at > _DOZE_AFTER_SECONDS
        if self._arrivals:
            self._is_dozing, self._last_event_at = False, began
        for _ in range(len(self._arrivals)):
            # Listed before it leaves the queue, so that a flush always finds it in one of them.
            self._producers[self._arrivals[0]] = None
            self._arrivals.popleft()
        self._take_in(began)
        self.link.want([p for p in self._producers if p.wants_heartbeat and not p.silenced])
        try:
            self._send_due()
        except StepwireError as error:
            self._failures += 1
            self._heartbeat_at = 0.0
            self.losses.note("outage", f"events are held and will be sent again. {error}", 0)
        else:
            self._failures = 0
        behind = self._retire()
        for flush in self._flushes.copy():
            awaited = [p for p in self._producers if flush.producer in (None, p)]
            delivered = min((p.delivered_round for p in awaited), default=self._round)
            if flush.round <= delivered:
                flush.done.set()
        if not self._producers and not self._flushes:
            self._room = self._budget
            self._is_dozing = False
            self.link.want([])
            return None
        if self._failures:
            self._is_dozing = False
            return backoff(self._failures)
        if self._is_dozing and not behind and not self._flushes:
            return max(self._heartbeat_at - time.monotonic(), 0.0)
        if behind:
            return 0.0
        if self._left_waiting:
            return min(max(self._deltas_at - time.monotonic(), 0.0), _BATCH_SECONDS)
        return _BATCH_SECONDS

    def _take_in(self, now: float) -> None:
        """The deltas of all messages keep one beat, so that they share a request."""
        may_wait = now < self._deltas_at and not self._flushes
        self._left_waiting.clear()
        for producer in self._producers:
            if not producer.inbox:
                continue
            self._is_dozing, self._last_event_at = False, now
            if may_wait and producer.only_continues_text():
                self._left_waiting.add(producer)
                continue
            producer.take_in(self._round, self.losses)
            if now >= self._deltas_at:
                self._deltas_at = now + _DELTA_SECONDS
        # The recount leaves out what is in an inbox.
        if not self._left_waiting:
            self._make_room()

    def _send_due(self) -> None:
        now = time.monotonic()
        # All heartbeats fall in one round, so that they share a request.
        beat = now >= self._heartbeat_at
        if beat:
            self._heartbeat_at = now + _HEARTBEAT_SECONDS
        batch: Batch = []
        size = 0
        for producer in self._producers:
            if producer.silenced or producer.not_before > now:
                continue
            is_due = producer.unsent or not producer.opened or producer.has_news
            if is_due or (beat and self._needs_heartbeat(producer, now)):
                producer.has_news = False
                envelope = producer.envelope(self.losses)
                size += len(envelope)
                if batch and (size > 2 * ENVELOPE_BYTES or len(batch) == _REQUEST_ENVELOPES):
                    self._post(batch)
                    batch, size = [], len(envelope)
                batch.append((producer, envelope))
        if batch:
            self._post(batch)

    def _needs_heartbeat(self, producer: Producer, now: float) -> bool:
        seconds = self.link.heartbeat_seconds(producer)
        if seconds == math.inf:
            producer.heard_at = now
        is_time = now + _HEARTBEAT_SECONDS - producer.heard_at >= seconds
        # A request that failed may have been meant to fetch news.
        return (is_time or self._failures > 0) and producer.wants_heartbeat

    def _post(self, batch: Batch) -> None:
        body = f"[{','.join(envelope for _, envelope in batch)}]"
        try:
            receipts = self.connection.request("POST", "/v1/events", body)
        except StepwireError as error:
            if error.code in ("unauthorized", "forbidden", "token_expired"):
                warning = f"nothing is shown, because the key is refused: {error}"
                for producer, _ in batch:
                    producer.give_up("key", warning, self.losses)
                return
            if error.code not in ("invalid", "too_large", "limit"):
                raise
            if len(batch) > 1:  # One envelope spoils the request; the others must get through.
                self._post(batch[: len(batch) // 2])
                self._post(batch[len(batch) // 2 :])
                return
            receipts = [{"error": error.error}]
        try:
            for (producer, _), receipt in zip(batch, receipts, strict=True):
                self._hear(producer, receipt)
        except (KeyError, TypeError, ValueError) as error:  # The JSON is another server's.
            raise unreachable(error) from None

    def _hear(self, producer: Producer, receipt: dict[str, Any]) -> None:
        now = time.monotonic()
        if "error" not in receipt:
            producer.accept(receipt, self.losses)
            producer.heard_at = now
        elif not producer.refuse(receipt["error"], self.losses):
            producer.not_before, producer.has_news = now + _HEARTBEAT_SECONDS, True

    def _retire(self) -> bool:
        """Drop the producers that have nothing left to do. True if others can send more now."""
        now = time.monotonic()
        behind = False
        for producer in list(self._producers):
            if producer not in self._left_waiting:
                producer.note_delivered(self._round)
            waiting = not producer.silenced and bool(producer.unsent or not producer.opened)
            is_stale = now - producer.heard_at > GIVE_UP_SECONDS and not producer.wants_heartbeat
            if waiting and is_stale:
                warning = "a message was dropped after an hour without the service."
                producer.give_up("stale", warning, self.losses)
            if producer.silenced:
                self._remove(producer)
            elif waiting:
                behind |= producer.not_before <= now
            elif not producer.wants_heartbeat:
                # `put` appends, then reads `listed`; this writes `listed`, then reads the inbox.
                # So one of the two always sees a late event.
                producer.listed = False
                if producer.inbox:
                    producer.listed = True
                else:
                    self._remove(producer)
        return behind

    def _remove(self, producer: Producer) -> None:
        if producer.silenced:
            producer.inbox.clear()
            producer.history.next_index += producer.unsent
        producer.history.forget_sent(keep_essentials=False)
        del self._producers[producer]

    def _make_room(self) -> None:
        """Near the budget, drop what matters least: copies, then finished turns, oldest first."""
        held = sum(producer.size for producer in self._producers)
        enough = self._budget * 3 // 4
        for keep_essentials in (True, False):
            if held <= enough:
                break
            for producer in sorted(self._producers, key=lambda p: -p.size):
                if held > enough:
                    held -= producer.size
                    producer.history.forget_sent(keep_essentials=keep_essentials)
                    held += producer.size
        if held > enough and self._failures:
            for producer in list(self._producers):
                if held > enough and not producer.wants_heartbeat:
                    held -= producer.size
                    producer.give_up("full", _FULL, self.losses)
                    self._remove(producer)
        self._room = self._budget - held


def _flush_at_exit() -> None:
    for sender in list(_senders):
        sender.flush_at_exit()


def _after_fork() -> None:
    for sender in _senders:
        sender.after_fork()


_senders: "weakref.WeakSet[Sender]" = weakref.WeakSet()
atexit.register(_flush_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
