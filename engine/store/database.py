"""TinyDB, made safe against crashes: each opening reads afresh and ends in one atomic write."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tinydb import Storage, TinyDB
from tinydb.middlewares import CachingMiddleware

from engine.base.files import write_atomically

Document = dict[str, Any]
Tables = dict[str, list[Document]]


class AtomicStorage(Storage):
    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> dict[str, Any]:
        tables: dict[str, Any] = json.loads(self.path.read_bytes())
        return tables

    def write(self, data: dict[str, Any]) -> None:
        text = json.dumps(data, allow_nan=False, separators=(",", ":"))
        write_atomically(self.path, text.encode())


def read_tables(path: Path) -> Tables:
    with _opened(path) as database:
        return {name: list(database.table(name)) for name in database.tables()}


def write_tables(path: Path, tables: Tables) -> None:
    """Replace the whole database."""
    with _opened(path) as database:
        database.drop_tables()
        for name, documents in tables.items():
            database.table(name).insert_multiple(documents)


@contextmanager
def _opened(path: Path) -> Iterator[TinyDB]:
    database = TinyDB(path, storage=CachingMiddleware(AtomicStorage))
    yield database
    database.close()  # Not on an error: closing writes whatever was changed so far.
