"""A step with a duration, and the typed steps that fill in the turn log's `private` keys."""

import contextlib
import contextvars
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import TracebackType
from typing import Any, Literal

from stepwire.protocol.genai.given_values import url_without_secrets
from stepwire.protocol.genai.step_ids import OWN_SPAN_ID
from stepwire.protocol.reducer import StepKind, StepStatus
from stepwire.sdk import context
from stepwire.sdk._delivery.encoding import (
    as_dict,
    as_text,
    cut,
    encode,
    encode_exactly,
    encode_fields,
    present,
)
from stepwire.sdk._delivery.losses import Losses
from stepwire.sdk._delivery.plain_values import DOCUMENT_BOUNDS
from stepwire.sdk._delivery.producer import MAX_BODY_BYTES, Producer
from stepwire.sdk._delivery.sender import Sender
from stepwire.sdk._delivery.step_fields import STEP_CONTENT, StepField
from stepwire.sdk._delivery.uploads import Upload
from stepwire.sdk._step_spans import StepSpan
from stepwire.sdk._typing import Self
from stepwire.sdk.failures import error_fields, is_interruption

Fields = Mapping[str, Any]
"""A mapping of names to values, such as a step's `meta` or an action's arguments."""


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def step_json(
    losses: Losses,
    step_id: str,
    name: str,
    status: str,
    kind: str | None,
    label: str | None,
    parent_id: str | None,
    meta: Fields | None,
    more_meta: dict[str, Any],
    private: Fields | None,
    at: int | None,
) -> str:
    """Encode a step event by hand, which costs the agent half as much as encoding a dict."""
    # It has its own time, so that durations stay true when events wait for the service.
    when = time.time_ns() // 1_000_000 if at is None else encode(at, losses)
    body = (
        f'{{"type":"step","id":{encode(step_id, losses)},"name":{encode(name, losses)},'
        f'"status":{encode(status, losses)},"at":{when}'
    )
    if kind is not None:
        body += f',"kind":{encode(kind, losses)}'
    if label is not None:
        body += f',"label":{encode(label, losses)}'
    if parent_id is not None:
        body += f',"parent_id":{encode(parent_id, losses)}'
    if meta is not None:
        more_meta = as_dict(meta) | more_meta
    if more_meta:
        body += f',"meta":{encode_fields(more_meta, losses)}'
    if private is not None:
        body += f',"private":{encode(as_dict(private), losses)}'
    return body + "}"


