"""The client that an agent makes once."""

import os
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypedDict, cast

from stepwire.sdk._delivery.connection import Connection, off_loop, path
from stepwire.sdk._delivery.encoding import as_text, encode_exactly, present
from stepwire.sdk._delivery.history import TEXT_RESET
from stepwire.sdk._delivery.producer import IDLE_TIMEOUT, Producer
from stepwire.sdk._delivery.sender import Sender
from stepwire.sdk._log.access import LogAccess
from stepwire.sdk._step_spans import new_traceparent
from stepwire.sdk._typing import Self, Unpack
from stepwire.sdk.continuations import Continuations
from stepwire.sdk.follow import Follower, Update, follow, follow_async
from stepwire.sdk.handle import Handle, current_traceparent
from stepwire.sdk.message import Message
from stepwire.sdk.step import Fields

# An option with its default is left out, so that an older service is not sent what it lacks.
_DEFAULTS = {"steerable": False, "if_busy": "parallel", "attachments": []}


class Options(TypedDict, total=False):
    """The options of a message, which `Stepwire.message` and `Stepwire.accept` take as keywords.

    The first value that is given for an option stands. If the service refuses an option, the
    message goes on without it. If it refuses `user_id`, the message is dropped.
    """

    user_id: str | None
    """The person who asked. Only their token can then decide an action or steer the turn."""
    agent: str | None
    """The name of the agent that answers. A worker can ask for one agent's continuations."""
    input: str | None
    """What the person wrote."""
    title: str | None
    """A name for the conversation in the person's list. Its first title stands."""
    regenerates: str | None
    """The id of the message that this one replaces.

    That message's unclaimed actions are cancelled, if both have the same conversation and
    `user_id`.
    """
    idle_timeout: float | None
    """The seconds without a sign of life after which the message fails.

    By default, the process holds one connection to the service, its link, which keeps all its
    messages alive. A slow model is then fine, and so is native code that holds the GIL for 20 s. A
    killed agent shows as failed within 5 s. Where no link can be opened, a silent message sends a
    heartbeat every 0.4 s, and fails after 15 s without one.

    Any other value than 15 decides alone. Set a long one to outlast longer blocking calls, or a
    proxy that is away for more than 3 s.
    """
    max_duration: float | None
    """The seconds after which a message that still runs fails. The service's default is an hour."""
    traceparent: str | None
    """The W3C trace context of the turn. The default is the current OpenTelemetry span."""
    job_kind: str | None
    """The kind of work, if this is no chat turn, such as indexing. It goes to the turn log."""
    woken_by: str | None
    """The `job_id` of the tool whose result started this turn. It goes to the turn log."""
    export: bool | None
    """False keeps the message out of the service's OpenTelemetry export."""
    steerable: bool | None
    """True lets the person type into the running turn. Read that with `Message.take_inputs`."""
    if_busy: Literal["parallel", "reject", "interrupt"] | None
    """What happens while another message of the conversation is running.

    With `"parallel"`, the default, both run. With `"interrupt"`, the other is cancelled. With
    `"reject"`, this one is never made: `is_new` is false, and the run is stopped as `busy`.
    """
    parent: str | None
    """The id of the message that this one follows. By default that is the message before."""
    attachments: Sequence[Fields] | None
    """The person's files. Each has `name` and `url`, and may have `media_type` and `size`."""


class ContinuationOptions(TypedDict, total=False):
    """What a worker may set on a continuation. The rest comes from the paused message."""

    cancel_task: bool
    idle_timeout: float | None
    max_duration: float | None
    steerable: bool | None


class ViewerToken(TypedDict):
    """A token that your backend gives to a browser."""

    token: str
    """The token itself."""
    expires_at: int
    """When it expires, in Unix milliseconds."""


class Stats(NamedTuple):
    """How the client's sending is going."""

    pending: int
    """The number of events that wait to be sent."""
    lost: int
    """The number of reports that were dropped or changed so far."""


