"""Tells an outage of the database from a statement that is wrong, and names either one safely."""

import errno
import sqlite3
import traceback
from enum import Enum

import asyncpg  # type: ignore[import-untyped]
from sqlalchemy import exc

from stepwire.protocol.errors import Refusal
from stepwire.turnlog.db.postgres_url import UnusableUrl

# What using a database can raise.
FAILURES = (
    OSError,
    UnusableUrl,
    exc.SQLAlchemyError,
    sqlite3.Error,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
)


class Trouble(Enum):
    """Why the database cannot be used. `state` continues the words "The database"."""

    NO_ANSWER = "does not answer", "Check that it runs, and its host and port in the URL."
    SLOW = "does not answer in time", "Check whether it hangs, or the service has too little CPU."
    BAD_URL = "cannot be used with its URL", "Change the URL as the cause says."
    BAD_LOGIN = "refuses the user or the password", "Correct them in STEPWIRE_DATABASE_URL."
    ABSENT = "does not exist", "Create it, or correct its name in STEPWIRE_DATABASE_URL."
    NO_RIGHTS = (
        "does not give the service the rights that it needs",
        "Let its user create tables in the schema, or run `stepwire migrate` as their owner and "
        "grant it SELECT, INSERT, UPDATE and DELETE on them.",
    )
    NOT_MIGRATED = "is not migrated for this release. Run `stepwire migrate`", ""
    DISK_FULL = "has a full disk", "Free some space on it, or keep turns for fewer days."
    BAD_FILE = (
        "cannot read or write its files",
        "Check whether its disk is full or failing, and who may write there.",
    )
    DAMAGED = "is damaged", "Restore a back-up."
    READ_ONLY = "is read-only", "Point the URL at the primary, and check that its disk is not full."
    OVERLOADED = "is out of connections or memory", "Allow it more, or put a pooler before it."
    LOCKED = "is locked by another transaction", "End the transaction that holds the lock."

    def __init__(self, state: str, cure: str) -> None:
        self.state = state
        self.cure = cure


# By SQLSTATE, or by its class, which is the first two characters.
_OF_POSTGRES = {
    "08": Trouble.NO_ANSWER,
    "25006": Trouble.READ_ONLY,
    "25P03": Trouble.NO_ANSWER,
    "28": Trouble.BAD_LOGIN,
    "3D": Trouble.ABSENT,
    "3F": Trouble.NO_RIGHTS,
    "40": Trouble.LOCKED,
    "42501": Trouble.NO_RIGHTS,
    "42P01": Trouble.NOT_MIGRATED,
    "53": Trouble.OVERLOADED,
    "53100": Trouble.DISK_FULL,
    "55000": Trouble.NO_ANSWER,
    "55P03": Trouble.LOCKED,
    "57": Trouble.NO_ANSWER,
    "58": Trouble.BAD_FILE,
}
_OF_SQLITE = {
    sqlite3.SQLITE_BUSY: Trouble.LOCKED,
    sqlite3.SQLITE_LOCKED: Trouble.LOCKED,
    sqlite3.SQLITE_PROTOCOL: Trouble.LOCKED,
    sqlite3.SQLITE_FULL: Trouble.DISK_FULL,
    sqlite3.SQLITE_IOERR: Trouble.BAD_FILE,
    sqlite3.SQLITE_CANTOPEN: Trouble.BAD_FILE,
    sqlite3.SQLITE_PERM: Trouble.BAD_FILE,
    sqlite3.SQLITE_READONLY: Trouble.BAD_FILE,
    sqlite3.SQLITE_CORRUPT: Trouble.DAMAGED,
    sqlite3.SQLITE_NOTADB: Trouble.DAMAGED,
}
# PgBouncer has one SQLSTATE for all its refusals, and SQLite one code for most wrong statements.
_OF_WORDS = {
    "authentication failed": Trouble.BAD_LOGIN,
    "no such user": Trouble.BAD_LOGIN,
    "no such database": Trouble.ABSENT,
    "no such table": Trouble.NOT_MIGRATED,
}
_OF_ERRNO = {
    errno.ENOSPC: Trouble.DISK_FULL,
    errno.EDQUOT: Trouble.DISK_FULL,
    errno.EACCES: Trouble.BAD_FILE,
    errno.EROFS: Trouble.BAD_FILE,
}


class Outage(Refusal):
    """The 503 for a database that cannot be used. `cause` is for the operator alone."""

    def __init__(self, trouble: Trouble, cause: str = "") -> None:
        super().__init__(
            "unavailable", f"The turn log's database {trouble.state}. Try again later."
        )
        self.trouble = trouble
        self.cause = cause

    def explanation(self) -> str:
        """All that the operator needs, in whole sentences."""
        if self.trouble is Trouble.BAD_URL:
            return self.cause
        cause = f" ({self.cause})" if self.cause else ""
        return f"The database {self.trouble.state}{cause}. {self.trouble.cure}".rstrip()


def is_collision(error: BaseException) -> bool:
    """Tell whether PostgreSQL found a key taken, or two transactions waiting for each other."""
    return getattr(_from_driver(error), "sqlstate", None) in ("23505", "40P01")


def outage_of(error: BaseException) -> Outage | None:
    """None means that the database works, and that the statement or its values are at fault."""
    trouble = _trouble_of(_from_driver(error))
    if trouble is None and getattr(error, "connection_invalidated", False):
        trouble = Trouble.NO_ANSWER
    return Outage(trouble, cause_of(error)) if trouble else None


def _trouble_of(error: BaseException) -> Trouble | None:
    sqlstate = getattr(error, "sqlstate", None) or ""
    named = None
    if sqlstate == "08P01" or isinstance(error, sqlite3.Error):
        named = next((trouble for words, trouble in _OF_WORDS.items() if words in str(error)), None)
    if isinstance(error, sqlite3.Error):
        return named or _OF_SQLITE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
    if sqlstate:
        return named or _OF_POSTGRES.get(sqlstate) or _OF_POSTGRES.get(sqlstate[:2])
    if isinstance(error, UnusableUrl):
        return Trouble.BAD_URL
    if isinstance(error, OSError):
        return _OF_ERRNO.get(error.errno or 0, Trouble.NO_ANSWER)
    if isinstance(error, exc.TimeoutError):
        # This process's connections were all in use for as long as a caller waits for one.
        return Trouble.SLOW
    silent = (exc.DisconnectionError, asyncpg.InternalClientError)
    return Trouble.NO_ANSWER if isinstance(error, silent) else None


def _from_driver(error: BaseException) -> BaseException:
    """SQLAlchemy wraps SQLite's errors once, and asyncpg's twice."""
    inner: BaseException | None = getattr(error, "orig", None)
    return (inner.__cause__ or inner) if inner else error


def cause_of(error: BaseException) -> str:
    """Safe to log. PostgreSQL's words for a wrong value, and most of Python's, may quote it."""
    error = _from_driver(error)
    kind = type(error).__name__
    if isinstance(error, UnusableUrl):
        return str(error)
    # These say that a column, a function or a table is missing or is there already.
    is_about_names = getattr(error, "sqlstate", None) in ("42703", "42883", "42P07", "42710")
    if is_about_names or isinstance(error, sqlite3.Error) or _trouble_of(error):
        return f"{kind}: {error}"
    places = ("table_name", "column_name", "constraint_name")
    named = [name for place in places if (name := getattr(error, place, None))]
    return f"{kind} at {', '.join(named)}" if named else kind


def traceback_of(error: BaseException) -> str:
    """Safe to log. It has the error's frames, and `cause_of` in place of its own words."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"Traceback (most recent call last):\n{frames}{cause_of(error)}"
