"""Completing what the user has begun to type: a known name, or a path."""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

MOST_ENTRIES_READ = 5_000


def completions(typed: str, names: Sequence[str] = (), *, paths: bool) -> list[str]:
    """List the names and then the paths that begin with `typed`. A folder ends in a slash.

    Where no name begins so, the last part of a dotted one may: `lr` finds `train.lr`.
    """
    found = [name for name in names if name.startswith(typed)]
    if paths:
        return found + _paths(typed)
    return found or [name for name in names if name.rpartition(".")[2].startswith(typed)]


def _paths(typed: str) -> list[str]:
    start = typed.rpartition("/")[2]
    folder = typed.removesuffix(start)
    found = []
    with suppress(OSError, ValueError, RuntimeError):
        with os.scandir(Path(folder).expanduser()) as entries:
            matching = [
                entry
                for entry in islice(entries, MOST_ENTRIES_READ)
                if entry.name.startswith(start) and entry.name.isprintable()
            ]
        found = [
            folder + entry.name + "/" * entry.is_dir()
            for entry in matching
            if start or not entry.name.startswith(".")
        ]
    return sorted(found)
