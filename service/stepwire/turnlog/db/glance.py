"""Lets the event loop itself look into an SQLite file, for a key that is expected to be absent.

A look takes some microseconds, and a trip to a connection's thread ten times as long. It never
waits for a lock. It may wait for the disk, so looks get only a share of the loop's time.
"""

import sqlite3
from pathlib import Path
from time import perf_counter

# Looks may take this share of the time, and this many seconds in one go.
_SHARE = 0.1
_BURST_SECONDS = 0.003


class Glance:
    def __init__(self, path: Path) -> None:
        self._uri = f"{path.absolute().as_uri()}?mode=rw"
        self._connection: sqlite3.Connection | None = None
        # By this time, the looks so far will have taken no more than their share.
        self._rested_at = 0.0

    def finds_nothing(self, query: str, *parameters: str | int) -> bool:
        """Give false if the query has a row, and also if that cannot be told at once."""
        started = perf_counter()
        if self._rested_at - started > _BURST_SECONDS / _SHARE:
            return False
        try:
            self._connection = self._connection or sqlite3.connect(self._uri, timeout=0, uri=True)
            return not self._connection.execute(query, parameters).fetchall()
        except sqlite3.Error:
            self.close()  # The caller's ordinary query will say what is wrong.
            return False
        finally:
            self._rested_at = max(self._rested_at, started) + (perf_counter() - started) / _SHARE

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None
