"""Writes many rows with one statement.

A statement for each row costs SQLAlchemy more than the write costs the database. And SQLite's
thread gives the GIL up for each one, and then waits for a busy event loop to hand it back.
Rows are written, and so locked, in the order in which they are given.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any

from pydantic_core import to_json
from sqlalchemy import Boolean, Double, Integer, LargeBinary, Table, TableClause, Text
from sqlalchemy.ext.asyncio import AsyncConnection

from stepwire.turnlog.db.tables import search_index

# The values of one statement are prepared without a pause. SQLite takes at most 32,766.
_VALUES_A_STATEMENT = 8000

# Each row has a value for every column that is named, or else for every column of the table.
Rows = Iterable[Sequence[Any]]


async def insert(connection: AsyncConnection, table: TableClause, rows: Rows) -> None:
    await _run(connection, _insert_into(table), table, table.c.keys(), rows, "")


async def insert_where_absent(connection: AsyncConnection, table: Table, rows: Rows) -> None:
    """A row is left out if one of its unique keys is taken, even by an earlier one of these."""
    clause = " ON CONFLICT DO NOTHING"
    await _run(connection, _insert_into(table), table, table.c.keys(), rows, clause)


async def upsert(
    connection: AsyncConnection, table: Table, rows: Rows, summed: Sequence[str] = ()
) -> None:
    """A row replaces the one with its key, or else adds to that one's `summed` columns."""
    changes = [f"{name} = {table.name}.{name} + excluded.{name}" for name in summed] or [
        f"{column.name} = excluded.{column.name}" for column in table.c if not column.primary_key
    ]
    key = ", ".join(table.primary_key.columns.keys())
    clause = f" ON CONFLICT ({key}) DO UPDATE SET {', '.join(changes)}"
    await _run(connection, _insert_into(table), table, table.c.keys(), rows, clause)


async def delete(
    connection: AsyncConnection, table: TableClause, names: Sequence[str], rows: Rows
) -> None:
    # SQLite uses an index for a pair of columns only if the values come from a subquery.
    start = f"DELETE FROM {table.name} WHERE ({', '.join(names)}) IN (SELECT * FROM ("
    await _run(connection, start, table, names, rows, ") AS given)")


def _insert_into(table: TableClause) -> str:
    return f"INSERT INTO {table.name} ({', '.join(table.c.keys())}) "


async def _run(
    connection: AsyncConnection,
    before: str,
    table: TableClause,
    names: Sequence[str],
    rows: Rows,
    after: str,
) -> None:
    waiting = iter(rows)
    while some := list(islice(waiting, _VALUES_A_STATEMENT // len(names))):
        if connection.dialect.name == "sqlite":
            marks = f"({','.join('?' * len(names))})"
            source, values = f"VALUES {','.join([marks] * len(some))}", tuple(chain(*some))
        else:
            source, values = _unnested(table, names, some)
        await connection.exec_driver_sql(before + source + after, values)


def _unnested(
    table: TableClause, names: Sequence[str], rows: Sequence[Sequence[Any]]
) -> tuple[str, tuple[Any, ...]]:
    """Send each column as an array.

    All go as text. To learn of another kind of array, asyncpg changes a setting of the session,
    and behind a pooler that would reach other clients.
    """
    arrays: list[tuple[str, Any]] = []
    for name, values in zip(names, zip(*rows, strict=True), strict=True):
        kind = table.c[name].type
        if isinstance(kind, Integer | Boolean | Double):
            element = "bigint" if isinstance(kind, Integer) else kind.compile()
            arrays.append((f"text::{element}[]", f"{{{to_json(values).decode()[1:-1]}}}"))
        elif isinstance(kind, LargeBinary):
            arrays.append(("text[]::bytea[]", [f"\\x{value.hex()}" for value in values]))
        elif table is search_index:
            arrays.append(("text[]::tsvector[]", values))
        elif isinstance(kind, Text):
            arrays.append(("text[]", values))
        else:
            raise TypeError(f"{table.name}.{name} has a type that cannot be sent in bulk")
    marks = ", ".join(f"${place}::{cast}" for place, (cast, _) in enumerate(arrays, 1))
    return f"SELECT * FROM unnest({marks})", tuple(values for _, values in arrays)