class Stepwire(LogAccess):
    """The client with which an agent reports its turns.

    Make one for each process. Threads and event loops can share it, and it survives a fork.

    - `url` is the service's address. The default is `STEPWIRE_URL`, or else
      `http://127.0.0.1:8000`.
    - `api_key` is an agent key. The default is `STEPWIRE_API_KEY`. A service without keys needs
      none.
    - `max_buffer_bytes` limits the memory of what waits to be sent. A quarter of it is for trace
      documents.
    - `step_spans` makes a step OpenTelemetry's current span inside its block. A tool's HTTP and
      database spans then hang under it: in the turn if they are ingested, and in your tracing tool
      if the turn is exported. The agent records no span for the step itself. A message without a
      `traceparent` begins a sampled trace.

    Reporting never blocks and never raises. One thread sends the events of all messages in one
    request. An event waits up to 20 ms for it, or 50 ms if it only continues a text. The calls that
    need an answer, such as those for tokens and for the turn log, do wait, and raise
    `StepwireError`.

    Each kind of trouble logs one warning on the `stepwire` logger, and then none for 10 minutes:

    - If the service is away, events wait and are sent again, and none is doubled. An ended message
      is given up after an hour. If the key is refused, the message is dropped.
    - If the service refuses an event, only that event is left out. A step or an ending loses only
      the field at fault.
    - If the buffer is full, the copies of delivered events go first, then the oldest ended turns,
      and then new events. An answer that lost text fails with `network`, unless you call
      `reset_text()` or `complete(text)`.
    - If Redis loses a running message, it is sent again from the start. If its copies were dropped,
      only its text, actions and ending are. An input that was taken is not given again.
    - If the message has timed out, or another run has ended it or writes it, the rest of the answer
      is dropped and counts as lost.
    - If the service is release 0.1.0, the message goes on without step content and the options that
      this release lacks, such as `if_busy`. A question or an editable action is not shown, and a
      pause fails the turn.
    """

    # This is how long `continuations` waits for the next one unless it is told. None is for ever.
    _continuation_wait: float | None = None

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        max_buffer_bytes: int = 64 * 1024 * 1024,
        step_spans: bool = False,
    ) -> None:
        self._step_spans = step_spans
        url = (url or os.environ.get("STEPWIRE_URL", "")).strip() or "http://127.0.0.1:8000"
        if api_key is None:
            api_key = os.environ.get("STEPWIRE_API_KEY", "")
        self._sender = Sender(self._connect(url, api_key.strip()), max_buffer_bytes)

    def _connect(self, url: str, api_key: str) -> Connection:
        return Connection(url, api_key)

    # Reporting: these never block

    def message(
        self,
        conversation_id: str,
        request_id: str | None = None,
        *,
        cancel_task: bool = False,
        take_over: bool = False,
        **options: Unpack[Options],
    ) -> Message:
        """Open the message of one turn.

        A request that is retried should have the same `request_id`, so that it finds its message.
        Without one, each call is a new turn. The other keywords are those of `Options`.

        With `cancel_task`, a stop cancels the asyncio task that is in the message's block. The
        block swallows that cancellation, and the task goes on after it. On Python 3.10, if a stop
        and another `cancel()` reach the task at the same moment, the block may swallow both.

        With `take_over`, this run replaces an earlier one that you know to be dead. That works
        until the message has timed out.
        """
        producer = self._producer(conversation_id, request_id, options, IDLE_TIMEOUT)
        return self._begin(Message(self._sender, producer, cancel_task=cancel_task), take_over)

    def accept(
        self, conversation_id: str, request_id: str | None = None, **options: Unpack[Options]
    ) -> str:
        """Show a message as accepted, and return a handle for the worker that is to answer it.

        While the job waits in its queue, the service's own idle timeout applies.
        """
        producer = self._producer(conversation_id, request_id, options, None)
        self._sender.add(producer)
        conversation_id, request_id = producer.address.values()
        return Handle(conversation_id, request_id, None, producer.options, True).dump()

    def resume(
        self, handle: str | bytes, *, cancel_task: bool = False, take_over: bool = False
    ) -> Message:
        """Open the message that a handle names, usually in another process.

        If the handle came from `accept`, the block ends the message. If it came from
        `Message.handle`, the block only adds steps and leaves the message open, unless it wrote
        text. `cancel_task` and `take_over` are as for `message`.
        """
        parsed = Handle.load(handle)
        options = cast(Options, parsed.options)
        producer = self._producer(parsed.conversation_id, parsed.request_id, options, IDLE_TIMEOUT)
        producer.guest = not parsed.hands_over
        producer.first_request_id = parsed.first_request_id or producer.first_request_id
        message = Message(
            self._sender,
            producer,
            cancel_task=cancel_task,
            root_step_id=parsed.step_id,
            accepted_elsewhere=parsed.hands_over,
        )
        return self._begin(message, take_over)

    def _producer(
        self, conversation_id: str, request_id: str | None, options: Options, idle: float | None
    ) -> Producer:
        traceparent = current_traceparent() or (new_traceparent() if self._step_spans else None)
        defaults = present(idle_timeout=idle, traceparent=traceparent)
        request_id = uuid.uuid4().hex if request_id is None else as_text(request_id)
        used = {k: v for k, v in present(**options).items() if not _is_default(k, v)}
        producer = Producer(conversation_id, request_id, defaults | used)
        producer.step_spans = self._step_spans
        return producer

    def _begin(self, message: Message, take_over: bool) -> Message:
        if take_over:
            message._producer.is_author = message._is_new = True
            self._sender.put(message._producer, "text_reset", TEXT_RESET)
        return message

    @property
    def stats(self) -> Stats:
        """How many events wait, and how many reports were lost."""
        return Stats(self._sender.pending, self._sender.losses.count)

    # Waiting for the sender

    def flush(self, timeout: float = 5.0) -> bool:
        """Wait until the service has all that was reported so far.

        The result is false if time runs out, or if a message or part of an answer was lost since
        the last flush. What a person's stop cuts off is not lost.
        """
        return self._sender.flush(timeout)

    async def flush_async(self, timeout: float = 5.0) -> bool:
        """Do `flush` without blocking the event loop."""
        return await off_loop(lambda: self.flush(timeout))

    def close(self, timeout: float = 5.0) -> bool:
        """Flush, and close the connections. The result is that of `flush`.

        Most programs need not call this, because a normal exit flushes for up to 2 s, once the SDK
        has made its HTTP client. `os._exit`, SIGTERM, SIGKILL and the freezing of a serverless
        function skip that. The SDK leaves the signals of your main process alone.

        A `multiprocessing` child flushes when it returns. `Pool` ends its workers with SIGTERM, so
        a child that reports gets a handler, which flushes and then lets the signal end it. That has
        three limits:

        - A handler that you have set, or that the child has inherited, is left alone. It must flush
          or exit.
        - The handler cannot be set on Windows, or from another thread than the child's main one.
          There, a `Pool` worker waits up to 2 s for delivery at the end of each turn, as long as
          the service is well.
        - A child in native code that holds the GIL hears SIGTERM only when that code returns.
        """
        flushed = self.flush(timeout)
        if flushed:
            self._sender.link.close_if_unused()
        self._sender.connection.close()
        return flushed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    # Asking the service: these wait for its answer, and raise StepwireError

    def viewer_token(
        self,
        conversation_id: str,
        user_id: str | None = None,
        *,
        ttl: float = 900,
        scopes: Sequence[str] | None = None,
    ) -> ViewerToken:
        """Make a token with which a browser reads, stops and confirms in one conversation.

        It stands for the person `user_id`, and lasts `ttl` seconds. The scope `"trace"` also opens
        the conversation's turn log.
        """
        body = present(conversation_id=conversation_id, user_id=user_id, ttl=ttl, scopes=scopes)
        answer = self._sender.connection.request("POST", "/v1/tokens", encode_exactly(body))
        return cast(ViewerToken, answer)

    async def viewer_token_async(
        self,
        conversation_id: str,
        user_id: str | None = None,
        *,
        ttl: float = 900,
        scopes: Sequence[str] | None = None,
    ) -> ViewerToken:
        """Do `viewer_token` without blocking the event loop."""
        return await off_loop(
            lambda: self.viewer_token(conversation_id, user_id, ttl=ttl, scopes=scopes)
        )

    def user_token(
        self, user_id: str, *, ttl: float = 900, scopes: Sequence[str] | None = None
    ) -> ViewerToken:
        """Make a token for one person's own turns, in all conversations. It lasts `ttl` seconds."""
        body = present(user_id=user_id, all_conversations=True, ttl=ttl, scopes=scopes)
        answer = self._sender.connection.request("POST", "/v1/tokens", encode_exactly(body))
        return cast(ViewerToken, answer)

    async def user_token_async(
        self, user_id: str, *, ttl: float = 900, scopes: Sequence[str] | None = None
    ) -> ViewerToken:
        """Do `user_token` without blocking the event loop."""
        return await off_loop(lambda: self.user_token(user_id, ttl=ttl, scopes=scopes))

    def revoke_tokens(self, user_id: str) -> None:
        """End all the tokens that a person has so far. This takes up to a second."""
        self._sender.connection.request("POST", path("users", user_id, "revoke"))

    async def revoke_tokens_async(self, user_id: str) -> None:
        """Do `revoke_tokens` without blocking the event loop."""
        await off_loop(lambda: self.revoke_tokens(user_id))

    def continuations(
        self,
        agent: str | None = None,
        *,
        wait: float | None = None,
        **options: Unpack[ContinuationOptions],
    ) -> Continuations:
        """Give each paused turn that this worker wins, as the message that continues it.

        Use it with `for` or `async for`. It claims one continuation each time the loop asks, so a
        busy worker leaves the rest to others. With `agent`, it takes only that agent's turns.

        It waits for the next one, also through an outage. With `wait`, the loop ends once none has
        come for that many seconds. It raises `StepwireError` if the key is refused.

        The options are `cancel_task`, `idle_timeout`, `max_duration` and `steerable`. The others
        come from the paused message. A continuation is kept alive from its claim on, so you can
        hand it to a thread or a task. It may pause again.
        """
        wait = self._continuation_wait if wait is None else wait
        return self._claims(present(agent=agent), wait, options)

    def continuation(
        self, message_id: str, **options: Unpack[ContinuationOptions]
    ) -> Message | None:
        """Claim the continuation that a webhook named. Give None if another worker has it.

        It takes the same options as `continuations`.
        """
        return next(self._claims({"message_id": as_text(message_id)}, 0, options), None)

    async def continuation_async(
        self, message_id: str, **options: Unpack[ContinuationOptions]
    ) -> Message | None:
        """Do `continuation` without blocking the event loop."""
        return await anext(self._claims({"message_id": as_text(message_id)}, 0, options), None)

    def _claims(
        self, terms: dict[str, str], wait: float | None, options: ContinuationOptions
    ) -> Continuations:
        own_options = {name: value for name, value in options.items() if name != "cancel_task"}

        def open_message(claim: dict[str, Any], name: str) -> Message:
            snapshot = claim["message"]
            address = snapshot["conversation_id"], snapshot["request_id"]
            producer = self._producer(*address, cast(Options, own_options), IDLE_TIMEOUT)
            # C3: a continuation stays in its answer's trace, and never joins the worker's.
            producer.options = present(**producer.options | {"traceparent": claim["traceparent"]})
            producer.name, producer.message_id = name, snapshot["message_id"]
            producer.first_request_id, producer.is_author = claim["first_request_id"], True
            message = Message(self._sender, producer, cancel_task=options.get("cancel_task", False))
            message._is_new = True
            message._continue(claim)
            return message

        return Continuations(self._sender, open_message, terms, wait)

    def follow(self, message_id: str, *, patience: float = 60.0) -> Iterator[Update]:
        """Yield each change of a message until it is settled, beginning with its snapshot.

        ```python
        with wire.message("c1", "followed") as message:
            message.text("Hello")
        wire.flush()  # The message has its id once the service has answered.

        for event, snapshot in wire.follow(message.id):
            print(event["type"], snapshot["text"])
        ```

        It reconnects with no hole and no repeat. It raises `StepwireError` when the service has
        been away for `patience` seconds.
        """
        return follow(self._sender.connection, Follower(message_id, patience))

    def follow_async(self, message_id: str, *, patience: float = 60.0) -> AsyncIterator[Update]:
        """Do `follow` for `async for`."""
        return follow_async(self._sender.connection, Follower(message_id, patience))


def _is_default(name: str, value: object) -> bool:
    default = _DEFAULTS.get(name)
    return type(value) is type(default) and value == default
