"""The Lua scripts. Redis has no `require`, so each is joined with the libraries that it includes.

A file names them in a line such as `-- include: store, message`, which stands for the files
lua/lib/store.lua and lua/lib/message.lua. It then sees their top-level locals.

A library that ends by returning a table keeps its locals to itself. Others see only that table,
under the name of its file, and its code runs only in a call that uses the table.
"""

import hashlib
import re
from importlib.resources import files
from pathlib import PurePosixPath

_INCLUDE = re.compile(r"^-- include: (.+)$", re.MULTILINE)
_RETURN = re.compile(r"^return ", re.MULTILINE)
# Redis calls every script by this name, and counts lines from the start of the joined source.
_PLACE = re.compile(r"@?user_script:(\d+)")


class Script:
    """The file lua/NAME.lua with its libraries. Without a name, the script does nothing."""

    def __init__(self, name: str = "") -> None:
        self.name = name
        # The lines of each file, by its path, in the order in which they are joined.
        self.files: dict[str, list[str]] = {}
        if name:
            self._add(f"lua/{name}.lua")
        self.broadcasts = "lua/lib/buffer.lua" in self.files
        self.source = "\n".join(line for lines in self.files.values() for line in lines).encode()
        self.sha = hashlib.sha1(self.source, usedforsecurity=False).hexdigest()

    def explain(self, error: str) -> str:
        """Name the file and its line wherever an error of Redis names a line of this script."""
        return _PLACE.sub(lambda place: self._place_of(int(place[1])) or place[0], error)

    def _place_of(self, line: int) -> str | None:
        for path, lines in self.files.items():
            if line <= len(lines):
                return f"{path}:{line}"
            line -= len(lines)
        return None

    def _add(self, path: str) -> None:
        if path in self.files:
            return
        text = files("stepwire.live").joinpath(path).read_text(encoding="utf-8")
        for names in _INCLUDE.findall(text):
            for name in names.split(","):
                self._add(f"lua/lib/{name.strip()}.lua")
        self.files[path] = lines = text.splitlines()
        if path.startswith("lua/lib/") and _RETURN.search(text):
            # The first line is a comment. Replacing it leaves each line its number.
            lines[0] = f"local {PurePosixPath(path).stem} = on_demand(function()"
            lines.append("end)")


WRITE = Script("write")
WRITE_ROWS = Script("write_rows")
DUE = Script("due")
SWEEP_DUE = Script("sweep_due")
SWEEP = Script("sweep")
COMPACT = Script("compact")
ERASE = Script("erase")
ERASED_FROM_LOG = Script("erased_from_log")
READ = Script("read")
OWNERS = Script("people/owners")
OWN_STOP = Script("people/own_stop")
CHECK = Script("check")
CHANGES = Script("changes")
CONVERSATION = Script("conversation")
OUTBOX_TAKE = Script("outbox_take")
OUTBOX_ACK = Script("outbox_ack")
OUTBOX_ABANDONED = Script("outbox_abandoned")
OUTBOX_WATCH = Script("outbox_watch")
LINK_CHANGE = Script("links/change")
LINK_LAPSED = Script("links/lapsed")
LINK_RENEW = Script("links/renew")
LINK_TELL = Script("links/tell")
PAUSE_ACK = Script("pauses/ack")
WAKE_CLAIMS = Script("pauses/wake")
TOTALS = Script("stats/totals")
UNSETTLED = Script("stats/unsettled")
