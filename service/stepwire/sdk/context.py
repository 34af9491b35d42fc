"""The message and step that the running code belongs to."""

import contextlib
import contextvars
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, ParamSpec, TypeVar

if TYPE_CHECKING:
    from stepwire.sdk.message import Message
    from stepwire.sdk.step import Step

P = ParamSpec("P")
T = TypeVar("T")

Place = tuple["Message | None", "Step | None"]
place: contextvars.ContextVar[Place] = contextvars.ContextVar("stepwire", default=(None, None))


def current_message() -> "Message | None":
    """The message whose block this code runs in."""
    return place.get()[0]


def current_step() -> "Step | None":
    """The innermost step whose block this code runs in."""
    return place.get()[1]


def carry(function: Callable[P, T]) -> Callable[P, T]:
    """`function`, bound to the current message and step. A new thread does not inherit them."""
    context = contextvars.copy_context()

    @functools.wraps(function)
    def carried(*args: P.args, **kwargs: P.kwargs) -> T:
        return context.copy().run(function, *args, **kwargs)

    return carried


def leave(token: contextvars.Token[Place] | None) -> None:
    # A generator may be resumed or closed in another context than the one that it began in.
    if token is not None:
        with contextlib.suppress(ValueError, RuntimeError):
            place.reset(token)
