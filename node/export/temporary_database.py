"""A temporary database, for the formats that need each entity's points together and cannot keep them all in memory."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager


@contextmanager
def open_temporary_database(schema_sql: str) -> Iterator[sqlite3.Connection]:
    """Yield a database with the tables of `schema_sql`, and delete it afterwards. Raise OSError if its file fails."""
    with closing(sqlite3.connect("")) as database:
        try:
            database.executescript(schema_sql)
            yield database
        except sqlite3.OperationalError as error:
            raise OSError(f"the tracks cannot be sorted in the temporary directory: {error}") from None
