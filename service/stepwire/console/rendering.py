"""From a page's values to its HTML. Every value is escaped: nothing here marks one as safe."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import blake2b
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic_core import from_json

from stepwire.console import links
from stepwire.console.views.call import pieces_of
from stepwire.console.visit import PREFERENCES, Shown, Visit

STATIC = Path(__file__).with_name("static")


def pretty(value: Any) -> str:
    """Text as it is, and anything else as indented JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)


def unfolded(value: Any) -> str:
    """As `pretty`, but text that holds a JSON object or array is indented too."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError):
            value = from_json(value)
    return pretty(value)


def glimpse(value: Any, length: int | None = 240) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if length is None or len(text) <= length else text[:length].rstrip() + "…"


def marked(text: str, spans: list[tuple[int, int]]) -> list[tuple[str, str | None]]:
    return pieces_of(text, [(start, end, "") for start, end in spans], 0, len(text))


def moment(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds // 1000, UTC)


_ENVIRONMENT = Environment(
    loader=PackageLoader("stepwire.console"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters |= {
    each.__name__: each for each in (pretty, unfolded, glimpse, marked, moment)
}
# In the address of each static file, so that no browser keeps one from an earlier release.
_EDITION = blake2b(b"".join(map(Path.read_bytes, sorted(STATIC.iterdir()))), digest_size=4)
_ENVIRONMENT.globals |= {
    "links": links,
    "preferences": PREFERENCES,
    "static": lambda name: links.to(f"/static/{name}", v=_EDITION.hexdigest()),
}


def render(visit: Visit, shown: Shown) -> str:
    template = _ENVIRONMENT.get_template(f"{shown.template}.html")
    return template.render(shown.values, visit=visit, t=visit.t)
