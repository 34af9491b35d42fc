"""Signing in and out."""

from contextlib import suppress

from starlette.responses import Response

from stepwire.console import links, session
from stepwire.console.visit import Shown, Visit, see_other
from stepwire.protocol.errors import Refusal


def _destination(visit: Visit) -> str:
    """Never outside the console, whoever made the link."""
    asked = visit.parameters.get("next", "")
    return asked if asked.startswith((f"{links.ROOT}/", f"{links.ROOT}?")) else links.ROOT


async def show(visit: Visit) -> Shown | Response:
    if visit.access.is_open:
        return see_other(_destination(visit))
    return Shown("sign_in", {"problem": None})


async def enter(visit: Visit) -> Shown | Response:
    caller = None
    with suppress(Refusal):
        caller = visit.access.identify((await visit.form()).get("key"))
    if caller is None:
        return Shown("sign_in", {"problem": "unknown"}, 401)
    if caller.token or caller.key.role != "admin":
        return Shown("sign_in", {"problem": "not_admin"}, 403)
    response = see_other(_destination(visit))
    response.set_cookie(
        session.COOKIE,
        session.open_session(caller.key),
        session.LIFETIME,
        path=links.ROOT,
        # The browser's own word for its scheme, which holds behind any proxy.
        secure=visit.request.headers.get("origin", "").startswith("https:"),
        httponly=True,
    )
    return response


async def leave(visit: Visit) -> Response:
    response = see_other(links.to("/sign-in"))
    response.delete_cookie(session.COOKIE, path=links.ROOT)
    return response
