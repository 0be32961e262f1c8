"""Which columns of a file of scores hold the variants, the seeds and the scores."""

import re
from collections.abc import Mapping

from engine.base.errors import BadInput, suggest
from engine.base.text import listed
from engine.data.labels.columns import words
from engine.data.labels.table import TITLE_ROWS, TextTable

ROLES = ("variant", "seed", "score")
SPREADS = {"sd", "std", "stdev", "sem", "ci"}

_SYNONYMS = {
    "variant": {
        *("variant", "model", "method", "config", "configuration", "experiment", "condition"),
        *("architecture", "arch", "network", "activation", "algorithm", "name"),
    },
    "seed": {"seed", "run", "trial", "repeat", "repetition", "replicate"},
}
_BESIDE_NAMES = {"name", "id", "number", "no", "index", "random", "rng"}
_HIGHER_IS_BETTER = {
    *("score", "accuracy", "acc", "f1", "auc", "auroc", "map", "iou", "miou", "dice"),
    *("psnr", "ssim"),
}
_QUALIFIER = re.compile(r"\b(top ?\d+|test|val|valid|validation|mean|best|final|balanced)\b")
_NEEDED = "it needs the columns variant, seed and score, with a row for each training"


def is_surely_a_gain(heading: str) -> bool:
    """Whether higher is better. One unknown word, as in `accuracy drop`, leaves that open."""
    said = set(_QUALIFIER.sub("", " ".join(words(heading))).split())
    return bool(said) and (
        said <= _HIGHER_IS_BETTER or "".join(words(heading)) in _HIGHER_IS_BETTER
    )


def find_columns(table: TextTable, named: Mapping[str, str]) -> tuple[int, list[int]]:
    """The index of the header's row, and its column for each role. The user has `named` some."""
    found = [_by_heading(cells, named) for _, cells in table.rows[:TITLE_ROWS]]
    if not found:
        raise BadInput(f"{table.path} is empty; {_NEEDED}")
    # A title may hold a heading's word too, but in one cell.
    index = max(range(len(found)), key=lambda row: len({x[0] for x in found[row].values() if x}))
    line, header = table.rows[index]
    chosen: list[int] = []
    for role, columns in found[index].items():
        if not columns and role in named:
            hint = suggest(named[role], header)
            raise table.error(line, f"no column is headed '{named[role]}' (--{role}); {hint}")
        if not columns and role == "score":
            columns = [x for x in _numeric_columns(table, index) if x not in chosen]
        if not columns:
            raise table.error(
                line, f"no column is headed {role}; {_NEEDED}, or --{role} to name another"
            )
        if len(columns) > 1:
            names = listed([f"'{header[column]}'" for column in columns])
            raise table.error(line, f"{names} could each be the {role}; name one with --{role}")
        if columns[0] in chosen:
            other = ROLES[chosen.index(columns[0])]
            raise table.error(line, f"'{header[columns[0]]}' cannot be both {other} and {role}")
        chosen += columns
    return index, chosen


def _by_heading(header: list[str], named: Mapping[str, str]) -> dict[str, list[int]]:
    given = {role: _called(header, name) for role, name in named.items()}
    taken = {column for columns in given.values() for column in columns}
    free = [set() if x in taken else set(words(cell)) for x, cell in enumerate(header)]
    return {role: given[role] if role in given else _likely(free, role) for role in ROLES}


def _called(header: list[str], name: str) -> list[int]:
    exact = [x for x, cell in enumerate(header) if cell == name]
    return exact or [x for x, cell in enumerate(header) if cell.casefold() == name.casefold()]


def _likely(headings: list[set[str]], role: str) -> list[int]:
    """The columns headed by the role itself, or failing that by another word for it."""
    if exact := [x for x, said in enumerate(headings) if said - _BESIDE_NAMES == {role}]:
        return exact
    synonyms = _SYNONYMS.get(role, set())
    # A `run name` is no variant, and is no seed either.
    allowed = synonyms | (_BESIDE_NAMES - {"name"})
    return [x for x, said in enumerate(headings) if said & synonyms and said <= allowed]


def _numeric_columns(table: TextTable, index: int) -> list[int]:
    """The columns that hold a number, but for spreads and the row numbers that pandas writes."""
    header = table.rows[index][1]
    rows = table.below(index, len(header))
    return [
        column
        for column, said in enumerate(map(words, header))
        if said and said[0] != "unnamed" and not SPREADS & {*said}
        if any(table.number(bare_number(cells[column])) is not None for _, cells in rows)
    ]


def bare_number(cell: str) -> str:
    return cell.removesuffix("%").strip().replace("−", "-").removeprefix("+")