class Step:
    """A running step. Its block makes it the parent of the steps inside, and then ends it.

    A step can show viewers what it was given, how far it is, and what came of it:

    ```python
    with wire.message("c1", "content") as message:
        with message.running("researcher", kind="agent") as agent:
            with message.tool("search") as tool:
                tool.show_input({"query": "owls"})
                tool.progress(1, 2)
                tool.show_output({"hits": 3})
            agent.stream_text("I found three books.")
    ```

    The `stream_` methods work while the step runs. If one of their pieces is dropped or refused,
    that field gets no more, so it never has a hole.
    """

    _span: StepSpan | None = None
    _in_span: contextlib.AbstractContextManager[None] | None = None

    def __init__(
        self,
        message: Any,
        sender: Sender,
        producer: Producer,
        step_id: str,
        name: str,
        kind: StepKind | None,
        parent_id: str | None,
    ) -> None:
        self.message = message
        """The `Message` that started this step."""
        self._sender = sender
        self._producer = producer
        self.id = step_id
        """The step's id within its message."""
        self.name = name
        """The step's name, such as `llm_call`."""
        self.kind = kind
        """The kind that the step was given, or None."""
        self.parent_id = parent_id
        """The id of the step that this one is under, or None."""
        self.status: StepStatus = "running"
        """This is `running` until the step ends, and then the status that it ended with."""
        self._token: contextvars.Token[context.Place] | None = None

    def update(
        self,
        /,
        *,
        name: str | None = None,
        kind: StepKind | None = None,
        label: str | None = None,
        meta: Fields | None = None,
        private: Fields | None = None,
        **more_meta: Any,
    ) -> None:
        """Add to `meta`, which viewers see, or to `private`, which only the turn log keeps.

        Any other keyword is added to `meta`, even one named `input`, `output` or `progress`.
        """
        self._report(name, kind, label, meta, more_meta, private, None)

    def end(
        self,
        /,
        status: StepStatus = "ok",
        *,
        name: str | None = None,
        kind: StepKind | None = None,
        label: str | None = None,
        meta: Fields | None = None,
        private: Fields | None = None,
        at: int | None = None,
        **more_meta: Any,
    ) -> None:
        """End the step, unless it has ended. It takes the keywords of `update`.

        `at` is the time of the ending in Unix milliseconds, and the default is now.
        """
        if self.status == "running":
            self.status = status
            self._report(name, kind, label, meta, more_meta, private, at)

    def fail(self, error: BaseException) -> None:
        """End the step as an exception that left its block would."""
        if is_interruption(error) or self._producer.stop.reason is not None:
            self.end("cancelled")
        else:
            self.end("error", private=error_fields(error))

    def show_input(self, value: object) -> None:
        """Show viewers what the step was given. It replaces what was shown or streamed before.

        The value is any JSON of up to 64 KiB. A larger one is cut.
        """
        self._sender.put(self._producer, STEP_CONTENT, self._with_content("input", value))

    def show_output(self, value: object) -> None:
        """Show viewers what came of the step, in the same way as `show_input`."""
        self._sender.put(self._producer, STEP_CONTENT, self._with_content("output", value))

    def progress(self, done: float, total: float | None = None) -> None:
        """Show viewers how far the step is. Of many calls in a row, only the last is sent."""
        event = self._with_content("progress", present(done=done, total=total))
        self._sender.put(self._producer, self._field("progress"), event)

    def stream_input(self, delta: str | None) -> None:
        """Add text to the input that viewers see, such as arguments that a model is writing."""
        self._stream("input", delta)

    def stream_output(self, delta: str | None) -> None:
        """Add text to the output that viewers see."""
        self._stream("output", delta)

    def stream_text(self, delta: str | None) -> None:
        """Add to a sub-agent's own words, which are never part of the answer."""
        self._stream("text", delta)

    def _field(self, name: str) -> StepField:
        return StepField(encode(self.id, self._sender.losses), name)

    def _with_content(self, name: str, value: object) -> str:
        losses = self._sender.losses
        event = step_json(
            losses, self.id, self.name, self.status, self.kind, None, None, None, {}, None, None
        )
        return f'{event[:-1]},"{name}":{encode(value, losses)}}}'

    def _stream(self, name: str, delta: object) -> None:
        if type(delta) is not str:
            delta = "" if delta is None else as_text(delta)
        producer = self._producer
        is_running = self.status == "running" and not (producer.ending or producer.stop.reason)
        if delta and is_running and not self._sender.put(producer, self._field(name), delta):
            producer.cut_fields.add(self._field(name).head)

    @contextlib.contextmanager
    def as_current(self) -> Iterator[None]:
        """Be the parent of the steps inside this block. Leaving it does not end the step."""
        token = context.place.set((self.message, self))
        try:
            with self._as_span():
                yield
        finally:
            context.leave(token)

    def _as_span(self) -> contextlib.AbstractContextManager[None]:
        if self._span is None and self._producer.step_spans:
            self._span = StepSpan.under(self._producer.options.get("traceparent"))
            if self._span:
                self.update(private={OWN_SPAN_ID: self._span.id})
        return self._span.as_current() if self._span else contextlib.nullcontext()

    def _report(
        self,
        name: str | None,
        kind: StepKind | None,
        label: str | None,
        meta: Fields | None,
        more_meta: dict[str, Any],
        private: Fields | None,
        at: int | None,
    ) -> None:
        # Name and kind go each time, so that an update stands even if the start was lost.
        self.name, self.kind = name or self.name, kind or self.kind
        body = step_json(
            self._sender.losses,
            self.id,
            self.name,
            self.status,
            self.kind,
            label,
            None,
            meta,
            more_meta,
            private,
            at,
        )
        self._sender.put(self._producer, "step", body)

    def __enter__(self) -> Self:
        self._token = context.place.set((self.message, self))
        if self._producer.step_spans:
            self._in_span = self._as_span()
            self._in_span.__enter__()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        context.leave(self._token)
        if self._in_span:
            self._in_span.__exit__(None, None, None)
        if error is None:
            self.end()
        else:
            self.fail(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.__exit__(kind, error, traceback)


def current_step() -> Step | None:
    """Return the innermost step whose block this code runs in, or None."""
    step: Step | None = context.place.get()[1]
    return step


class ModelStep(Step):
    """The step of one call to a model. `Message.model` makes one."""

    _had_token = False

    def usage(
        self,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        *,
        cached_input_tokens: int | None = None,
        cost_usd: float | None = None,
        response_model: str | None = None,
        cache_write_tokens: int | None = None,
        reasoning_tokens: int | None = None,
        web_searches: int | None = None,
        usage_details: Mapping[str, float] | None = None,
        provider_usage: object = None,
        service_tier: str | None = None,
        api_url: str | None = None,
    ) -> None:
        """Report what the call used. This also works after a stop.

        - `input_tokens` is all input, including `cached_input_tokens` and `cache_write_tokens`.
        - `output_tokens` is all output, including `reasoning_tokens`.
        - `web_searches` counts paid searches. `usage_details` holds other units of `genai-prices`,
          such as `{"cache_write_1h_tokens": 900}`.
        - `provider_usage` is the reply's own usage object. It replaces the counts, unless they are
          higher.
        - `response_model` is the model that the reply names, and `service_tier` is a tier such as
          `flex`.
        - `api_url` is the address that was called, which tells the service who really answered. Its
          user, password and query are not sent.
        - `cost_usd` is what was really charged. Without it, the service works out the price.
        """
        if usage := present(
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cached_input_tokens=cached_input_tokens,
            cost_usd=cost_usd,
            response_model=response_model,
            cache_write_tokens=cache_write_tokens,
            reasoning_tokens=reasoning_tokens,
            web_searches=web_searches,
            usage_details=usage_details,
            provider_usage=provider_usage,
            service_tier=service_tier,
            api_url=api_url and url_without_secrets(as_text(api_url)),
        ):
            self.message.reported_usage[self.id] |= usage
            self.update(private=usage)

    def first_token(self) -> None:
        """Note that the model has begun to answer.

        The first `text` or `reasoning` in the step's block does this for you.
        """
        if not self._had_token:
            self._had_token = True
            self.update(private={"first_token_at": now_ms()})

    def document(
        self,
        request: object,
        response: object = None,
        *,
        chunks: Sequence[object] | None = None,
        observed: Literal["client", "wire"] = "client",
        interpretation: Fields | None = None,
    ) -> None:
        """Store the call's bodies, in the provider's own form, as its trace document.

        Give `response`, which may be an error body, or the `chunks` of a stream as a list. The
        provider's own objects work too. `observed` says whether the request is what you gave the
        client, or what went over the wire. `interpretation` adds what only you know,
        such as where each part of the prompt came from.

        The document is sent in the background. The service keeps it only if capture is on.
        """
        document = present(
            request={"body": request, "observed": observed},
            response=present(body=response, chunks=chunks) or None,
            interpretation=interpretation,
        )
        # It is encoded at once, because an agent goes on to append to its list of messages.
        body = encode(document, self._sender.losses, DOCUMENT_BOUNDS)
        self._upload(lambda: body, len(body))

    def document_later(self, build: Callable[[], Fields], *, size: int) -> None:
        """Store the trace document that `build` returns, without making the agent wait for it.

        `build` is called on a background thread. `size` is about how many bytes it keeps in memory
        until then, which count against the limit on waiting documents.
        """
        losses = self._sender.losses
        self._upload(lambda: encode(build(), losses, DOCUMENT_BOUNDS), size)

    def _upload(self, build: Callable[[], str], size: int) -> None:
        if self._producer.given_up:
            self._sender.losses.count += 1
        elif not self._producer.silenced:
            target = ("steps", self.id, "document")
            upload = Upload(self._producer, "PUT", target, lambda: _fit(build()), size)
            self._sender.uploads.add(upload)


def _fit(document: str) -> str:
    """The service cuts a large document, but refuses a huge one. Inline images make those."""
    for characters in (2**21, 2**18, 2**14):
        if len(document) > MAX_BODY_BYTES:
            document = encode_exactly(
                cut(json.loads(document), characters=characters, items=20_000)
            )
    return document


class RetrievalStep(Step):
    """The step of one search for documents. `Message.retrieval` makes one."""

    def found(self, documents: Sequence[Fields]) -> None:
        """Report the hits, each with any of `id`, `score`, `source` and `content`.

        Viewers see only their number.
        """
        count = len(documents) if isinstance(documents, list | tuple) else None
        self.update(meta=present(docs_count=count), private={"documents": documents})


class ToolStep(Step):
    """The step of one tool call. `Message.tool` makes one."""

    def result(self, result: object, *, http_status: int | None = None) -> None:
        """Report the tool's result to the turn log. To show it to viewers, call `show_output`."""
        self.update(private=present(result=result, http_status=http_status))
