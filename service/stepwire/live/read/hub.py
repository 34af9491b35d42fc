"""Hands each broadcast to those in this process that follow it, and finds what they missed."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Protocol

import structlog

from stepwire.live.read.changes import Changes
from stepwire.live.read.frames import Notice
from stepwire.live.read.reader import MessageReader, is_outage
from stepwire.live.redis.backend import Backend
from stepwire.live.redis.subscriber import Subscriber
from stepwire.runtime.settings import Settings
from stepwire.runtime.tasks import Tasks, until_next_round

logger = structlog.get_logger()

_CHECK_INTERVAL = 2.0
_TOPICS_A_CHECK = 250
# Each check also takes this many scopes in turn. That finds what leaves no trace in `Changes`: a
# key that was evicted, or a lost broadcast of a node of release 0.1.0.
_SPOT_CHECKS = 10


class Listener(Protocol):
    @property
    def is_viewer(self) -> bool: ...

    @property
    def place(self) -> object:
        """This changes whenever the listener moves on."""

    def hear(self, notice: Notice) -> None: ...

    def check(self, position: str) -> bool:
        """R6: take what `MessageReader.latest` said of the topic while `place` stayed the same.

        Give true if all is well. The next check then waits until the conversation has changed.
        """

    def fail(self) -> None:
        """End the stream, because an error may have left it behind. The error is logged already."""


class Hub:
    """A topic is a message id, or a scope for everything in a conversation."""

    def __init__(
        self, backend: Backend, reader: MessageReader, tasks: Tasks, settings: Settings
    ) -> None:
        self.reader = reader
        self.tasks = tasks
        self.settings = settings
        self.changes = Changes(backend)
        # The number of topics that are messages.
        self.message_count = 0
        self._backend = backend
        self._subscriber = Subscriber(backend, self._dispatch, self._check_now)
        # A dict is the smallest ordered set.
        self._listeners: dict[str, dict[Listener, None]] = {}
        self._topics_of_scope: dict[str, list[str]] = {}
        # The next check looks at these topics, whether they have changed or not.
        self._unsure: set[str] = set()
        self._check_due = asyncio.Event()

    def start(self) -> None:
        self.tasks.spawn(self._subscriber.run())
        self.tasks.every(0, self._check_when_due)

    def join(self, topic: str, listener: Listener) -> None:
        if topic not in self._listeners:
            self._listeners[topic] = {}
            self.message_count += topic.startswith("msg_")
            topics = self._topics_of_scope.setdefault(_scope(topic), [])
            topics.append(topic)
            if len(topics) == 1:
                self._subscriber.subscribe(self._channel(topic))
        self._listeners[topic][listener] = None
        self._unsure.add(topic)

    async def joined(self, topic: str) -> None:
        """Read only after this, or an event could fall between the read and the subscription."""
        await self._subscriber.confirmed(self._channel(topic))

    def leave(self, topic: str, listener: Listener) -> None:
        listeners = self._listeners.get(topic)
        if listeners is None or listener not in listeners:
            return
        del listeners[listener]
        if not listeners:
            del self._listeners[topic]
            self.message_count -= topic.startswith("msg_")
            topics = self._topics_of_scope[_scope(topic)]
            topics.remove(topic)
            if not topics:
                del self._topics_of_scope[_scope(topic)]
                self._subscriber.unsubscribe(self._channel(topic))

    def audience(self) -> Iterator[tuple[str, int]]:
        """Give each message that has viewers here, and their number."""
        for topic, listeners in self._listeners.items():
            if topic.startswith("msg_") and (viewers := sum(each.is_viewer for each in listeners)):
                yield topic, viewers

    def _channel(self, topic: str) -> bytes:
        return self._backend.channel(_scope(topic))

    def _dispatch(self, channel: bytes, payload: bytes) -> None:
        try:
            notice = Notice(payload)
        except ValueError:
            # The next check brings up whoever missed something.
            logger.exception("A broadcast cannot be read")
            return
        for topic in (notice.message_id, notice.message_id[4:28]):
            for listener in tuple(self._listeners.get(topic, ())):
                try:
                    listener.hear(notice)
                except Exception:
                    logger.exception("A broadcast could not be handed on")
                    _fail(listener)

    def _check_now(self) -> None:
        """Broadcasts were lost with the connection, and a new server may lack the last writes."""
        self.changes.doubts += 1
        self._unsure.update(self._listeners)
        self._check_due.set()

    async def _check_when_due(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(until_next_round(_CHECK_INTERVAL)):
                await self._check_due.wait()
        self._check_due.clear()
        for scope in list(islice(self._topics_of_scope, _SPOT_CHECKS)):
            self._topics_of_scope[scope] = topics = self._topics_of_scope.pop(scope)
            self._unsure.update(topics)
        unsure, self._unsure = self._backend.by_group(self._unsure, _scope), set()
        await asyncio.gather(
            *(self._check_group(group, unsure.get(group, [])) for group in self._backend.groups)
        )

    async def _check_group(self, group: int, unsure: list[str]) -> None:
        scopes = await self.changes.since_last(group)
        if scopes is None:
            scopes = [s for s in self._topics_of_scope if self._backend.group_of(s) == group]
        changed = (topic for scope in scopes for topic in self._topics_of_scope.get(scope, ()))
        await self._check(
            [topic for topic in sorted({*unsure, *changed}) if topic in self._listeners]
        )

    async def _check(self, topics: list[str]) -> None:
        """Check one group's topics in slices, so that other viewers' events are not held up."""
        for start in range(0, len(topics), _TOPICS_A_CHECK):
            part = topics[start : start + _TOPICS_A_CHECK]
            before = [(t, each, each.place) for t in part for each in self._listeners.get(t, ())]
            try:
                positions = await self.reader.latest(part)
            except Exception as error:
                if is_outage(error):
                    self._unsure.update(topics[start:])
                    return
                logger.exception("Streams could not be checked")
                for _, listener, _ in before:
                    _fail(listener)
                continue
            for topic, listener, place in before:
                try:
                    if listener.place != place or not listener.check(positions[topic]):
                        self._unsure.add(topic)
                except Exception:
                    logger.exception("A stream could not be checked")
                    _fail(listener)


def _fail(listener: Listener) -> None:
    try:
        listener.fail()
    except Exception:
        logger.exception("A stream could not be ended")


def _scope(topic: str) -> str:
    return topic.removeprefix("msg_")[:24]
