"""The files that a table's cells mean: paths, or names that fit exactly one file."""

import os
import re
import unicodedata
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from engine.base import limits
from engine.base.errors import BadInput
from engine.data.image_tree import SUFFIXES, UNREAD_SUFFIXES, is_visible
from engine.data.tables.cells import Rows, blank_problem

SEARCH_DEPTH = 3
"""A name is looked for in this many levels of folders below the table's own."""

_ELSEWHERE = re.compile(r"[A-Za-z]:/|[a-z0-9]+:/|//")


def plain_path(cell: str) -> str:
    path = cell.replace("\\", "/")
    if path.startswith("~/"):
        return os.path.normpath(Path.home() / path[2:])
    return path and os.path.normpath(path)


def absolute_paths(paths: Iterable[str], folder: Path) -> Iterator[str]:
    """Anchor plain paths at `folder`. It may be a link, so `..` leads on from its real place."""
    base, real = os.path.join(folder, ""), folder.resolve()  # noqa: PTH118 - for the final slash
    for path in paths:
        if path.startswith("../"):
            yield os.path.normpath(f"{real}/{path}")
        else:
            yield path if path.startswith("/") else base + path


def match_endings(
    names: Sequence[str], files: Iterable[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Find the files whose paths end in one of the names, with or without their suffix.

    Return a file for each name that fits any, and a second file for each name that fits several.
    """
    wanted, depths = set(names), {name.count("/") + 1 for name in names}
    found: dict[str, str] = {}
    rivals: dict[str, str] = {}
    for file in files:
        for depth in depths:
            ending = "/".join(file.rsplit("/", depth)[1:])
            for name in (ending, ending.rpartition(".")[0]):
                if name in wanted and found.setdefault(name, file) != file:
                    rivals[name] = file
    return found, rivals


def find_images(rows: Rows, cells: list[str]) -> tuple[list[str], list[str]]:
    """Return each row's absolute path, and notes. Faults go to `rows`."""
    folder = rows.path.parent
    paths = list(map(plain_path, cells))
    # One file in its stated place shows that the others are missing, and not somewhere else.
    pictures = (path for path in paths if path.lower().endswith(SUFFIXES))
    is_placed = any(map(os.path.isfile, absolute_paths(pictures, folder)))
    found, rivals = ({}, {}) if is_placed else _search(paths, folder)
    files = [
        found.get(path, file)
        for path, file in zip(paths, absolute_paths(paths, folder), strict=True)
    ]
    # A table from macOS may write an accent apart from its letter, and the disk may not.
    files = [file if file.isascii() else _as_on_disk(file) for file in files]
    names_in = cache(_names_in)
    for row, (cell, path, file) in enumerate(zip(cells, paths, files, strict=True)):
        if not path:
            rows.fault(row, blank_problem("path", ""))
        elif path in rivals:
            one, other = sorted(os.path.relpath(each, folder) for each in (file, rivals[path]))
            rows.fault(row, f"'{cell}' could be {one} or {other}; write its path from {folder}")
        elif path not in found and not os.path.isfile(file):  # noqa: PTH113 - never raises
            rows.fault(row, "" if rows.faults.is_full else _why_missing(cell, file, names_in))
        elif not file.lower().endswith(SUFFIXES):
            rows.fault(row, f"hsx does not read the format of {file}; convert it to PNG or TIFF")
    if not found:
        return files, []
    example = min(found)
    places = {file.rpartition("/")[0] for file in found.values()}
    return files, [
        f"Each name in {rows.path.name} fits one image"
        + f", in {len(places):,} folders" * (len(places) > 1)
        + f": '{example}' is {os.path.relpath(found[example], folder)}."
    ]


def _as_on_disk(file: str) -> str:
    forms = (file, unicodedata.normalize("NFC", file), unicodedata.normalize("NFD", file))
    return next(filter(os.path.isfile, forms), file)


def _search(paths: list[str], folder: Path) -> tuple[dict[str, str], dict[str, str]]:
    """Look below `folder`. A picture that hsx cannot read counts only if no other one fits."""
    names = [path for path in paths if path and not path.startswith(("/", "../"))]
    if not names:
        return {}, {}
    depth = SEARCH_DEPTH + max(name.count("/") for name in names)
    found, rivals = match_endings(names, _walk(folder, depth, SUFFIXES))
    if rest := [name for name in names if name not in found]:
        found |= match_endings(rest, _walk(folder, depth, UNREAD_SUFFIXES))[0]
    return found, rivals


def _walk(root: Path, depth: int, suffixes: tuple[str, ...]) -> Iterator[str]:
    """Yield files down to `depth`. The walk is bounded, as a table may lie in a home folder."""
    waiting, seen, count = deque([(os.fspath(root), 0)]), {os.path.realpath(root)}, 0
    while waiting:
        folder, level = waiting.popleft()
        for entry in _entries(folder):
            if (count := count + 1) > limits.SEARCHED_FILES:
                raise BadInput(
                    f"no path in the table leads to a file, and {root} holds too many to search "
                    f"(over {limits.SEARCHED_FILES:,}); write the paths from that folder"
                )
            if entry.name.lower().endswith(suffixes) and entry.is_file():
                yield entry.path
            elif level < depth and entry.is_dir() and (real := os.path.realpath(entry)) not in seen:
                seen.add(real)
                waiting.append((entry.path, level + 1))


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            yield from (entry for entry in entries if is_visible(entry.name))
    except (OSError, ValueError):
        return


def _names_in(folder: str) -> dict[str, str]:
    return {_loose_stem(entry.name): entry.name for entry in _entries(folder)}


def _loose_stem(name: str) -> str:
    return unicodedata.normalize("NFC", name.rpartition(".")[0] or name).casefold()


def _why_missing(cell: str, file: str, names_in: Callable[[str], dict[str, str]]) -> str:
    if _ELSEWHERE.match(cell.replace("\\", "/")):
        return f"'{cell[:200]}' is not on this machine; write its path from the table's folder"
    if os.path.isdir(file):  # noqa: PTH112 - never raises, even for a huge name
        return f"{file} is a folder; give each image a row of its own"
    if os.path.islink(file):  # noqa: PTH114 - the same
        return f"{file} is a link that leads nowhere; repair it, or remove the row"
    folder, _, name = file.rpartition("/")
    near = names_in(folder).get(_loose_stem(name), name)
    advice = f"did you mean '{near}'?" if near != name else "correct the path, or remove the row"
    return f"there is no file {file[:400]}; {advice}"
